"""Reads a client's Chat Completions request."""

from typing import Literal

from msgspec import Struct

from deltaic import Message, Tool, UsageError
from deltaic.plugin import (
    CacheControl,
    Effort,
    Extra,
    Inbound,
    Json,
    ProviderTool,
    Request,
    cache_of,
    read_at,
    web_search_of,
)

from .._search import read_search
from .._serving import (
    CHAT,
    Count,
    Function,
    JsonSchema,
    Name,
    WireEffort,
    conversation,
    read_body,
    read_effort,
    read_metadata,
    unread_fields,
)

_HARMLESS = {
    "store": False,
    "n": 1,
    "logit_bias": {},
    "modalities": ["text"],
    "service_tier": "auto",
    "usage": {"include": True},
}
_HOSTS_FIELDS = frozenset({"reasoning_details", "extra_content", "thinking_blocks", "prefix"})
"""Fields of a message that only some hosts of this protocol have."""
_AS_WRITTEN = ("thinking", "reasoning", "web_search_options")


class _Tool(Struct, gc=False):
    function: Function
    cache_control: CacheControl | None = None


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


class _Reasoning(Struct):
    """`thinking`, as LiteLLM and DeepSeek take it, or OpenRouter's `reasoning`."""

    type: str | None = None
    enabled: bool | None = None
    effort: WireEffort | None = None
    budget_tokens: Count | None = None
    max_tokens: Count | None = None


class _Body(Struct):
    model: Name
    messages: list[Json]
    stream: bool = False
    stream_options: _StreamOptions | None = None
    tools: list[Json] = []
    tool_choice: Literal["auto", "none", "required", "any"] | _Choice | None = None
    parallel_tool_calls: bool | None = None
    response_format: _Format | None = None
    reasoning_effort: WireEffort | Literal["default"] | None = None
    thinking: _Reasoning | None = None
    reasoning: _Reasoning | None = None
    web_search_options: Json | None = None
    logprobs: bool = False
    top_logprobs: int = 0
    max_completion_tokens: Count | None = None
    max_tokens: Count | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    seed: int | None = None
    stop: str | list[str] = []
    metadata: Json | None = None


def parse(body: bytes) -> Inbound:
    asked, sent = read_body(body, _Body)
    if "functions" in sent:
        raise UsageError("`functions` is deprecated and is not served. Use `tools`.")
    tools, provided = _tools(asked.tools)
    tools, choice = _chosen(tools, asked.tool_choice)
    form = asked.response_format or _Format()
    schema, search = None, web_search_of(provided)
    if form.type == "json_schema":
        schema = read_at(form.json_schema, JsonSchema, "response_format.json_schema").as_schema()
    if asked.web_search_options is not None:
        search = read_search(asked.web_search_options, "web_search_options")
    metadata, left_out = read_metadata(asked.metadata)
    request = Request(
        **conversation(_messages(asked.messages)),
        tools=tuple(tools),
        provider_tools=tuple(provided),
        web_search=search,
        tool_choice=choice,
        parallel_tools=asked.parallel_tool_calls,
        schema=schema,
        json_mode=form.type == "json_object",
        reasoning=_reasoning(asked),
        logprobs=asked.top_logprobs if asked.logprobs else None,
        max_tokens=asked.max_completion_tokens or asked.max_tokens,
        temperature=asked.temperature,
        top_p=asked.top_p,
        top_k=asked.top_k,
        # Many clients always send these as zero, which asks nothing of a model that lacks them.
        presence_penalty=asked.presence_penalty or None,
        frequency_penalty=asked.frequency_penalty or None,
        seed=asked.seed,
        stop=(asked.stop,) if isinstance(asked.stop, str) else tuple(asked.stop),
        metadata=metadata,
        origin=Extra(CHAT, {name: sent[name] for name in _AS_WRITTEN if name in sent}),
        stream=asked.stream,
    )
    return Inbound(
        model=asked.model,
        request=request,
        unknown=unread_fields(sent, _Body.__struct_fields__, _HARMLESS),
        left_out=left_out,
        context=bool(asked.stream_options and asked.stream_options.include_usage),
    )


def read_message(item: Json) -> list[Message] | None:
    """Read a whole completion, or a message with a host's own fields, for the library."""
    match item:
        case {"choices": [{"message": dict(message)}, *_]}:
            return [Message.from_dict(message, protocol=CHAT)]
    return None if _HOSTS_FIELDS.isdisjoint(item) else [Message.from_dict(item, protocol=CHAT)]


def _messages(sent: list[Json]) -> list[Message]:
    messages = []
    for position, each in enumerate(sent):
        try:
            message = Message.from_dict(each, protocol=CHAT)
            if message.role == "tool" and not each.get("tool_call_id"):
                raise UsageError("tool_call_id is missing.")
            if message.extra and "audio" in message.extra.fields:
                raise UsageError("`audio` names a stored answer, and none is stored here.")
        except UsageError as error:
            joint = "." if str(error).startswith(("content[", "tool_call_id")) else ": "
            raise UsageError(f"messages[{position}]{joint}{error}") from None
        messages.append(message)
    return messages


def _reasoning(asked: _Body) -> bool | Effort | int | None:
    other = asked.thinking or asked.reasoning
    level = None if asked.reasoning_effort == "default" else asked.reasoning_effort
    if other is None:
        return read_effort(level)
    if other.type == "disabled" or other.enabled is False:
        return False
    if effort := level or other.effort:
        return read_effort(effort)
    return (
        other.budget_tokens or other.max_tokens or (True if other.type or other.enabled else None)
    )


def _tools(sent: list[Json]) -> tuple[list[Tool], list[ProviderTool]]:
    tools, provided = [], []
    for position, each in enumerate(sent):
        kind, place = each.get("type"), f"tools[{position}]"
        if kind == "function" or (kind is None and "function" in each):
            tool = read_at(each, _Tool, place)
            tools.append(tool.function.as_tool(cache=cache_of(tool.cache_control)))
        elif isinstance(kind, str) and kind != "custom":
            search = read_search(each, place) if kind.startswith("web_search") else None
            provided.append(ProviderTool(CHAT, each, position, search))
        else:
            raise UsageError(f"`{place}.type` must be `function`. Use /responses for custom tools.")
    return tools, provided


def _chosen(tools: list[Tool], choice: str | _Choice | None) -> tuple[list[Tool], str | None]:
    match choice:
        case str() | None:
            return tools, "required" if choice == "any" else choice
        case _Choice(function=Function(name=name)):
            return tools, name
        case _Choice(allowed_tools=_Allowed(mode, allowed)):
            names = {each.function.name for each in allowed}
            return [tool for tool in tools if tool.name in names], mode
    raise UsageError("`tool_choice` needs a `function` or `allowed_tools`.")
