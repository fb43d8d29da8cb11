"""Writes a Chat Completions request."""

from collections.abc import Iterator, Sequence

import msgspec

from deltaic import (
    Audio,
    Call,
    CallResult,
    Document,
    Image,
    Message,
    Part,
    Reasoning,
    SettingsError,
    Text,
    UsageError,
    Video,
)
from deltaic.plugin import TOOL_MODES, Request, Turn, encode_json

from ..building import (
    Json,
    content,
    effort,
    function,
    given,
    input_audio,
    json_schema,
    result_parts,
    state_of,
)
from .quirks import ChatQuirks
from .reasoning import replayed


def build_body(turn: Turn) -> Json:
    try:
        quirks = msgspec.convert(turn.quirks, ChatQuirks)
    except msgspec.ValidationError as error:
        raise SettingsError(f"A quirk of {turn.provider.name!r} is wrong: {error}") from None
    request = turn.request
    asks_for_usage = request.stream and quirks.stream_usage == "stream_options"
    tools = [
        {"type": "function", "function": function(tool) | given(strict=tool.strict or None)}
        for tool in request.tools
    ]
    body = given(
        model=turn.model,
        messages=list(_History(quirks).write(request)),
        stream=request.stream,
        stream_options={"include_usage": True} if asks_for_usage else None,
        tools=tools or None,
        tool_choice=_tool_choice(request.tool_choice),
        parallel_tool_calls=request.parallel_tools,
        response_format=_response_format(request),
        temperature=request.temperature,
        top_p=request.top_p,
        top_k=request.top_k,
        presence_penalty=request.presence_penalty,
        frequency_penalty=request.frequency_penalty,
        stop=list(request.stop) or None,
        metadata=request.metadata,
        **{quirks.max_tokens_field: request.max_tokens, quirks.seed_field: request.seed},
    )
    if body["messages"] and body["messages"][-1]["role"] == "assistant":
        if quirks.prefill_marker == "prefix":
            body["messages"][-1]["prefix"] = True
        elif quirks.prefill_marker == "continue_final_message":
            body |= {"continue_final_message": True, "add_generation_prompt": False}
    body = quirks.extra_body | body | _reasoning(turn, quirks)
    return {name: value for name, value in body.items() if name not in quirks.omit}


def _tool_choice(choice: str | None) -> str | Json | None:
    if choice is None or choice in TOOL_MODES:
        return choice
    return {"type": "function", "function": {"name": choice}}


def _response_format(request: Request) -> Json | None:
    if request.schema:
        return {"type": "json_schema", "json_schema": json_schema(request.schema)}
    return {"type": "json_object"} if request.json_mode else None


def _reasoning(turn: Turn, quirks: ChatQuirks) -> Json:
    asked = turn.request.reasoning
    if asked is None:
        return {}
    level = {} if isinstance(asked, bool) else {"reasoning_effort": effort(turn)}
    match quirks.reasoning_request:
        case "reasoning":
            field = {bool: "enabled", int: "max_tokens", str: "effort"}[type(asked)]
            return {"reasoning": {field: asked}}
        case "thinking":
            return {"thinking": {"type": "enabled" if asked else "disabled"}, **level}
        case "chat_template_kwargs":
            return {"chat_template_kwargs": {"enable_thinking": bool(asked)}, **level}
        case "reasoning_effort":
            return {"reasoning_effort": effort(turn)}


class _History:
    """Writes a conversation as one host takes it."""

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
        written |= given(tool_calls=calls or None, images=images or None)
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
    return given(
        id=call.id,
        type="function",
        function={"name": call.name, "arguments": encode_json(call.arguments).decode()},
        extra_content=state_of(call).get("extra_content"),
    )
