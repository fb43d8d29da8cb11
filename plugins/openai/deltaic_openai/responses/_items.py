"""Turns each output item into signals.

A part's state is `{"item": ...}`: what must go back of its item, less what the part itself holds.
"""

import base64
from collections.abc import Iterator
from typing import Any, Literal

import msgspec

from deltaic import Extension, HostedTool, Image
from deltaic.plugin import (
    CallDelta,
    Close,
    Info,
    Json,
    Opaque,
    Open,
    Signal,
    TextDelta,
    Whole,
    read_logprobs,
)

from .._search import cite
from ._actions import action_name, is_action, read_action

Channel = Literal["text", "refusal", "reasoning"]

_BAD_STATUSES = ("incomplete", "failed", "cancelled")
_HOSTED_INPUTS = ("action", "arguments", "queries", "code")
_HOSTED_OUTPUTS = ("output", "outputs", "results", "result", "tools", "error")


class Item:
    """An output item in progress. It is also the key of its signals."""

    __slots__ = ("cited", "done", "kind", "said")

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.said: list[str] = []
        """The deltas so far, to tell what the finished item adds to them."""
        self.cited = self.done = False

    def start(self, item: Json) -> Iterator[Signal]:
        if self.kind == "function_call":
            yield self._call(item)
        elif self.kind == "reasoning":
            yield Open(self, "reasoning")
        elif is_action(item):
            yield Open(self, "client_action", action_name(item))
        elif self._is_hosted() and self.kind != "image_generation_call":
            yield Open(self, "hosted_tool", self.kind.removesuffix("_call"))

    def finish(self, item: Json, *, after_reasoning: bool) -> Iterator[Signal]:
        """Read the finished item. An id is kept only where it ties the item to its reasoning."""
        self.done = True
        status = item.get("status")
        void = f"the provider marked it {status}" if status in _BAD_STATUSES else None
        tie = ("id",) if after_reasoning else ()
        whole = {"item": dict(item)}
        whole["item"].pop("created_by", None)
        if self.kind == "message":
            yield from self._message(item)
            yield from self._keep(item, "phase", *tie)
            yield Close(self)
        elif self.kind == "function_call":
            yield self._call(item)
            yield from self._keep(item, "namespace", "caller", "async", *tie)
            yield Close(self, _string(item, "arguments"), void)
        elif self.kind == "reasoning":
            yield from self._reasoning(item)
            # With nothing stored upstream, an id and a summary alone would point at nothing.
            if (item.get("encrypted_content") or item.get("content")) and not void:
                yield Opaque(self, whole)
            yield Close(self)
        elif is_action(item):
            yield from self.start(item)
            yield Close(self, void=void) if void else Whole(read_action(item), self, whole)
        elif self.kind == "image_generation_call" and item.get("result"):
            yield Whole(read_image(item, whole["item"].pop("result")), self, whole)
        elif self._is_hosted():
            name, id_ = self.kind.removesuffix("_call"), _string(item, "call_id", "id")
            used, gave = _first(item, *_HOSTED_INPUTS), _first(item, *_HOSTED_OUTPUTS)
            yield Whole(HostedTool(name, id_, used, gave), self, whole)
        else:
            # What is encrypted is opaque state, which is kept from those who only see events.
            shown = {name: value for name, value in item.items() if name != "encrypted_content"}
            yield Whole(Extension(self.kind, shown), self, whole)

    def _is_hosted(self) -> bool:
        return self.kind.endswith(("_call", "_output")) or self.kind in (
            "mcp_list_tools",
            "program",
        )

    def _call(self, item: Json) -> CallDelta:
        return CallDelta(self, "", _string(item, "call_id"), _string(item, "name"))

    def _keep(self, item: Json, *names: str) -> Iterator[Signal]:
        if kept := {name: item[name] for name in names if item.get(name)}:
            yield Opaque(self, {"item": kept})

    def _message(self, item: Json) -> Iterator[Signal]:
        parts = _parts(item.get("content"))
        if not self.said:
            for part in parts:
                yield Info(logprobs=read_logprobs(part.get("logprobs") or ()))
        yield from self._rest(
            [
                (_string(part, "text", "refusal"), "refusal" if part.get("refusal") else "text")
                for part in parts
            ]
        )
        for part in () if self.cited else parts:
            yield from (cite(each, self) for each in _parts(part.get("annotations")))

    def _reasoning(self, item: Json) -> Iterator[Signal]:
        texts = (
            "".join(_string(part, "text") or "" for part in _parts(item.get(field)))
            for field in ("content", "summary")
        )
        yield Open(self, "reasoning")
        yield from self._rest([(text, "reasoning") for text in dict.fromkeys(texts)])

    def _rest(self, pieces: list[tuple[str | None, Channel]]) -> Iterator[Signal]:
        """Whatever text the finished item holds beyond its deltas."""
        said, self.said = "".join(self.said), []
        if "".join(text or "" for text, _ in pieces).startswith(said):
            skip = len(said)
            for text, channel in pieces:
                if text:
                    yield TextDelta(self, text[skip:], channel)
                    skip = max(0, skip - len(text))


def read_image(item: Json, encoded: Any) -> Image:
    form = item.get("output_format") or "png"
    try:
        data = base64.b64decode(encoded, validate=True)
    except (TypeError, ValueError):
        raise msgspec.ValidationError("A generated image is not base64") from None
    return Image(data=data, media_type="image/svg+xml" if form == "svg" else f"image/{form}")


def _parts(value: Any) -> list[Json]:
    if isinstance(value, str):
        return [{"text": value}]
    return msgspec.convert(value or [], list[Json])


def _first(item: Json, *names: str) -> Any:
    return next(filter(None, map(item.get, names)), None)


def _string(item: Json, *names: str) -> str | None:
    value = _first(item, *names)
    if value is None or isinstance(value, str):
        return value
    raise msgspec.ValidationError(f"Expected `{names[0]}` to be a string")
