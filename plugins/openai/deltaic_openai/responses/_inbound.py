"""Reads a client's Responses request."""

from typing import Literal

from msgspec import Struct

from deltaic import Text, Tool, UsageError
from deltaic.plugin import Inbound, Json, Request, read_at

from .._serving import (
    Count,
    JsonSchema,
    Name,
    WireEffort,
    conversation,
    read_body,
    read_effort,
    unread_fields,
)
from ._inputs import Inputs
from ._toolbox import Toolbox, flat_name

_IGNORED = ("include", "stream_options", "client_metadata")
_HARMLESS = {"store": False, "background": False, "truncation": "disabled", "service_tier": "auto"}
_NESTED = {"text": ("format",), "reasoning": ("effort", "summary", "generate_summary")}
"""The members that are read from these objects. Any others are unknown fields."""


class _Choice(Struct):
    type: str
    name: str | None = None
    namespace: str | None = None
    mode: Literal["auto", "required"] = "auto"
    tools: "list[_Choice]" = []


class _Reasoning(Struct):
    effort: WireEffort | None = None


class _Text(Struct):
    format: Json | None = None


class _Body(Struct):
    model: Name
    input: str | list[Json]
    instructions: str = ""
    stream: bool = False
    tools: list[Json] = []
    tool_choice: Literal["auto", "none", "required"] | _Choice | None = None
    parallel_tool_calls: bool | None = None
    text: _Text | None = None
    reasoning: _Reasoning | None = None
    max_output_tokens: Count | None = None
    temperature: float | None = None
    top_p: float | None = None
    metadata: dict[str, str] | None = None


def parse(body: bytes) -> Inbound:
    asked, sent = read_body(body, _Body)
    toolbox = Toolbox()
    toolbox.declare(asked.tools, "tools")
    inputs = Inputs(toolbox)
    items = asked.input
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    instructions = [Text(asked.instructions)] if asked.instructions else []
    history = conversation([("system", instructions), *inputs.read(items)])
    tools, choice = _chosen(toolbox.tools, asked.tool_choice)

    form = (asked.text and asked.text.format) or {"type": "text"}
    if form.get("type") not in ("text", "json_object", "json_schema"):
        raise UsageError("`text.format.type` must be text, json_object or json_schema.")
    has_schema = form["type"] == "json_schema"
    request = Request(
        **history,
        tools=tuple(tools),
        tool_choice=choice,
        parallel_tools=asked.parallel_tool_calls,
        schema=read_at(form, JsonSchema, "text.format").as_schema() if has_schema else None,
        json_mode=form["type"] == "json_object",
        reasoning=read_effort(asked.reasoning.effort) if asked.reasoning else None,
        max_tokens=asked.max_output_tokens,
        temperature=asked.temperature,
        top_p=asked.top_p,
        metadata=asked.metadata,
        stream=asked.stream,
    )
    unknown = unread_fields(sent, (*_Body.__struct_fields__, *_IGNORED), _HARMLESS)
    for name, known in _NESTED.items():
        if rest := {k: v for k, v in sent.get(name, {}).items() if v and k not in known}:
            unknown[name] = rest
    return Inbound(
        model=asked.model,
        request=request,
        unknown=unknown,
        hosted_tools=toolbox.hosted,
        left_out=inputs.left_out,
        context=toolbox.origins,
    )


def _chosen(tools: list[Tool], choice: str | _Choice | None) -> tuple[list[Tool], str | None]:
    match choice:
        case str() | None:
            return tools, choice
        case _Choice("function" | "custom", str(name)):
            return tools, flat_name(name, choice.namespace)
        case _Choice("allowed_tools"):
            names = {flat_name(each.name or each.type, each.namespace) for each in choice.tools}
            return [tool for tool in tools if tool.name in names], choice.mode
    raise UsageError("`tool_choice` must name a function, a custom tool or `allowed_tools`.")
