"""Reads replies. A plain one is read as a stream whose blocks all arrive whole."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec import Struct

from deltaic import Failure
from deltaic.plugin import (
    Decoder,
    Done,
    Frame,
    Info,
    Json,
    Signal,
    Stop,
    StopReason,
    TextDelta,
    Turn,
    decode_json,
    malformed,
    present,
    provider_failure,
)

from ._blocks import Blocks, Delta
from ._errors import read_failure
from ._usage import read_usage

_REASONS: dict[str, StopReason] = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "pause_turn": "pause",
    "refusal": "refusal",
}
_FAILED = ("server_timeout", "error")
_CONTENT_EVENTS = ("content_block_start", "content_block_delta", "content_block_stop")
_MESSAGE_EVENTS = ("message_start", "message_delta", "message_stop")


class _Message(Struct):
    type: str | None = None
    id: str | None = None
    model: str | None = None
    content: list[Json] | None = None
    stop_reason: str | None = None
    stop_sequence: Any = None
    stop_details: Any = None
    container: Any = None
    context_management: Any = None
    usage: Json | None = None
    error: Any = None


class _Event(Struct, gc=False):
    type: str | None = None
    index: int | None = None
    delta: Delta | None = None
    content_block: Json | None = None
    incomplete: bool | None = None
    message: _Message | None = None
    usage: Json | None = None
    context_management: Any = None
    error: Any = None


class _Kind(Struct):
    type: str | None = None
    error: Any = None


_EVENT = msgspec.json.Decoder(_Event)
_KIND = msgspec.json.Decoder(_Kind)
_MESSAGE = msgspec.json.Decoder(_Message)


class MessagesDecoder(Decoder):
    def __init__(self, turn: Turn | None) -> None:
        self._blocks = Blocks(turn)
        self._start = _Message()
        self._usage: Json = {}
        self._container: str | None = None
        self._stopped = False

    def event(self, frame: Frame) -> Iterable[Signal]:
        try:
            event = decode_json(frame.data, _EVENT)
        except msgspec.DecodeError:
            if frame.name == "error":
                return (_failure(frame.data),)
            if frame.data.strip() == b"[DONE]":  # Some proxies add it, even to a cut stream.
                return (Done(),) if self._stopped else ()
            # An event that we do not know may use a known field's name for something else.
            kind = decode_json(frame.data, _KIND)
            if (kind.type or frame.name) in _CONTENT_EVENTS + _MESSAGE_EVENTS:
                raise
            event = _Event(type=kind.type, error=kind.error)
        delta = event.delta
        if delta is not None and delta.type == "text_delta":
            return (TextDelta(event.index, delta.text or ""),)
        return self._signals(event, frame)

    def whole(self, body: bytes) -> Iterator[Signal]:
        if body.lstrip().startswith(b"[") and b'"error"' in body:  # Vertex puts errors in a list.
            yield _failure(body)
            return
        message = decode_json(body, _MESSAGE)
        if message.error or message.type == "error":
            yield _failure(body)
        elif message.content is None and message.type != "message":
            raise msgspec.ValidationError("Expected a message or an error")
        else:
            yield from self._begin(message)
            yield from self._finish()

    def error(self, status: int, headers: object, body: bytes) -> Failure:
        return _failure(body, status)

    def _signals(self, event: _Event, frame: Frame) -> Iterable[Signal]:
        kind = event.type or frame.name
        if event.error or "error" in (kind, frame.name):
            return (_failure(frame.data),)
        match kind:
            case "content_block_delta" if event.delta and event.delta.type:
                return self._blocks.add(event.index, event.delta)
            case "content_block_start" if event.content_block:
                return self._blocks.start(event.index, event.content_block)
            case "content_block_stop":
                return self._blocks.stop(event.index, incomplete=bool(event.incomplete))
            case "message_start":
                return self._begin(event.message or _Message())
            case "message_delta":
                return self._update(event)
            case "message_stop":
                return self._finish()
            case "content_block_delta" | "content_block_start" | "":
                raise msgspec.ValidationError("Expected an event with a type and its content")
        return ()

    def _begin(self, message: _Message) -> Iterator[Signal]:
        if self._blocks.begun:
            if message.id != self._start.id:  # A proxy has retried, and would splice two answers.
                yield malformed("A second message began before the first had ended.")
            return
        self._start = message
        yield self._info(message, message.usage, message.context_management, message)
        for position, block in enumerate(message.content or ()):
            yield from self._blocks.whole(("whole", position), block)

    def _update(self, event: _Event) -> Iterator[Signal]:
        delta = event.delta or Delta()
        yield self._info(delta, event.usage, event.context_management)
        yield from self._stop(delta.stop_reason)

    def _finish(self) -> Iterator[Signal]:
        if not self._stopped:  # A reason in the opening message counts only once all has arrived.
            yield from self._stop(self._start.stop_reason)
        yield from self._blocks.stop_all()
        yield Done()

    def _stop(self, reason: str | None) -> Iterator[Signal]:
        if reason in _FAILED:
            yield provider_failure(f"The provider stopped with {reason}.", code=reason)
        elif reason:
            self._stopped = True
            yield from self._blocks.stop_all()
            yield Stop(_REASONS.get(reason, "other"), reason, self._container)

    def _info(
        self, news: _Message | Delta, usage: Json | None, edits: Any, start: _Message | None = None
    ) -> Info:
        if isinstance(news.container, dict):
            self._container = news.container.get("id")
        self._usage |= present(**usage or {})
        extensions = {
            "stop_sequence": news.stop_sequence,
            "container": news.container,
            "context_management": edits,
            "usage": self._usage,
            "response_id": start and start.id,
        }
        return Info(
            model=start.model if start else None,
            usage=read_usage(self._usage),
            safety=news.stop_details,
            extensions={name: value for name, value in extensions.items() if value},
        )


def _failure(body: bytes, status: int | None = None) -> Failure:
    return read_failure(body.decode(errors="replace"), status)
