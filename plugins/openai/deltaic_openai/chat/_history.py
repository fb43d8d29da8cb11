"""Writes a conversation as Chat Completions messages."""

from collections.abc import Iterator, Sequence

from deltaic import (
    Audio,
    Call,
    CallResult,
    Document,
    Image,
    Message,
    Part,
    Reasoning,
    Text,
    UsageError,
    Video,
)
from deltaic.plugin import Json, Request, encode_json, present, state_of

from .._building import content, input_audio, result_parts
from ._quirks import ChatQuirks
from ._reasoning import replayed


class History:
    def __init__(self, quirks: ChatQuirks) -> None:
        self._quirks = quirks

    def write(self, request: Request) -> Iterator[Json]:
        quirks = self._quirks
        system: list[Part] = [*request.system]
        messages: Sequence[Message] = request.messages
        if quirks.system_placement == "first":
            system += [part for each in messages if each.role == "system" for part in each.content]
            messages = [each for each in messages if each.role != "system"]
        if system:
            yield {"role": quirks.system_role, "content": self._content(system)}
        for message in messages:
            if message.role == "assistant":
                yield from self._assistant(message)
            elif message.role == "tool":
                yield from self._results(message)
            else:
                role = quirks.system_role if message.role == "system" else "user"
                yield {"role": role, "content": self._content(message.content)}

    def _assistant(self, message: Message) -> Iterator[Json]:
        parts, replay = message.content, self._quirks.reasoning_replay
        text = message.text
        calls = [_call(part) for part in parts if isinstance(part, Call)]
        if not (text or calls):
            return  # Hosts reject a message that holds nothing but reasoning.
        images = [self._part(part) for part in parts if isinstance(part, Image)]
        written: Json = {"role": "assistant", "content": text or None}
        written |= present(tool_calls=calls or None, images=images or None)
        if text and any(part.cache for part in parts):
            written["content"] = self._content([Text(text, cache=True)])
        if replay == "required" and calls:
            written["reasoning_content"] = ""
        if replay != "never":
            written |= replayed([part for part in parts if isinstance(part, Reasoning)], text)
        yield written

    def _results(self, message: Message) -> Iterator[Json]:
        moved: list[Part] = []
        for result in message.content:
            assert isinstance(result, CallResult), "a tidy tool message holds only results"
            parts = result_parts(result)
            media = [part for part in parts if not isinstance(part, Text)]
            if media and self._quirks.tool_result_media == "user_message":
                moved += [Text(f"From the result of the tool call {result.call_id}:"), *media]
                parts = [part for part in parts if isinstance(part, Text)]
                parts = parts or [Text("The result is in the next user message.")]
            yield {"role": "tool", "tool_call_id": result.call_id, "content": self._content(parts)}
        if moved:
            yield {"role": "user", "content": self._content(moved)}

    def _content(self, parts: Sequence[Part]) -> str | list[Json]:
        return content(parts, self._part, self._quirks.cache_marker)

    def _part(self, part: Part) -> Json:
        match part:
            case Text():
                return {"type": "text", "text": part.text}
            case Image() | Video():
                return {"type": f"{part.kind}_url", f"{part.kind}_url": {"url": part.as_url()}}
            case Audio():
                return input_audio(part)
            case Document() if self._quirks.document_part == "document_url":
                return {"type": "document_url", "document_url": part.as_url()}
            case Document():
                file = {"filename": part.name or "document.pdf", "file_data": part.as_url()}
                return {"type": "file", "file": file}
        raise UsageError(f"Chat Completions cannot carry a part of the kind {part.kind!r}.")


def _call(call: Call) -> Json:
    return present(
        id=call.id,
        type="function",
        function={"name": call.name, "arguments": encode_json(call.arguments).decode()},
        extra_content=state_of(call).get("extra_content"),
    )
