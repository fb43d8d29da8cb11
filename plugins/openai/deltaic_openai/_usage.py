"""Token counts and prices, under the names that either protocol and any host gives them."""

from typing import Any

from deltaic import Usage
from deltaic.plugin import Info

_TICKS_PER_DOLLAR = 10**10


def read_usage(reported: dict[str, Any]) -> Info:
    """The news in a `usage` object."""
    sent = _object(reported, "prompt_tokens_details", "input_tokens_details")
    made = _object(reported, "completion_tokens_details", "output_tokens_details")
    inputs = _count(reported, "prompt_tokens", "input_tokens")
    outputs = _count(reported, "completion_tokens", "output_tokens")
    read = _count(
        reported | sent,
        "cached_tokens",
        "prompt_cache_hit_tokens",
        "cache_read_input_tokens",
        "num_cached_tokens",
    )
    written = _count(reported | sent, "cache_write_tokens", "cache_creation_input_tokens")
    reasoning = _count(reported | made, "reasoning_tokens")

    # Some hosts count tokens in the total alone: Mistral its audio, xAI and Gemini their reasoning.
    total = _count(reported, "total_tokens")
    if total and inputs is not None and outputs is not None and total > inputs + outputs:
        gap = total - inputs - outputs
        if gap != reasoning and gap in (sent.get("audio_tokens"), (read or 0) + (written or 0)):
            inputs += gap
        elif reasoning in (gap, None):
            outputs += gap

    usage = Usage(
        input_tokens=inputs,
        output_tokens=outputs,
        cache_read_tokens=read,
        cache_write_tokens=written,
        reasoning_tokens=reasoning,
    )
    cost = _cost(reported)
    return Info(usage=usage, extensions=None if cost is None else {"cost": cost})


def _cost(reported: dict[str, Any]) -> float | None:
    if ticks := _count(reported, "cost_in_usd_ticks"):  # Azure passes on xAI's field, as zero.
        return ticks / _TICKS_PER_DOLLAR
    cost = _number(_object(reported, "cost"), "total_cost")  # Perplexity
    cost = _number(reported, "cost") if cost is None else cost
    if cost is not None and reported.get("is_byok"):  # OpenRouter's `cost` is then only its fee.
        cost += _number(_object(reported, "cost_details"), "upstream_inference_cost") or 0
    return cost


def _object(table: dict[str, Any], *names: str) -> dict[str, Any]:
    for name in names:
        if isinstance(value := table.get(name), dict):
            return value
    return {}


def _number(table: dict[str, Any], *names: str) -> float | None:
    for name in names:
        value = table.get(name)
        if isinstance(value, int | float) and 0 <= value < 2**53:
            return value
    return None


def _count(table: dict[str, Any], *names: str) -> int | None:
    number = _number(table, *names)
    return None if number is None else int(number)
