"""Reads an Interactions request."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any, Literal

import msgspec

from deltaic import (
    Call,
    CallResult,
    Document,
    Image,
    Message,
    Part,
    Reasoning,
    Text,
    Tool,
    UsageError,
)
from deltaic.plugin import (
    Inbound,
    Json,
    Request,
    Schema,
    decode_request,
    encode_json,
    unknown_fields,
)

from .._serving import effort, read_tool_choice, signed
from ._wire import MEDIA_TYPES, Content, Step, Wire

Role = Literal["system", "user", "assistant", "tool"]

_SPEAKERS: dict[str, Role] = {
    "system_input": "system",
    "user_input": "user",
    "model_output": "assistant",
}


class _Function(Wire):
    name: str
    description: str | None = None
    parameters: Json | None = None
    defer_loading: bool | None = None


class _Allowed(Wire):
    mode: str | None = None
    tools: list[str] = []


class _Choice(Wire):
    allowed_tools: _Allowed


class _Config(Wire):
    max_output_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    seed: int | None = None
    stop_sequences: tuple[str, ...] | None = None
    thinking_level: str | None = None
    thinking_summaries: str | None = None
    tool_choice: str | _Choice | None = None


class _Format(Wire):
    type: str
    mime_type: str | None = None
    schema: Json | None = None


class _Result(Wire):
    call_id: str
    result: Any
    name: str | None = None
    is_error: bool | None = None


class _Body(Wire):
    model: str
    input: str | Json | list[Json]
    system_instruction: str | None = None
    tools: list[Json] | None = None
    response_format: _Format | list[_Format] | None = None
    generation_config: _Config | None = None
    stream: bool | None = None
    store: bool | None = None


def parse(data: bytes) -> Inbound:
    fields = decode_request(data)
    body = msgspec.convert(fields, _Body)
    config, tools = body.generation_config or _Config(), body.tools or []
    choice = config.tool_choice
    allowed = choice.allowed_tools if isinstance(choice, _Choice) else _Allowed(choice)
    given = body.response_format or []
    formats = given if isinstance(given, list) else [given]
    answer = next((each for each in formats if each.type == "text"), _Format("text"))

    unread = unknown_fields(fields.get("generation_config") or {}, _Config.__struct_fields__)
    left_out = [f"generation_config.{name}" for name in unread]
    left_out += [f"response_format.{each.type}" for each in formats if each is not answer]
    said = groupby(_parts(body.input, left_out), itemgetter(0))
    summaries = config.thinking_summaries == "auto"
    request = Request(
        messages=tuple(Message(role, tuple(part for _, part in parts)) for role, parts in said),
        system=(Text(body.system_instruction),) if body.system_instruction else (),
        tools=tuple(_tools(tools, allowed)),
        tool_choice=read_tool_choice(allowed.mode, allowed.tools),
        schema=Schema(answer.schema) if answer.schema else None,
        json_mode=not answer.schema and answer.mime_type == "application/json",
        reasoning=effort(config.thinking_level) if config.thinking_level else summaries or None,
        max_tokens=config.max_output_tokens,
        temperature=config.temperature,
        top_p=config.top_p,
        seed=config.seed,
        stop=config.stop_sequences or (),
        stream=bool(body.stream),
    )
    return Inbound(
        model=body.model,
        request=request,
        unknown=unknown_fields(fields, _Body.__struct_fields__),
        hosted_tools=[t for t in tools if t.get("type") not in ("function", "tool_search")],
        left_out=left_out,
    )


def _tools(tools: list[Json], allowed: _Allowed) -> Iterator[Tool]:
    only_one_forced = allowed.mode == "any" and len(allowed.tools) == 1
    for each in (msgspec.convert(t, _Function) for t in tools if t.get("type") == "function"):
        if only_one_forced or not allowed.tools or each.name in allowed.tools:
            yield Tool(
                each.name,
                each.description or "",
                each.parameters or {"type": "object", "properties": {}},
                defer=bool(each.defer_loading),
                strict=allowed.mode == "validated",
            )


def _parts(given: str | Json | list[Json], left_out: list[str]) -> Iterator[tuple[Role, Part]]:
    """The input is text, content of the user's, or steps."""
    items = [{"type": "text", "text": given}] if isinstance(given, str) else given
    for at, item in enumerate(items if isinstance(items, list) else [items]):
        kind, place = str(item.get("type")), f"input[{at}]"
        if kind == "text" or kind in MEDIA_TYPES:
            kind, item = "user_input", {"content": [item]}
        try:
            yield from _step(kind, item, place, left_out)
        except msgspec.ValidationError as error:
            raise UsageError(f"{place}: {error}") from None


def _step(kind: str, item: Json, place: str, left_out: list[str]) -> Iterator[tuple[Role, Part]]:
    if kind == "function_result":
        yield "tool", _result(msgspec.convert(item, _Result), place, left_out)
    elif kind in _SPEAKERS:
        parts = _content(msgspec.convert(item, Step).content or [], place, left_out)
        yield from ((_SPEAKERS[kind], part) for part in parts)
    elif kind == "thought":
        step = msgspec.convert(item, Step)
        text = "".join(content.text or "" for content in step.summary or ())
        yield "assistant", Reasoning(text, state=signed(step.signature))
    elif kind == "function_call":
        step = msgspec.convert(item, Step)
        if not (step.id and step.name):
            raise UsageError(f"{place}: a function_call needs an `id` and a `name`.")
        arguments = msgspec.convert(step.arguments or {}, Json)
        yield "assistant", Call(step.id, step.name, arguments, state=signed(step.signature))
    else:
        left_out.append(place)


def _content(contents: list[Content], place: str, left_out: list[str]) -> Iterator[Part]:
    for at, content in enumerate(contents):
        if part := Text(content.text or "") if content.type == "text" else content.media():
            yield part
        else:
            left_out.append(f"{place}.content[{at}]")


def _result(result: _Result, place: str, left_out: list[str]) -> CallResult:
    content = result.result
    if isinstance(content, list):
        parts = list(_content(msgspec.convert(content, list[Content]), place, left_out))
        content = tuple(part for part in parts if isinstance(part, Text | Image | Document))
        if len(content) < len(parts):
            left_out.append(f"{place}.result")
    elif not isinstance(content, str):
        content = encode_json(content).decode()
    return CallResult(result.call_id, content, bool(result.is_error), result.name)
