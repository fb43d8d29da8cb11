"""Reads a client's Chat Completions request."""

from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from deltaic import CallResult, Image, Part, Reasoning, Text, Tool, UsageError, Video
from deltaic.plugin import Inbound, Json, Request, read_at

from .._serving import (
    Count,
    File,
    Function,
    InputAudio,
    JsonSchema,
    Name,
    WireEffort,
    conversation,
    read_body,
    read_call,
    read_effort,
    unread_fields,
)

_HARMLESS = {
    "store": False,
    "n": 1,
    "logprobs": False,
    "logit_bias": {},
    "modalities": ["text"],
    "service_tier": "auto",
}


class _Url(Struct):
    url: str
    detail: str | None = None


class _Content(Struct):
    type: str
    text: str | None = None
    refusal: str | None = None
    image_url: _Url | str | None = None
    video_url: _Url | str | None = None
    input_audio: InputAudio | None = None
    file: File | None = None
    cache_control: Any = None
    prompt_cache_breakpoint: Any = None


class _Called(Struct):
    name: str
    arguments: str = ""


class _Call(Struct):
    id: str
    function: _Called


class _Message(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[_Content] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str | None = None
    name: str | None = None


class _Tool(Struct):
    type: Literal["function"]
    function: Function


class _Allowed(Struct):
    mode: Literal["auto", "required"]
    tools: list[_Tool]


class _Choice(Struct):
    function: Function | None = None
    allowed_tools: _Allowed | None = None


class _Format(Struct):
    type: Literal["text", "json_object", "json_schema"] = "text"
    json_schema: Json | None = None


class _StreamOptions(Struct):
    include_usage: bool | None = None


class _Body(Struct):
    model: Name
    messages: list[_Message]
    stream: bool = False
    stream_options: _StreamOptions | None = None
    tools: list[Json] = []
    tool_choice: Literal["auto", "none", "required"] | _Choice | None = None
    parallel_tool_calls: bool | None = None
    response_format: _Format | None = None
    reasoning_effort: WireEffort | None = None
    max_completion_tokens: Count | None = None
    max_tokens: Count | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    seed: int | None = None
    stop: str | list[str] = []
    metadata: dict[str, str] | None = None


def parse(body: bytes) -> Inbound:
    asked, sent = read_body(body, _Body)
    if "functions" in sent:
        raise UsageError("`functions` is deprecated and is not served. Use `tools`.")
    left_out: list[str] = []
    turns = [
        (message.role, _parts(message, f"messages[{position}]", left_out))
        for position, message in enumerate(asked.messages)
    ]
    tools, choice = _tools(asked)
    form = asked.response_format or _Format()
    schema = None
    if form.type == "json_schema":
        schema = read_at(form.json_schema, JsonSchema, "response_format.json_schema").as_schema()
    request = Request(
        **conversation(turns),
        tools=tuple(tools),
        tool_choice=choice,
        parallel_tools=asked.parallel_tool_calls,
        schema=schema,
        json_mode=form.type == "json_object",
        reasoning=read_effort(asked.reasoning_effort),
        max_tokens=asked.max_completion_tokens or asked.max_tokens,
        temperature=asked.temperature,
        top_p=asked.top_p,
        top_k=asked.top_k,
        # Many clients always send these as zero, which asks nothing of a model that lacks them.
        presence_penalty=asked.presence_penalty or None,
        frequency_penalty=asked.frequency_penalty or None,
        seed=asked.seed,
        stop=(asked.stop,) if isinstance(asked.stop, str) else tuple(asked.stop),
        metadata=asked.metadata,
        stream=asked.stream,
    )
    return Inbound(
        model=asked.model,
        request=request,
        unknown=unread_fields(sent, _Body.__struct_fields__, _HARMLESS),
        left_out=left_out,
        context=bool(asked.stream_options and asked.stream_options.include_usage),
    )


def _tools(asked: _Body) -> tuple[list[Tool], str | None]:
    tools = []
    for position, each in enumerate(asked.tools):
        if each.get("type") != "function":
            raise UsageError(
                f"`tools[{position}].type` must be `function`. Use /responses for other tools."
            )
        tools.append(read_at(each, _Tool, f"tools[{position}]").function.as_tool())
    match asked.tool_choice:
        case str() | None as mode:
            return tools, mode
        case _Choice(function=Function(name=name)):
            return tools, name
        case _Choice(allowed_tools=_Allowed(mode, allowed)):
            names = {each.function.name for each in allowed}
            return [tool for tool in tools if tool.name in names], mode
    raise UsageError("`tool_choice` needs a `function` or `allowed_tools`.")


def _parts(message: _Message, place: str, left_out: list[str]) -> list[Part]:
    content = message.content
    said: list[Any] = list(_content(content, f"{place}.content", left_out))
    if message.role == "tool":
        if not message.tool_call_id:
            raise UsageError(f"`{place}.tool_call_id` is missing.")
        result = content if isinstance(content, str) else tuple(said) or ""
        return [CallResult(message.tool_call_id, result)]
    if message.name:
        left_out.append(f"{place}.name")
    if message.role != "assistant":
        return said
    return [
        *([Reasoning(message.reasoning_content)] if message.reasoning_content else ()),
        *said,
        *([Text(message.refusal, "refusal")] if message.refusal else ()),
        *(
            read_call(call.id, call.function.name, call.function.arguments)
            for call in message.tool_calls or ()
        ),
    ]


def _content(
    content: str | list[_Content] | None, place: str, left_out: list[str]
) -> Iterator[Part]:
    if isinstance(content, str):
        content = [_Content("text", content)] if content else []
    for position, item in enumerate(content or ()):
        if isinstance(item.image_url, _Url) and item.image_url.detail not in (None, "auto"):
            left_out.append(f"{place}[{position}].image_url.detail")
        part = _part(item, f"{place}[{position}]")
        marked = item.cache_control or item.prompt_cache_breakpoint
        yield replace(part, cache=True) if marked else part


def _part(item: _Content, place: str) -> Part:
    match item:
        case _Content("text", text=str(text)):
            return Text(text)
        case _Content("refusal", refusal=str(text)):
            return Text(text, "refusal")
        case _Content("image_url", image_url=_Url(url) | str(url)):
            return Image.from_url(url)
        case _Content("video_url", video_url=_Url(url) | str(url)):
            return Video.from_url(url)
        case _Content("input_audio", input_audio=InputAudio() as audio):
            return audio.as_part()
        case _Content("file", file=File() as file):
            return file.as_part(f"{place}.file")
    raise UsageError(f"`{place}` is not whole text, image_url, input_audio or file content.")
