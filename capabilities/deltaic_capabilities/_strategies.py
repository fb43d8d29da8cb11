"""The ways to meet each need, best first."""

from collections.abc import Callable, Iterable
from typing import Literal

from msgspec import Struct

from ._plan import Needs
from ._profile import Profile
from ._schemas import Feature

Objection = Callable[[Needs, Profile], str | None]


class Strategy(Struct, frozen=True, kw_only=True):
    """One way to meet a need."""

    need: str
    name: str
    does: str
    """What happens, as a phrase for the plan."""
    uses: tuple[str, ...] = ()
    """The capabilities that it relies on."""
    kind: Literal["native", "emulated", "dropped", "hint"] = "emulated"
    """Which policies allow it. Leaving out a `hint` is allowed by all of them."""
    objection: Objection | None = None
    """Says why the strategy does not suit these needs, or returns None."""


def native(need: str, *uses: str, objection: Objection | None = None) -> Strategy:
    return Strategy(
        need=need,
        name="native",
        does="the provider does it",
        uses=uses or (need,),
        kind="native",
        objection=objection,
    )


def unenforced(found: Iterable[Feature], profile: Profile) -> list[Feature]:
    """Those of a schema's features that the provider's strict mode is known to lack."""
    keywords = profile.value("schema_keywords")
    return [] if keywords is None else [each for each in found if not each.within(keywords)]


def cannot_enforce(found: Iterable[Feature], profile: Profile) -> str | None:
    if listed := ", ".join(map(str, found)):
        return f"the provider cannot enforce {listed} ({profile['schema_keywords'].citation})"
    return None


def _schema_has_no_strict_form(needs: Needs, profile: Profile) -> str | None:
    lacking = unenforced(needs.schema_features, profile)
    return cannot_enforce((feature for feature in lacking if feature.structural), profile)


def _tools_have_no_strict_form(needs: Needs, profile: Profile) -> str | None:
    return cannot_enforce(unenforced(needs.tool_features, profile), profile)


def _schema_is_not_an_object(needs: Needs, profile: Profile) -> str | None:
    if any(feature.name == "any-root" for feature in needs.schema_features):
        return "the schema's root is not an object"
    return None


def _caller_has_tools(needs: Needs, profile: Profile) -> str | None:
    if needs.tool_count:
        return "JSON mode can stop a model from calling tools"
    return _schema_is_not_an_object(needs, profile)


def _too_many_tools(needs: Needs, profile: Profile) -> str | None:
    most = profile.value("max_tools")
    if most is not None and needs.tool_count > most:
        source = profile["max_tools"].citation
        return f"{needs.tool_count} tools are over the {most} allowed ({source})"
    return None


def _has_no_switch(needs: Needs, profile: Profile) -> str | None:
    fact = profile["serial_tools"]
    return f"serial_tools is unsupported ({fact.citation})" if fact.value == "unsupported" else None


def _no_such_effort(needs: Needs, profile: Profile) -> str | None:
    efforts = profile.value("reasoning_efforts")
    if needs.effort and efforts and needs.effort not in efforts:
        source = profile["reasoning_efforts"].citation
        return f"the effort {needs.effort!r} is not one of {', '.join(efforts)} ({source})"
    return None


def _may_reason(needs: Needs, profile: Profile) -> str | None:
    if profile["reasoning"].value == "unsupported" or profile.value("reasons_by_default") is False:
        return None
    return "the model may reason unasked"


def _never_reasons(needs: Needs, profile: Profile) -> str | None:
    return "the model does not reason" if profile["reasoning"].value == "unsupported" else None


def _dropped(need: str) -> Strategy:
    return Strategy(need=need, name="dropped", does="it is left out", kind="dropped")


def _hint(need: str) -> Strategy:
    return Strategy(need=need, name="dropped", does="the hint is left out", kind="hint")


_PLAIN = (
    "tools", "forced_tool_choice", "json_mode", "sampling", "penalties", "seed", "stop",
    "image_input", "pdf_input", "audio_input", "video_input", "prefill",
)  # fmt: skip

STRATEGIES = (
    native("streaming"),
    Strategy(need="streaming", name="plain_request", does="one plain reply becomes the events"),
    native("schema", "strict_schema", objection=_schema_has_no_strict_form),
    Strategy(
        need="schema",
        name="guided",
        does="the provider is given the schema, and deltaic checks the answer",
        uses=("guided_schema",),
        objection=lambda needs, profile: (
            _schema_is_not_an_object(needs, profile)
            if profile.supports("guided_schema")
            else "guided_schema is not known to be supported"
        ),
    ),
    Strategy(
        need="schema",
        name="forced_tool",
        does="the model must answer through a tool, and deltaic checks the answer",
        uses=("tools", "forced_tool_choice"),
        objection=_schema_is_not_an_object,
    ),
    Strategy(
        need="schema",
        name="json_mode",
        does="the schema goes in the instructions, in JSON mode, and deltaic checks the answer",
        uses=("json_mode",),
        objection=_caller_has_tools,
    ),
    Strategy(
        need="schema",
        name="instructions",
        does="the schema goes in the instructions, and deltaic checks the answer",
    ),
    native("strict_tools", objection=_tools_have_no_strict_form),
    Strategy(need="strict_tools", name="checked", does="deltaic checks the arguments"),
    native("parallel_tools"),
    Strategy(need="parallel_tools", name="one_per_turn", does="the model makes one call a turn"),
    native("serial_tools", "parallel_tools", objection=_has_no_switch),
    Strategy(
        need="serial_tools", name="runtime", does="only the first valid call commits", kind="native"
    ),
    native("tool_search"),
    Strategy(
        need="tool_search", name="all_tools", does="every tool is sent", objection=_too_many_tools
    ),
    native("reasoning", objection=_no_such_effort),
    native("reasoning_off", objection=_never_reasons),
    Strategy(
        need="reasoning_off",
        name="already_off",
        does="there is nothing to turn off",
        kind="native",
        objection=_may_reason,
    ),
    native("top_k", "sampling", "top_k"),
    *map(native, (*_PLAIN, "prompt_cache", "metadata")),
    *map(_dropped, (*_PLAIN, "top_k", "reasoning", "reasoning_off")),
    *map(_hint, ("prompt_cache", "metadata")),
)
