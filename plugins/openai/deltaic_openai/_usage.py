"""Token counts and prices, under the names that either protocol and any host gives them."""

from collections.abc import Iterable
from typing import Any

from deltaic import Usage
from deltaic.plugin import Info, Json

_TICKS_PER_DOLLAR = 10**10
_NUMBER = (int, float)
_CACHE_READS = (
    "cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens", "num_cached_tokens",
)  # fmt: skip
_HOSTED_TOOLS = {
    "web_search_call": "web_search",
    "file_search_call": "file_search",
    "code_interpreter_call": "code_execution",
    "image_generation_call": "image_generation",
}


def read_usage(reported: Json, service_tier: Any = None, output: Iterable[Json] = ()) -> Info:
    """Read a `usage` object. The `output` items of a response show which hosted tools ran."""
    details = _object(
        reported, "prompt_tokens_details", "input_tokens_details", "input_token_details"
    )
    counts, sent = _counts(reported), _counts(details)
    made = _counts(_object(reported, "completion_tokens_details", "output_tokens_details"))
    inputs = counts.get("prompt_tokens", counts.get("input_tokens"))
    outputs = counts.get("completion_tokens", counts.get("output_tokens"))
    anywhere = counts | sent
    read = _first(anywhere, _CACHE_READS)
    written = anywhere.get("cache_write_tokens", anywhere.get("cache_creation_input_tokens"))
    reasoning = made.get("reasoning_tokens", counts.get("reasoning_tokens"))

    # Some hosts count tokens in the total alone: Mistral its audio, xAI and Gemini their reasoning.
    total = counts.get("total_tokens")
    if total and inputs is not None and outputs is not None and total > inputs + outputs:
        gap = total - inputs - outputs
        if gap != reasoning and gap in (sent.get("audio_tokens"), (read or 0) + (written or 0)):
            inputs += gap
        elif reasoning in (gap, None):
            outputs += gap

    split = _counts(reported.get("cache_creation"))
    cached = _counts(details.get("cached_tokens_details"))
    usage = Usage(
        input_tokens=inputs,
        output_tokens=outputs,
        cache_read_tokens=read,
        cache_write_tokens=written,
        reasoning_tokens=reasoning,
        cache_write_1h_tokens=split.get("ephemeral_1h_input_tokens") or None,
        input_audio_tokens=sent.get("audio_tokens") or None,
        input_image_tokens=sent.get("image_tokens") or None,
        cache_audio_read_tokens=cached.get("audio_tokens") or None,
        cache_image_read_tokens=cached.get("image_tokens") or None,
        output_audio_tokens=made.get("audio_tokens") or None,
        output_image_tokens=made.get("image_tokens") or None,
        audio_seconds=_number(reported, "prompt_audio_seconds", "seconds") or None,
        tool_uses=_tool_uses(reported, counts, output) or None,
        service_tier=service_tier or reported.get("service_tier"),
    )
    cost = _cost(reported, counts)
    return Info(usage=usage, extensions=None if cost is None else {"cost": cost})


def _tool_uses(reported: Json, counts: dict[str, int], output: Iterable[Json]) -> dict[str, int]:
    """Take a host's own count of searches, and otherwise count the items."""
    uses: dict[str, int] = {}
    for item in output:
        name = _HOSTED_TOOLS.get(str(item.get("type")))
        # Opening a page that a search found is free.
        if name and _object(item, "action").get("type", "search") == "search":
            uses[name] = uses.get(name, 0) + 1
    own = _object(
        reported, "server_tool_use", "server_tool_use_details", "server_side_tool_usage_details"
    )
    searches = own and _first(_counts(own), ("web_search_requests", "web_search_calls"))
    if searches := searches or counts.get("num_search_queries"):
        uses["web_search"] = searches
    return uses


def _cost(reported: Json, counts: dict[str, int]) -> float | None:
    if ticks := counts.get("cost_in_usd_ticks"):  # Azure passes on xAI's field, as zero.
        return ticks / _TICKS_PER_DOLLAR
    if "cost" not in reported:
        return None
    cost = _number(_object(reported, "cost"), "total_cost")  # Perplexity
    cost = _number(reported, "cost") if cost is None else cost
    if cost is not None and reported.get("is_byok"):  # OpenRouter's `cost` is then only its fee.
        cost += _number(_object(reported, "cost_details"), "upstream_inference_cost") or 0
    return cost


def _object(table: Json, *names: str) -> Json:
    for name in names:
        if isinstance(value := table.get(name), dict):
            return value
    return {}


def _counts(table: object) -> dict[str, int]:
    """Return the fields of an object that can be counts, as whole numbers."""
    if not (table and isinstance(table, dict)):
        return {}
    return {name: int(n) for name, n in table.items() if type(n) in _NUMBER and 0 <= n < 2**53}


def _number(table: Json, *names: str) -> float | None:
    """Return the first of some fields that can be a count, with any fraction that it has."""
    for name in names:
        if name in table and name in _counts(table):
            number: float = table[name]
            return number
    return None


def _first(counts: dict[str, int], names: Iterable[str]) -> int | None:
    for name in names:
        if name in counts:
            return counts[name]
    return None
