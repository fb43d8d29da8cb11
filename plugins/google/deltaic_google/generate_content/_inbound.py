"""Reads a generateContent request."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any, Literal
from urllib.parse import unquote

import msgspec

import deltaic
from deltaic import (
    Call,
    CallResult,
    Document,
    HostedTool,
    Image,
    Message,
    Reasoning,
    Text,
    Tool,
    UsageError,
)
from deltaic.plugin import (
    Effort,
    Extra,
    Inbound,
    Json,
    Request,
    Schema,
    decode_request,
    encode_json,
    own_state,
    present,
    unknown_fields,
    web_search_of,
)

from .._media import read_media
from .._serving import effort, read_tool_choice, signed
from ._parts import hosted_tool
from ._tools import PROTOCOL, read_tool
from ._wire import Part, Wire

PATH = r"/models/([^/]+):(streamGenerateContent|generateContent)"

# The fields whose keys are the caller's own.
_LISTS = ("contents", "parts", "tools")
"""Google reads one object in these as a list of one."""
_VERBATIM = {
    "args", "response", "parameters", "parametersJsonSchema", "responseSchema",
    "responseJsonSchema", "labels", "partMetadata",
}  # fmt: skip


class _Response(Wire):
    name: str
    id: str | None = None
    response: Json = {}
    parts: list[Part] = []


class _Part(Part):
    function_response: _Response | None = None
    video_metadata: Json | None = None
    media_resolution: Json | None = None


class _Content(Wire):
    role: Literal["user", "model", "tool", "function", "system", ""] | None = None
    parts: list[_Part] = []


class _Function(Wire):
    name: str
    description: str = ""
    parameters: Json | None = None
    parameters_json_schema: Json | None = None


class _Calling(Wire):
    mode: str | None = None
    allowed_function_names: list[str] = []


class _ToolConfig(Wire):
    function_calling_config: _Calling = msgspec.field(default_factory=_Calling)


class _Thinking(Wire):
    include_thoughts: bool = False
    thinking_level: str | None = None
    thinking_budget: int | None = None


class _Config(Wire):
    max_output_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: float | None = None  # google-genai types it so.
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    seed: int | None = None
    response_logprobs: bool = False
    logprobs: int = 0
    stop_sequences: tuple[str, ...] = ()
    response_mime_type: str | None = None
    response_schema: Json | None = None
    response_json_schema: Json | None = None
    thinking_config: _Thinking = msgspec.field(default_factory=_Thinking)


class _Body(Wire):
    contents: list[_Content]
    system_instruction: _Content = msgspec.field(default_factory=_Content)
    tools: list[Json] = []
    tool_config: _ToolConfig = msgspec.field(default_factory=_ToolConfig)
    generation_config: _Config = msgspec.field(default_factory=_Config)


def parse(path: str, data: bytes) -> Inbound:
    if not (target := re.search(PATH + r"(\?|\Z)", path)):
        raise UsageError(
            "The path must end in /models/MODEL:generateContent or its streaming form."
        )
    fields = _camel_case(decode_request(data))
    body = msgspec.convert(fields, _Body)
    config, calling = body.generation_config, body.tool_config.function_calling_config
    history = _History()
    schema = _lower_types(config.response_json_schema) or _from_openapi(config.response_schema)
    provided = [
        read_tool({name: value}, position)
        for position, tool in enumerate(body.tools)
        for name, value in tool.items()
        if name != "functionDeclarations"
    ]
    request = Request(
        messages=tuple(history.messages(body.contents)),
        system=tuple(Text(part.text) for part in body.system_instruction.parts if part.text),
        tools=tuple(_tools(body.tools, calling)),
        provider_tools=tuple(provided),
        web_search=web_search_of(provided),
        logprobs=config.logprobs if config.response_logprobs else None,
        tool_choice=read_tool_choice(calling.mode, calling.allowed_function_names),
        schema=Schema(schema) if schema else None,
        json_mode=not schema and config.response_mime_type == "application/json",
        reasoning=_reasoning(config.thinking_config),
        max_tokens=config.max_output_tokens,
        temperature=config.temperature,
        top_p=config.top_p,
        top_k=None if config.top_k is None else int(config.top_k),
        presence_penalty=config.presence_penalty,
        frequency_penalty=config.frequency_penalty,
        seed=config.seed,
        stop=config.stop_sequences,
        stream=target[2] == "streamGenerateContent",
    )
    unknown = unknown_fields(fields, _Body.__struct_encode_fields__)
    for name, shape in (("generationConfig", _Config), ("toolConfig", _ToolConfig)):
        if unread := unknown_fields(fields.get(name, {}), shape.__struct_encode_fields__):
            unknown[name] = unread
    model = unquote(target[1])
    return Inbound(model=model, request=request, unknown=unknown, left_out=history.left_out)


def _camel(name: str) -> str:
    return re.sub("_(.)", lambda letter: letter[1].upper(), name)


def _camel_case(value: Any) -> Any:
    """Protobuf's JSON takes a field in either case, and google-genai mixes them. Null is unset."""
    if type(value) is list:
        return list(map(_camel_case, value))
    if type(value) is not dict:
        return value
    fields = {}
    for written, inner in value.items():
        name = _camel(written) if "_" in written else written
        if type(inner) is dict and name in _LISTS:
            inner = [inner]
        if inner is not None:
            fields[name] = inner if type(inner) is str or name in _VERBATIM else _camel_case(inner)
    return fields


def _from_openapi(schema: Any) -> Any:
    """Gemini's older schema form, as JSON Schema."""
    if isinstance(schema, list):
        return list(map(_from_openapi, schema))
    if not isinstance(schema, dict):
        return schema
    result: Json = {}
    for key, value in schema.items():
        match _camel(key), value:
            case "type", str():
                result["type"] = (
                    [value.lower(), "null"] if schema.get("nullable") else value.lower()
                )
            case "properties", dict():
                result["properties"] = {k: _from_openapi(v) for k, v in value.items()}
            case "items" | "anyOf" as name, _:
                result[name] = _from_openapi(value)
            case name, _ if name not in ("nullable", "propertyOrdering"):
                result[name] = value
    return result


def _lower_types(schema: Any) -> Any:
    """Google also takes its older, upper-case types in a JSON Schema, as Gemini CLI sends them."""
    older = isinstance(schema, dict) and str(schema.get("type")).isupper()
    return _from_openapi(schema) if older else schema


def _tools(tools: list[Json], calling: _Calling) -> Iterator[Tool]:
    allowed, strict = calling.allowed_function_names, str(calling.mode).upper() == "VALIDATED"
    for tool in tools:
        for each in msgspec.convert(tool.get("functionDeclarations", []), list[_Function]):
            if len(allowed) < 2 or each.name in allowed:
                schema = _lower_types(each.parameters_json_schema) or _from_openapi(each.parameters)
                schema = schema or {"type": "object", "properties": {}}
                yield Tool(each.name, each.description, schema, strict=strict)


def _reasoning(thinking: _Thinking) -> bool | Effort | int | None:
    if thinking.thinking_level:
        return effort(thinking.thinking_level)
    if (budget := thinking.thinking_budget) is None:
        return thinking.include_thoughts or None
    return budget if budget > 0 else budget < 0  # -1 leaves it to the model, and 0 is off.


class _History:
    """Calls need not have ids. A result without one answers the earliest open call of its name."""

    def __init__(self) -> None:
        self.left_out: list[str] = []
        self._open: dict[str, dict[str, None]] = {}

    def messages(self, contents: list[_Content]) -> Iterator[Message]:
        # google-genai's chats keep each chunk of a streamed answer as a turn of its own.
        for by_model, turns in groupby(enumerate(contents), lambda each: each[1].role == "model"):
            parts = [
                read
                for at, content in turns
                for index, part in enumerate(content.parts)
                if (read := self._part(part, at, index))
            ]
            if by_model:
                yield Message("assistant", tuple(_joined(parts)))
                continue
            for results, group in groupby(parts, lambda part: isinstance(part, CallResult)):
                yield Message("tool" if results else "user", tuple(group))

    def _part(self, part: _Part, at: int, index: int) -> deltaic.Part | None:
        state, place = signed(part.thought_signature), f"contents[{at}].parts[{index}]"
        if (call := part.function_call) and call.name:
            id_ = call.id or f"call_{at}_{index}"
            self._open.setdefault(call.name, {})[id_] = None
            return Call(id_, call.name, msgspec.convert(call.args or {}, Json), state=state)
        if part.function_response:
            return self._result(part.function_response, place)
        if part.text is not None:
            return (Reasoning if part.thought else Text)(part.text, state=state)
        if hosted := hosted_tool(part):
            kept = present(part=hosted[1], signature=part.thought_signature)
            return HostedTool(hosted[0].name, state=own_state(PROTOCOL, kept))
        if not (media := _media(part)):
            self.left_out.append(place)
            return None
        more = present(videoMetadata=part.video_metadata, mediaResolution=part.media_resolution)
        return msgspec.structs.replace(
            media, state=state, extra=Extra(PROTOCOL, more) if more else None
        )

    def _result(self, response: _Response, place: str) -> CallResult:
        waiting = self._open.get(response.name)
        if not waiting:
            raise UsageError(f"{place} answers {response.name!r:.80}, which was not called.")
        id_ = response.id if response.id in waiting else next(iter(waiting))
        del waiting[id_]
        outcome: Any = response.response
        is_error = outcome.keys() == {"error"}
        if len(outcome) == 1 and outcome.keys() <= {"output", "result", "error"}:
            (outcome,) = outcome.values()
        text = outcome if isinstance(outcome, str) else encode_json(outcome).decode()
        media = [each for each in map(_media, response.parts) if isinstance(each, Image | Document)]
        if len(media) < len(response.parts):
            self.left_out.append(f"{place}.functionResponse.parts")
        said = [Text(text)] if text else []
        return CallResult(id_, (*said, *media) if media else text, is_error, response.name)


def _media(part: Part) -> deltaic.Part | None:
    blob = part.inline_data or part.file_data
    return read_media(blob.data, blob.file_uri, blob.mime_type) if blob else None


def _joined(parts: list[deltaic.Part]) -> Iterator[deltaic.Part]:
    """Blocks as they were streamed: pieces of text, up to the signature that closes them."""
    for kind, group in groupby(parts, type):
        pieces: list[str] = []
        for part in group:
            if not isinstance(part, Text | Reasoning):
                yield part
                continue
            pieces.append(part.text)
            if part.state:
                yield msgspec.structs.replace(part, text="".join(pieces))
                pieces = []
        if any(pieces):
            yield (Text if kind is Text else Reasoning)("".join(pieces))
