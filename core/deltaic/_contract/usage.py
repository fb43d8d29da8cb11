"""What a request used: tokens, and the other things that providers charge for."""

from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, astuple, replace

from .serializable import Serializable

_MOST = 2**53
"""No real count is this large, and a larger one would break the sums that are made of it."""
_STANDARD_TIERS = {"", "auto", "default", "on_demand", "standard", "unspecified"}


class Usage(Struct, Serializable, frozen=True, kw_only=True):
    """What a request used, as the provider counted it. What it did not report is None.

    `input_tokens` and `output_tokens` are totals. Every other count of tokens is a part of one of
    them, which may have a price of its own. Usages add up with `+` and `sum`.

    Example:
        ```python
        total = sum(response.usage for response in responses)
        ```
    """

    input_tokens: int | None = None
    """Everything that the model read, including cache reads, cache writes, audio and images."""
    output_tokens: int | None = None
    """Everything that the model wrote, including reasoning, audio, images and video."""
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    cache_write_1h_tokens: int | None = None
    """The part of `cache_write_tokens` that is kept for an hour."""
    input_audio_tokens: int | None = None
    input_image_tokens: int | None = None
    cache_audio_read_tokens: int | None = None
    """The part of `input_audio_tokens` that was read from the cache."""
    cache_image_read_tokens: int | None = None
    """The part of `input_image_tokens` that was read from the cache."""
    output_audio_tokens: int | None = None
    output_image_tokens: int | None = None
    output_video_tokens: int | None = None
    audio_seconds: float | None = None
    """The length of the audio, where a model is charged for by time."""
    characters: int | None = None
    """The length of the text, where a speech model is charged for by the character."""
    search_units: int | None = None
    """What a reranker is charged for, as its provider counts them."""
    tool_uses: dict[str, int] | None = None
    """How often each hosted tool ran, under names such as `web_search` and `file_search`."""
    service_tier: str | None = None
    """A tier other than the standard one, such as `priority`, `flex`, `fast` or `batch`.

    The sum of requests on different tiers has the tier `mixed`.
    """

    def __or__(self, newer: "Usage") -> "Usage":
        """Bring these counts up to date with a later report on the same request."""
        if self == _NOTHING or newer == _NOTHING:
            return newer if self == _NOTHING else self
        changes = _given(newer)
        if self.tool_uses and newer.tool_uses:
            changes["tool_uses"] = self.tool_uses | newer.tool_uses
        return replace(self, **changes)

    def __add__(self, other: "Usage") -> "Usage":
        """Add the counts of two requests. A count is None only if neither reported it."""
        if not isinstance(other, Usage):
            return NotImplemented
        if self == _NOTHING or other == _NOTHING:
            return other if self == _NOTHING else self
        tier = self.service_tier if self.service_tier == other.service_tier else "mixed"
        return replace(Usage(**_added(_given(self), _given(other))), service_tier=tier)

    def __radd__(self, zero: int) -> "Usage":
        """Let `sum` start from its default of 0."""
        return self if zero == 0 else NotImplemented

    def __hash__(self) -> int:
        return hash(astuple(self)[:-2])

    def __repr__(self) -> str:
        return f"Usage({', '.join(f'{name}={value!r}' for name, value in _given(self).items())})"


_NOTHING = Usage()


def checked(usage: Usage) -> Usage:
    """Leave out whatever a provider reported that cannot be a count or a tier's name."""
    changes: dict[str, Any] = {}
    for name, value in _given(usage).items():
        if name == "service_tier":
            special = _is_name(value) and value.lower() not in _STANDARD_TIERS
            changes[name] = value.lower() if special else None
        elif name == "tool_uses":
            uses = value.items() if isinstance(value, dict) else ()
            counts = {k: n for k, n in uses if _is_name(k) and type(n) is int and 0 < n < _MOST}
            changes[name] = counts or None
        elif not (
            (type(value) is int or (type(value) is float and name == "audio_seconds"))
            and 0 <= value < _MOST
        ):
            changes[name] = None
    return replace(usage, **changes) if changes else usage


def _is_name(value: object) -> bool:
    return isinstance(value, str) and len(value) <= 64 and value.isprintable()


def _given(usage: Usage) -> dict[str, Any]:
    return {name: value for name, value in asdict(usage).items() if value is not None}


def _added(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    total = first | second
    for name in first.keys() & second.keys():
        left, right = first[name], second[name]
        total[name] = _added(left, right) if isinstance(left, dict) else left + right
    return total
