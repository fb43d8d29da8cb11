"""Builds a turn's parts from signals, and emits their partial events."""

from collections.abc import Hashable
from typing import Any, get_args

from msgspec.structs import asdict, replace

from .._contract.errors import StreamError, over_limit
from .._contract.estimates import part_tokens
from .._contract.events import Channel, ContentDelta, PartEnd, PartStart, ToolDelta
from .._contract.json import valid_json
from .._contract.limits import Limits
from .._contract.parts import ClientAction, Extension, HostedTool, Media, State
from .drafts import Draft, optional_text
from .emitter import Emitter
from .signals import CallDelta, Close, Opaque, Open, TextDelta, Whole

_TEXT_KINDS = ("text", "reasoning")
_SILENT_KINDS = ("reasoning", "hosted_tool")
CALL_KINDS = ("call", "client_action")
_CHANNELS = {channel: channel for channel in get_args(Channel)}
_STRUCTURED_CHANNELS = _CHANNELS | {"text": "structured"}
_PIECE_BYTES = 64
"""What Python adds to each string that it holds."""
_MOST_JOINED_BYTES = 16_000_000
"""More than this is not joined for an estimate. An answer at its limit could take gigabytes."""


class Content:
    """The parts of one turn. A method that is given a wrong signal raises before it changes any."""

    def __init__(
        self, out: Emitter, limits: Limits, issuer: str, *, first_index: int, structured: bool
    ) -> None:
        self._out, self._limits, self._issuer = out, limits, issuer
        self._first_index = first_index
        self._open: dict[Hashable, Draft] = {}
        self._channels = _STRUCTURED_CHANNELS if structured else _CHANNELS
        self.drafts: list[Draft] = []
        self.has_calls = False
        self.size = 0
        """About the memory that the content takes. It also tells whether any has arrived."""

    @property
    def thinking(self) -> bool:
        """Whether the model is at work on something that it need not show, or has shown nothing."""
        last = self.drafts[-1] if self.drafts else None
        return last is not None and (last.kind in _SILENT_KINDS or not (last.pieces or last.part))

    def text(self, signal: TextDelta) -> None:
        text, channel = signal.text, self._channels[signal.channel]
        plain = str.isascii(text)
        if not text:
            return
        draft = self._open.get(signal.key)
        if draft is None or draft.channel != channel:
            kind = "reasoning" if channel == "reasoning" else "text"
            draft = self._start(signal.key, kind, channel)
        self.size += (len(text) if plain else self._wide_size(text)) + _PIECE_BYTES
        if (plain and not draft.half) or (text := draft.mend(text)):
            draft.pieces.append(text)
            # This is `Emitter.emit`, spelled out: passing keywords on would double the cost.
            out = self._out
            out.events.append(
                ContentDelta(
                    sequence_index=out.sequence,
                    request_id=out.request_id,
                    provider=out.provider,
                    model=out.model,
                    raw_payload=out.raw,
                    index=draft.index,
                    channel=draft.channel,
                    text=text,
                )
            )
            out.sequence += 1

    def call(self, signal: CallDelta) -> None:
        text, id_, name = signal.text, signal.id, signal.name
        plain = str.isascii(text)
        if id_ is not None or name is not None:
            id_, name = optional_text(id_), optional_text(name)
        draft = self._open.get(signal.key)
        if draft is None or draft.kind != "call":
            draft = self._start(signal.key, "call", name=name)
        draft.id, draft.name = id_ or draft.id, name or draft.name
        if text:
            self.size += (len(text) if plain else self._wide_size(text)) + _PIECE_BYTES
        self._add_arguments(draft, text if plain and not draft.half else draft.mend(text))

    def open(self, signal: Open) -> None:
        kind = signal.kind
        if kind not in (*_TEXT_KINDS, "hosted_tool", "client_action"):
            raise ValueError(f"a part of kind {kind!r} cannot be opened")
        draft = self._open.get(signal.key)
        if draft is None or draft.kind != kind:
            self._start(signal.key, kind, self._channels.get(kind), optional_text(signal.name))

    def opaque(self, signal: Opaque) -> None:
        if draft := self._open.get(signal.key):
            draft.state = {**(draft.state or {}), **valid_json(signal.data)}

    def close(self, signal: Close) -> None:
        draft = self._open.get(signal.key)
        if draft is None:
            return
        void, final = optional_text(signal.void), optional_text(signal.arguments)
        if draft.kind == "call" and final:
            streamed = draft.text
            if final.startswith(streamed):
                draft.half = ""
                self.size += len(final) - len(streamed)
                self._add_arguments(draft, final[len(streamed) :])
            else:
                self._check_arguments(len(final.encode()))
                draft.pieces, draft.half = [final], ""
        draft.void = void
        self._close(signal.key)

    def whole(self, signal: Whole) -> None:
        part = signal.part
        if not isinstance(part, Media | HostedTool | ClientAction | Extension):
            raise TypeError(f"{type(part).__name__} cannot arrive whole")
        said = {k: v for k, v in asdict(part).items() if isinstance(v, str | list | dict)}
        state = State(self._issuer, valid_json(signal.state or {}))
        part = replace(part, **valid_json(said), state=state)
        key = object() if signal.key is None else signal.key
        draft = self._open.get(key)
        if draft is None or draft.kind != part.kind:
            draft = self._start(key, part.kind, name=None if isinstance(part, Media) else part.name)
        del self._open[key]
        draft.part = part
        self.size += len(part.data or b"") + 1 if isinstance(part, Media) else 1
        if isinstance(part, ClientAction):
            draft.id, draft.name = str(part.id), str(part.name)
        else:
            self._out.emit(PartEnd, index=draft.index, part=part)

    def text_draft(self, key: Hashable) -> Draft | None:
        """Return the text part that is open under a key, or else the latest one."""
        if (draft := self._open.get(key)) and draft.kind == "text":
            return draft
        return next((each for each in reversed(self.drafts) if each.kind == "text"), None)

    def close_all(self) -> None:
        for key in list(self._open):
            self._close(key)

    def tokens(self) -> int:
        """Estimate the tokens in all that has arrived."""
        if self.size > _MOST_JOINED_BYTES:
            return sum(draft.sampled_tokens() for draft in self.drafts)
        return part_tokens(draft.part or draft.as_part() for draft in self.drafts)

    def shed(self, room: int) -> None:
        """Keep only the first `room` characters of the parts' text and arguments."""
        for draft in self.drafts:
            room -= draft.shorten(room)

    def _start(
        self, key: Hashable, kind: str, channel: Any = None, name: str | None = None
    ) -> Draft:
        if len(self.drafts) >= self._limits.parts:
            raise StreamError(over_limit("The number of parts", "parts", self._limits.parts))
        if key in self._open:
            self._close(key)
        draft = self._open[key] = Draft(self._first_index + len(self.drafts), kind, channel, name)
        self.drafts.append(draft)
        self.has_calls |= kind in CALL_KINDS
        self.size += 1
        self._out.emit(PartStart, index=draft.index, kind=kind, name=name)
        return draft

    def _close(self, key: Hashable) -> None:
        draft = self._open.pop(key)
        if draft.kind in _TEXT_KINDS:
            if draft.half:
                draft.pieces.append("\ufffd")
                self._out.emit(
                    ContentDelta, index=draft.index, channel=draft.channel, text="\ufffd"
                )
            draft.part = draft.as_part(
                None if draft.state is None else State(self._issuer, draft.state)
            )
            self._out.emit(PartEnd, index=draft.index, part=draft.part)

    def _wide_size(self, text: str) -> int:
        """One wide character makes a string take four bytes for each, and joining copies it."""
        size, limit = 8 * len(text), self._limits.response_bytes
        if size > limit:  # Even passing it on would use too much memory.
            raise StreamError(over_limit("The response", "response_bytes", limit))
        return size

    def _add_arguments(self, draft: Draft, text: str) -> None:
        if text:
            draft.size += len(text) if text.isascii() else len(text.encode())
            self._check_arguments(draft.size)
            draft.pieces.append(text)
            self._out.emit(ToolDelta, index=draft.index, text=text)

    def _check_arguments(self, size: int) -> None:
        if size > (limit := self._limits.argument_bytes):
            raise StreamError(over_limit("A call's arguments", "argument_bytes", limit))
