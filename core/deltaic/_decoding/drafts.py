"""Parts in progress."""

import re
from typing import Any

from .._contract.estimates import part_tokens, text_tokens
from .._contract.json import valid_unicode
from .._contract.parts import HostedTool, InvalidCall, Part, Reasoning, State, Text

_SURROGATE = re.compile("[\ud800-\udfff]")


def optional_text(value: str | None) -> str | None:
    """Text from a signal, as valid Unicode. It raises for anything else that a plugin may send."""
    return None if value is None else valid_unicode(value)


class Draft:
    """What has arrived of one part. Text is kept in pieces and joined once."""

    __slots__ = (
        "channel", "half", "id", "index", "kind", "name", "part", "pieces", "size", "state", "void",
    )  # fmt: skip

    def __init__(self, index: int, kind: str, channel: Any = None, name: str | None = None) -> None:
        self.index, self.kind, self.channel, self.name = index, kind, channel, name
        self.pieces: list[str] = []
        self.size = 0
        self.half = ""
        """The first half of a surrogate pair, held until the next delta."""
        self.id: str | None = None
        self.state: dict[str, Any] | None = None
        self.void: str | None = None
        self.part: Part | None = None
        """The finished part. For a client action, it still awaits a good ending."""

    def mend(self, text: str) -> str:
        """Return the valid Unicode of a delta, and hold back half a surrogate pair at its end."""
        if not self.half and not _SURROGATE.search(text):
            return text
        text, self.half = self.half + text, ""
        if "\ud800" <= text[-1:] <= "\udbff":
            text, self.half = text[:-1], text[-1]
        return valid_unicode(text)

    @property
    def text(self) -> str:
        if len(self.pieces) != 1:
            self.pieces = ["".join(self.pieces)]
        return self.pieces[0]

    def shorten(self, most: int) -> int:
        """Cut the text to `most` characters without joining it first, and say how many are left."""
        kept: list[str] = []
        room = most
        for piece in self.pieces:
            if len(piece) > room:
                self.pieces, self.part = [*kept, piece[:room]], None
                return most
            kept.append(piece)
            room -= len(piece)
        return most - room

    def sampled_tokens(self) -> int:
        """Estimate the tokens in the part from a few of its pieces, without joining the others."""
        sample = "".join(piece[:1000] for piece in self.pieces[:: len(self.pieces) // 64 + 1])
        if not sample:
            return part_tokens([self.part or self.as_part()])
        return text_tokens(sample) * sum(map(len, self.pieces)) // len(sample)

    def as_part(self, state: State | None = None) -> Part:
        """The part as far as it has come."""
        if self.kind == "reasoning":
            return Reasoning(self.text, state=state)
        if self.kind == "text":
            return Text(self.text, self.channel, state=state)
        if self.kind == "hosted_tool":
            return HostedTool(self.name or "")
        return InvalidCall(self.id or "", self.name or "", self.text, "it is unfinished")
