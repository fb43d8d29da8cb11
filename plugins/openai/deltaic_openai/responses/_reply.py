"""Reads a Responses reply: a stream of events, by HTTP or WebSocket, or one plain response."""

from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator
from typing import Any

import msgspec
from msgspec import Struct

from deltaic.plugin import (
    ANY_JSON,
    CallDelta,
    Close,
    Done,
    Frame,
    Info,
    Json,
    Signal,
    Status,
    Stop,
    StopReason,
    TextDelta,
    decode_json,
    present,
    provider_failure,
    read_logprobs,
)

from .._errors import ErrorDecoder, read_failure
from .._search import cite
from .._usage import read_usage
from ._items import Channel, Item, read_image
from ._toolbox import flat_name


class _Incomplete(Struct):
    reason: str | None = None


class _Response(Struct):
    id: str | None = None
    model: str | None = None
    status: str | int | None = None
    """A number only in an error's body."""
    output: list[Json] | None = None
    usage: Json | None = None
    error: Any = None
    incomplete_details: _Incomplete | None = None
    max_output_tokens: Any = None
    service_tier: Any = None
    moderation: Any = None
    message: Any = None
    detail: Any = None


class _Event(Struct, gc=False):
    type: str | None = None
    output_index: int | None = None
    item_id: str | None = None
    delta: Any = None
    arguments: Any = None
    logprobs: Any = None
    item: Json | None = None
    annotation: Json | None = None
    response: _Response | None = None
    error: Any = None


_EVENT = msgspec.json.Decoder(_Event)
_RESPONSE = msgspec.json.Decoder(_Response)
_TEXT_DELTAS: dict[str, tuple[str, Channel]] = {
    "response.output_text.delta": ("message", "text"),
    "response.refusal.delta": ("message", "refusal"),
    "response.reasoning_summary_text.delta": ("reasoning", "reasoning"),
    "response.reasoning_text.delta": ("reasoning", "reasoning"),
    "response.reasoning.delta": ("reasoning", "reasoning"),
}
_REPEATS = {
    "response.in_progress",
    "response.content_part.added",
    "response.content_part.done",
    "response.output_text.done",
}
"""Every reply has these events, which say nothing new."""
_ENDINGS = {f"response.{status}" for status in ("completed", "incomplete", "failed", "cancelled")}
_REASONS: dict[str, StopReason] = {
    "completed": "stop",
    "max_output_tokens": "length",
    "max_tokens": "length",
    "max_messages": "length",
    "reasoning_deadline_exceeded": "length",
    "content_filter": "content_filter",
}
_DELTAS_PER_STATUS = 100


class ResponsesDecoder(ErrorDecoder):
    """Reads one Responses reply.

    An event is matched to its item by `output_index`, since Copilot changes ids on every event.
    llama.cpp sends no index, so then the id is used, or else the latest item of that type.
    """

    def __init__(self, output_limit: int | None, flat_names: Container[str] = ()) -> None:
        self._output_limit, self._flat_names = output_limit, flat_names
        """The request's names for tools that may have been sent inside a namespace."""
        self._items: dict[str, list[Item]] = defaultdict(list)
        self._known: dict[tuple[str, Hashable], Item] = {}
        """Items by their type, and their index or one of their ids."""
        self._reasoned = self._refused = self._cut = False
        self._other_deltas = 0

    def event(self, frame: Frame) -> Iterable[Signal]:
        data = frame.data
        if data.startswith(b"[DONE]"):
            return (Done(),)
        if frame.name == "error":
            return (self.error_frame(data),)
        event = decode_json(data, _EVENT)
        name = event.type or frame.name
        if target := _TEXT_DELTAS.get(name):
            item, text = self._item(target[0], event), _delta(event)
            item.said.append(text)
            self._refused |= target[1] == "refusal"
            if event.logprobs:
                return Info(logprobs=read_logprobs(event.logprobs)), TextDelta(
                    item, text, target[1]
                )
            return (TextDelta(item, text, target[1]),)
        return () if name in _REPEATS else self._other_event(name, event, data)

    def whole(self, body: bytes) -> Iterable[Signal]:
        response = decode_json(body, _RESPONSE)
        if response.output is not None:
            return self._end(response, response.status and str(response.status))
        if response.error or isinstance(response.message, str) or response.detail:
            return (self.error_frame(body),)
        raise msgspec.ValidationError("Expected `output`, or an `error`")

    def _other_event(self, name: str, event: _Event, data: bytes) -> Iterator[Signal]:
        if name == "response.function_call_arguments.delta":
            item, text = self._item("function_call", event), _delta(event)
            if not item.done:
                item.said = [text] if text else item.said
                yield CallDelta(item, text)
        elif name == "response.function_call_arguments.done":
            item = self._item("function_call", event)
            if not (item.said or item.done) and isinstance(event.arguments, str):
                item.said = [event.arguments]
                yield CallDelta(item, event.arguments)
        elif name == "response.output_item.added" and event.item:
            yield from self._add(_kind(event.item), _names(event)).start(event.item)
        elif name == "response.output_item.done" and event.item:
            yield from self._finish(self._finished_item(event, event.item), event.item)
        elif name == "response.output_text.annotation.added" and event.annotation:
            item = self._item("message", event)
            item.cited = True
            yield cite(event.annotation, item)
        elif name in _ENDINGS:
            response, status = event.response or _Response(), name.removeprefix("response.")
            claimed = response.status if status == "completed" else None
            yield from self._end(response, str(claimed or status))
        elif name in ("error", "response.error") or (event.error and not name):
            yield self.error_frame(data)
        elif name == "response.created" and event.response:
            yield Info(model=event.response.model, request_id=event.response.id)
        elif name == "response.image_generation_call.partial_image":
            fields = decode_json(data, ANY_JSON)
            preview = read_image(fields, fields.get("partial_image_b64"))
            yield Status(status="generating", preview=preview)
        elif name.endswith(".delta"):
            # A long patch or program shows only once it is whole, but is no stall meanwhile.
            self._other_deltas += 1
            if self._other_deltas % _DELTAS_PER_STATUS == 0:
                yield Status(status="in_progress")

    def _item(self, kind: str, event: _Event) -> Item:
        """The item that a delta is for. One that was never announced starts here."""
        index = event.output_index
        if item := self._known.get((kind, event.item_id if index is None else index)):
            return item
        latest = self._items[kind][-1:]
        if index is None and latest and not latest[0].done:
            return latest[0]
        return self._add(kind, _names(event))

    def _finished_item(self, event: _Event, fields: Json) -> Item:
        """Find the open item that best matches. Some hosts give several calls one index or id."""
        kind, names = _kind(fields), _names(event)
        named = [self._known.get((kind, name)) for name in names]
        latest = self._items[kind][-1:] if event.output_index is None else []
        if unfinished := [item for item in (*named, *latest) if item and not item.done]:
            return self._name(max(unfinished, key=named.count), names)
        repeated = named[0] if len(set(named)) == 1 else None
        return repeated or self._add(kind, names)

    def _add(self, kind: str, names: Iterable[Hashable]) -> Item:
        self._items[kind].append(Item(kind))
        return self._name(self._items[kind][-1], names)

    def _name(self, item: Item, names: Iterable[Hashable]) -> Item:
        for name in names:
            self._known[item.kind, name] = item
        return item

    def _finish(self, item: Item, fields: Json) -> Iterator[Signal]:
        self._cut |= item.kind == "message" and fields.get("status") == "incomplete"
        if item.done:
            return
        self._reasoned |= item.kind == "reasoning"
        match fields:
            case {"type": "function_call", "name": str(name), "namespace": str(space)}:
                if (flat := flat_name(name, space)) in self._flat_names:
                    fields = fields | {"name": flat}
        for signal in item.finish(fields, after_reasoning=self._reasoned):
            self._refused |= isinstance(signal, TextDelta) and signal.channel == "refusal"
            yield signal

    def _end(self, response: _Response, status: str | int | None) -> Iterator[Signal]:
        details = present(response_id=response.id, service_tier=response.service_tier)
        yield Info(
            model=response.model,
            request_id=response.id,
            safety=response.moderation,
            extensions=details,
        )
        news = read_usage(response.usage or {}, response.service_tier, response.output or ())
        yield news
        failed = response.error or status == "failed"
        for signal in self._reconcile(response.output or []):
            if not (failed and isinstance(signal, Close)):  # What a failure cut is not whole.
                yield signal
        if failed:
            yield read_failure({"error": response.error or "The response failed."})
        elif status in ("queued", "in_progress"):
            message = f"The response is still {status}. A background response must be streamed."
            yield provider_failure(message, type="invalid_request")
        elif status:
            incomplete = response.incomplete_details
            raw = (incomplete and incomplete.reason) or str(status)
            reason = _REASONS.get(raw, "other")
            # llama.cpp and Ollama call a response completed when the output limit has cut it.
            limit = self._output_limit or response.max_output_tokens
            at_limit = limit and news.usage and news.usage.output_tokens == limit
            if reason == "stop" and (at_limit or self._cut):
                reason = "length"
            elif reason == "stop" and self._refused:
                reason = "refusal"
            yield Stop(reason, raw)
        yield Done()

    def _reconcile(self, output: list[Json]) -> Iterator[Signal]:
        """Take from the final output whatever the events did not finish, or never began."""
        named = [
            self._known.get((_kind(fields), str(fields.get("call_id") or fields.get("id"))))
            for fields in output
        ]
        # Where ids have changed, the items of one type are matched in order.
        matched = set(named)
        others = {
            kind: (item for item in items if item not in matched)
            for kind, items in self._items.items()
        }
        for fields, item in zip(output, named, strict=True):
            kind = _kind(fields)
            item = item or next(others.get(kind, iter(())), None) or Item(kind)
            yield from self._finish(item, fields)
        for call in self._items["function_call"]:
            if not (call.done or call.said):  # No arguments came, which must not pass as `{}`.
                yield Close(call, void="the provider never finished it")


def _delta(event: _Event) -> str:
    if isinstance(text := event.delta or "", str):
        return text
    raise msgspec.ValidationError("Expected `delta` to be a string")


def _kind(fields: Json) -> str:
    if isinstance(kind := fields.get("type"), str):
        return kind
    raise msgspec.ValidationError("Expected an output item to have a `type`")


def _names(event: _Event) -> list[Hashable]:
    """Return the keys by which an event names its item, with the most reliable first."""
    fields = event.item or {}
    names = (fields.get("call_id"), event.output_index, event.item_id, fields.get("id"))
    return [name for name in names if type(name) in (str, int) and name != ""]
