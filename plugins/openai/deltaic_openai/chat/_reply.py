"""Reads a Chat Completions reply, streamed or plain, from any compatible host."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from deltaic import HostedTool, Image, UsageError
from deltaic.plugin import (
    ANY_JSON,
    Close,
    Done,
    FailureType,
    Frame,
    Info,
    Json,
    Opaque,
    Open,
    Signal,
    Stop,
    StopReason,
    TextDelta,
    Whole,
    decode_json,
    provider_failure,
    read_logprobs,
    unknown_fields,
)

from .._errors import ErrorDecoder, read_failure
from .._search import cite
from .._usage import read_usage
from ._calls import Calls
from ._reasoning import Thought
from ._wire import CallFragment, Choice, Chunk, Delta, TextChunk

_CHUNK = msgspec.json.Decoder(Chunk)
_TEXT_CHUNK = msgspec.json.Decoder(TextChunk)
_MOST_MISSES = 4
_STANDARD = ("id", "object", "created", "model", "choices", "usage", "error", "obfuscation")
_GOOD = ("stop", "tool_calls")
_REASONS: dict[str, StopReason] = {
    **dict.fromkeys(("stop", "eos", "eos_token", "end_turn", "stop_sequence", "complete"), "stop"),
    **dict.fromkeys(("tool_calls", "tool_call", "tool_use", "function_call"), "tool_calls"),
    **dict.fromkeys(("length", "model_length", "max_tokens", "max_output_tokens"), "length"),
    **dict.fromkeys(("content_filter", "safety", "sensitive"), "content_filter"),
    **dict.fromkeys(("malformed_function_call", "unexpected_tool_call"), "other"),
    "model_context_window_exceeded": "length",
    "refusal": "refusal",
}
_FAILURES: dict[str, FailureType] = {
    "error": "server_error",
    "failed": "server_error",
    "network_error": "server_error",
    "timeout": "timeout",
    "insufficient_system_resource": "overloaded",
}


class ChatDecoder(ErrorDecoder):
    """The protocol marks no part's end, so text and reasoning each end when the other begins."""

    def __init__(self, *, keep_fields: bool = False) -> None:
        self._fields: Json | None = {} if keep_fields else None
        """The reply's top-level fields beyond the standard ones, for a client of this protocol."""
        self._model: str | None = None
        self._choice: int | None = None
        """The choice that is read. Any other is a different answer."""
        self._thought: Thought | None = None
        self._misses = 0
        """How many chunks were more than text. After a few, or the last, none is expected."""
        self._calls = Calls()
        self._streamed = self._refused = False
        self._safety: Any = None
        self._sources: list[Any] = []
        self._extras: dict[str, list[Any]] = {}

    def event(self, frame: Frame) -> Iterable[Signal]:
        data = frame.data
        if self._streamed and not self._thought and self._misses < _MOST_MISSES and not frame.name:
            try:
                chunk = _TEXT_CHUNK.decode(data)
            except (msgspec.DecodeError, UnicodeError):
                self._misses += 1
            else:
                (choice,) = chunk.choices
                if choice.index == self._choice and chunk.model == self._model:
                    return (TextDelta("text", choice.delta.content),)
        if data.startswith(b"[DONE]"):
            return self._done()
        if frame.name == "error":
            return (self.error_frame(data),)
        return self._chunk(decode_json(data, _CHUNK), data)

    def whole(self, body: bytes) -> Iterator[Signal]:
        reply = decode_json(body, _CHUNK)
        if not (_is_error(reply) or any(each.message for each in reply.choices or ())):
            raise msgspec.ValidationError("Expected a message in `choices`, or an `error`")
        yield from self._chunk(reply, body)
        yield from self._done()

    def _chunk(self, chunk: Chunk, data: bytes) -> Iterator[Signal]:
        if chunk.model != self._model and chunk.model:
            self._model = chunk.model
            yield Info(model=chunk.model, request_id=chunk.id)
        if chunk.citations or chunk.search_results:  # Perplexity repeats them in every chunk.
            self._sources = chunk.search_results or chunk.citations or []
        groq = chunk.x_groq
        usage, error, last = chunk.usage or (groq and groq.usage), groq and groq.error, None
        for choice in chunk.choices or ():
            if self._choice is None:
                self._choice = choice.index or 0
            if (choice.index or 0) != self._choice:
                continue
            if choice.logprobs:
                self._extras.setdefault("logprobs", []).append(choice.logprobs)
                if isinstance(choice.logprobs, dict):
                    yield Info(logprobs=read_logprobs(choice.logprobs.get("content")))
            if choice.delta:
                self._streamed = True
                yield from self._delta(choice.delta)
            elif choice.message and not self._streamed:
                yield from self._delta(choice.message, whole=True)
            if (safety := choice.content_filter_results) and safety != self._safety:
                self._safety = safety
                yield Info(safety=safety)
            usage, error = usage or choice.usage, error or choice.error
            last = choice if choice.finish_reason else last
        if usage:
            yield read_usage(usage, chunk.service_tier)
        if self._fields is not None and (usage or last):
            self._fields |= unknown_fields(decode_json(data, ANY_JSON), _STANDARD)
            yield Info(extensions={"fields": self._fields})
        if chunk.moderation:
            yield Info(safety=chunk.moderation)
        if error:
            yield read_failure({"error": error})
        elif _is_error(chunk):
            yield self.error_frame(data)
        elif last:
            yield from self._finish(last)

    def _delta(self, delta: Delta, *, whole: bool = False) -> Iterator[Signal]:
        if (
            delta.reasoning_content
            or delta.reasoning
            or delta.reasoning_details
            or delta.reasoning_text
            or delta.reasoning_opaque
            or delta.extra_content
        ):
            yield from self._think(delta)
        if content := delta.content:
            if isinstance(content, list):
                yield from self._content_chunks(content)
            else:
                if self._thought:
                    yield from self._end_thought()
                yield TextDelta("text", content)
        if delta.refusal:
            self._refused = True
            yield from self._end_thought()
            yield TextDelta("text", delta.refusal, "refusal")
        if delta.tool_calls or delta.function_call:
            yield from self._end_thought()
            fragments = delta.tool_calls or [CallFragment(function=delta.function_call)]
            for position, fragment in enumerate(fragments):
                yield from self._calls.read(fragment, position if whole else fragment.index)
        if delta.annotations or delta.images or delta.executed_tools or delta.audio:
            yield from self._attachments(delta)

    def _content_chunks(self, chunks: list[Json]) -> Iterator[Signal]:
        for chunk in chunks:
            if chunk.get("type") in ("thinking", "reasoning"):
                yield from self._think(chunk)
            elif chunk.get("type") == "reference":
                yield cite(chunk)
            elif isinstance(text := chunk.get("text"), str):
                yield from self._delta(Delta(content=text))

    def _think(self, piece: Delta | Json) -> Iterator[Signal]:
        thought = self._thought or Thought()
        text = thought.read(piece) if isinstance(piece, Delta) else thought.read_chunk(piece)
        if not self._thought:
            self._thought = thought
            if text:
                yield Close("text")
            yield Open("reasoning", "reasoning")
        yield TextDelta("reasoning", text, "reasoning")

    def _end_thought(self) -> Iterator[Signal]:
        if self._thought:
            yield Opaque("reasoning", self._thought.state())
            yield Close("reasoning")
            self._thought = None

    def _attachments(self, delta: Delta) -> Iterator[Signal]:
        for each in delta.annotations or ():
            # OpenRouter also sends back each PDF that it parsed, which is no source.
            yield Info(citations=(each,)) if each.get("type") == "file" else cite(each)
        if delta.audio and any(delta.audio.values()):
            self._extras.setdefault("audio", []).append(delta.audio)
        for image in delta.images or ():
            match image:
                case {"image_url": {"url": str(url)}}:
                    try:
                        yield Whole(Image.from_url(url))
                    except UsageError as error:
                        raise msgspec.ValidationError(str(error)) from None
        for tool in delta.executed_tools or ():
            if "output" in tool:  # Groq reports each use twice, first without its output.
                name = str(tool.get("type"))
                yield Whole(HostedTool(name, None, tool.get("arguments"), tool["output"]))

    def _finish(self, choice: Choice) -> Iterator[Signal]:
        raw, self._misses = choice.finish_reason or "", _MOST_MISSES
        if kind := _FAILURES.get(raw.lower()):
            yield provider_failure(f"The provider stopped with {raw!r}.", type=kind, code=raw)
            return
        reason = _REASONS.get(raw.lower(), "other")
        if reason in _GOOD:
            # OpenRouter can say `tool_calls` where the model's own reason was a limit or a fault.
            native = _REASONS.get(str(choice.native_finish_reason).lower(), reason)
            reason = "refusal" if self._refused else reason if native in _GOOD else native
        if reason not in _GOOD:
            self._thought = None  # It was cut short, perhaps before its signature.
        yield from self._flush()
        yield Stop(reason, raw)

    def _flush(self) -> Iterator[Signal]:
        yield from self._end_thought()
        if self._sources or self._extras:
            sources = (each if isinstance(each, dict) else {"url": each} for each in self._sources)
            yield from map(cite, sources)
            yield Info(extensions=self._extras)
            self._sources, self._extras = [], {}

    def _done(self) -> Iterator[Signal]:
        yield from self._flush()
        yield Done()


def _is_error(chunk: Chunk) -> bool:
    flat = isinstance(chunk.message, str) or chunk.detail
    return bool(chunk.error or (flat and not chunk.choices))
