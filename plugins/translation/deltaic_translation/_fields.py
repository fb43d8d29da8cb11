"""Addresses a client's own fields to the providers that take them, and names those that do not."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from deltaic import Plan
from deltaic.plugin import Extra, Inbound, Json, ProviderTool, Request, installed

from ._lists import CHAT, CONVERSE, MESSAGES, RESPONSES, is_bookkeeping

Fields = dict[str, Json]
"""Fields for a request's body, by the protocol or the provider that they are for."""

_GROUPS = ("generationConfig", "toolConfig", "options", "text", "reasoning", "output_config")
"""Objects that group a request's settings, so a report names what is inside them."""
_OPENAI = ("openai", "azure")
_SAME_IN_BOTH = (
    "user", "safety_identifier", "prompt_cache_key", "prompt_cache_retention",
    "prompt_cache_options", "moderation", "service_tier",
)  # fmt: skip
"""Fields that Chat Completions and Responses spell alike."""
_TIERS: dict[tuple[str, ...], dict[str, Json]] = {
    _OPENAI: {tier: {"service_tier": tier} for tier in ("auto", "default", "flex", "priority")},
    ("anthropic",): {
        "default": {"service_tier": "standard_only"},
        # With `auto`, Anthropic uses priority capacity if the account has any.
        **{tier: {"service_tier": "auto"} for tier in ("auto", "priority")},
    },
    ("bedrock",): {
        tier: {"serviceTier": {"type": tier}} for tier in ("default", "flex", "priority")
    },
}
"""Service tiers' counterparts. They are keyed by provider, since other hosts may reject them."""


def translate(protocol: str, inbound: Inbound) -> tuple[Request, Fields]:
    """Turn a parsed request into a call's request, and the fields that it has no place for.

    The request prefers the client's protocol. It asks for a stream even if the client did not, so
    that time limits and cancelling work alike for both.
    """
    request = inbound.request
    # A server half may give its protocol's own tools only as `hosted_tools`.
    tools = request.provider_tools
    if inbound.hosted_tools and not tools:
        tools = tuple(ProviderTool(protocol, each) for each in inbound.hosted_tools)
    origin = request.origin or Extra(protocol, {})
    request = replace(request, stream=True, origin=origin, provider_tools=tools)
    return request, {protocol: inbound.unknown} if inbound.unknown else {}


def with_twins(fields: Fields) -> Fields:
    """Return the `provider_options` for a client's fields, with their counterparts elsewhere."""
    options: Fields = {}
    for addressee, own in fields.items():
        for name, value in own.items():
            if not is_bookkeeping(name):
                options.setdefault(addressee, {})[name] = value
                for other, twin in _twins(addressee, name, value):
                    options[other] = twin | options.get(other, {})
    return options


def left_out(fields: Fields, plan: Plan, provider_type: str) -> list[str]:
    """Name what the plan dropped, and the fields that reached its target in no form.

    Args:
        fields: What was given to `with_twins`.
        plan: The plan of the target that answered.
        provider_type: That provider's type, which differs from its name for a second instance.
    """
    reached = {plan.protocol, plan.provider, provider_type}
    names = [step.need for step in plan.steps if step.strategy == "dropped"]
    for addressee, own in fields.items():
        for name, value in own.items():
            takers = {addressee, *(other for other, _ in _twins(addressee, name, value))}
            if value is not None and (is_bookkeeping(name) or reached.isdisjoint(takers)):
                nested = name in _GROUPS and isinstance(value, dict)
                names += [f"{name}.{inner}" for inner in value] if nested else [name]
    return names


def _twins(protocol: str, name: str, value: Any) -> Iterator[tuple[str, Json]]:
    known = (*installed("providers"), *installed("protocols"))
    return ((to, twin) for to, twin in _all_twins(protocol, name, value) if to in known)


def _all_twins(protocol: str, name: str, value: Any) -> Iterator[tuple[str, Json]]:
    if protocol in (CHAT, RESPONSES) and name in _SAME_IN_BOTH:
        yield from ((provider, {name: value}) for provider in _OPENAI)
    match protocol, name, value:
        case "openai-chat" | "openai-responses", "user" | "safety_identifier", str():
            yield "anthropic", {"metadata": {"user_id": value}}
        case "openai-chat", "verbosity", str():
            yield RESPONSES, {"text": {"verbosity": value}}
    if tier := _tier(protocol, name, value):
        for providers, twins in _TIERS.items():
            yield from ((provider, twins[tier]) for provider in providers if tier in twins)


def _tier(protocol: str, name: str, value: Any) -> str | None:
    if protocol == CONVERSE and name == "serviceTier" and isinstance(value, Mapping):
        return str(value.get("type"))
    if protocol in (CHAT, RESPONSES, MESSAGES) and name == "service_tier":
        return "default" if value == "standard_only" else str(value)
    return None
