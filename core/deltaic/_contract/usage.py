"""Token counts."""

from msgspec import Struct
from msgspec.structs import asdict, replace


class Usage(Struct, frozen=True, kw_only=True):
    """Tokens as the provider counted them. What it did not report is None."""

    input_tokens: int | None = None
    """Cache reads and writes included."""
    output_tokens: int | None = None
    """Reasoning included."""
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None

    def __or__(self, newer: "Usage") -> "Usage":
        """These counts, brought up to date by a later report on the same request."""
        return replace(self, **{k: n for k, n in asdict(newer).items() if n is not None})

    def __add__(self, other: "Usage") -> "Usage":
        """The counts of two requests together. A total is unknown if either side's is."""
        counts = {}
        for name in self.__struct_fields__:
            both = getattr(self, name), getattr(other, name)
            known = [count for count in both if count is not None]
            if len(known) == 2 or (known and name not in ("input_tokens", "output_tokens")):
                counts[name] = sum(known)
        return Usage(**counts)
