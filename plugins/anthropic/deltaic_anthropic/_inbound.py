"""Reads a client's request."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct, field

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
    TOOL_MODES,
    Cache,
    Effort,
    Inbound,
    Json,
    Request,
    Schema,
    decode_request,
    echoed,
    read_at,
    unknown_fields,
)

T = TypeVar("T", bound=Struct)
Count = Annotated[int, Meta(gt=0)]
Content = str | list[Json]


class _CacheControl(Struct):
    ttl: Literal["5m", "1h"] | None = None


class _Cacheable(Struct, kw_only=True):
    type: str | None = None
    cache_control: _CacheControl | None = None

    @property
    def cache(self) -> Cache:
        return self.cache_control is not None and (self.cache_control.ttl or True)


class _Text(_Cacheable):
    text: str


class _Base64(Struct, tag="base64"):
    media_type: Annotated[str, Meta(min_length=1)]
    data: bytes


class _Url(Struct, tag="url"):
    url: str


class _PlainText(Struct, tag="text"):
    data: str


class _Nested(Struct, tag="content"):
    content: Content


class _Image(_Cacheable):
    source: _Base64 | _Url


class _Document(_Cacheable):
    source: _Base64 | _Url | _PlainText | _Nested
    title: str | None = None


class _SearchResult(_Cacheable):
    source: str
    title: str
    content: list[_Text]


class _Thinking(_Cacheable):
    thinking: str = ""
    signature: str | None = None
    data: str | None = None


class _ToolUse(_Cacheable):
    id: str
    name: str
    input: Json


class _ToolResult(_Cacheable):
    tool_use_id: str
    content: Content | None = None
    is_error: bool | None = None
    status: Literal["completed", "failed"] | None = None


class _ToolReference(_Cacheable):
    tool_name: str


class _Tool(_Cacheable):
    name: str
    input_schema: Json
    description: str | None = None
    strict: bool | None = None
    defer_loading: bool | None = None


class _ToolChoice(Struct):
    type: Literal["auto", "any", "none", "tool"]
    name: str | None = None
    disable_parallel_tool_use: bool | None = None


class _ThinkingConfig(Struct):
    type: Literal["enabled", "adaptive", "disabled", "between_tools"]
    budget_tokens: Count | None = None


class _Format(Struct):
    type: Literal["json_schema"]
    schema: Json


class _OutputConfig(Struct):
    effort: Effort | None = None
    format: _Format | None = None


class _Message(Struct):
    role: Literal["user", "assistant", "system"]
    content: Content


class _Body(Struct):
    model: Annotated[str, Meta(min_length=1)]
    messages: Annotated[list[_Message], Meta(min_length=1)]
    max_tokens: Count | None = None
    """Anthropic requires it, except to count tokens."""
    system: Content | None = None
    tools: list[Json] | None = None
    tool_choice: _ToolChoice | None = None
    thinking: Json | None = None
    output_config: _OutputConfig | None = None
    output_format: _Format | None = None
    """The older place of `output_config.format`, which LiteLLM still uses."""
    temperature: Annotated[float, Meta(ge=0)] | None = None
    top_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    top_k: int | None = None
    stop_sequences: tuple[str, ...] | None = None
    metadata: dict[str, str | None] | None = None
    stream: bool | None = None


def parse(body: bytes) -> Inbound:
    return _Parser(decode_request(body)).inbound()


class _Parser(Struct):
    sent: Json
    unknown: Json = field(default_factory=dict)
    hosted_tools: list[Json] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    found_tools: set[str] = field(default_factory=set)
    """Deferred tools that the client's own search has since loaded."""

    def inbound(self) -> Inbound:
        body = msgspec.convert(self.sent, _Body)
        self.unknown = unknown_fields(self.sent, _Body.__struct_fields__)
        system = self._parts(body.system, "system", ("text",))
        messages = [
            Message(message.role, self._parts(message.content, f"messages[{at}].content"))
            for at, message in enumerate(body.messages)
        ]
        tools = tuple(self._tools(body.tools or []))
        output = body.output_config or _OutputConfig()
        answer = output.format or body.output_format
        serial = body.tool_choice and body.tool_choice.disable_parallel_tool_use
        request = Request(
            messages=tuple(messages),
            system=tuple(part for part in system if isinstance(part, Text)),
            tools=tools,
            tool_choice=self._tool_choice(body.tool_choice, tools),
            parallel_tools=False if serial else None,
            schema=Schema(answer.schema) if answer else None,
            reasoning=self._reasoning(body.thinking, output.effort),
            max_tokens=body.max_tokens,
            temperature=body.temperature,
            top_p=body.top_p,
            top_k=body.top_k,
            stop=body.stop_sequences or (),
            metadata={k: v for k, v in (body.metadata or {}).items() if v} or None,
            stream=bool(body.stream),
        )
        return Inbound(
            model=body.model,
            request=request,
            unknown=self.unknown,
            hosted_tools=self.hosted_tools,
            left_out=self.left_out,
        )

    def _read(self, value: Json, model: type[T], place: str) -> T:
        """Check an object, and note its fields that have no place in a request."""
        self.left_out += [
            f"{place}.{name}"
            for name, item in value.items()
            if name not in model.__struct_fields__ and item and item != {"type": "direct"}
        ]
        return read_at(value, model, place)

    def _tools(self, tools: list[Json]) -> Iterator[Tool]:
        for at, sent in enumerate(tools):
            if sent.get("type") not in (None, "custom"):
                self.hosted_tools.append(sent)
                continue
            tool = self._read(sent, _Tool, f"tools[{at}]")
            yield Tool(
                tool.name,
                tool.description or "",
                tool.input_schema,
                defer=bool(tool.defer_loading) and tool.name not in self.found_tools,
                strict=bool(tool.strict),
                cache=tool.cache,
            )

    def _tool_choice(self, choice: _ToolChoice | None, tools: tuple[Tool, ...]) -> str | None:
        if choice is None:
            return None
        hosted = [tool.get("name", "") for tool in self.hosted_tools]
        if hosted and (not tools or choice.name in hosted):
            self.unknown["tool_choice"] = self.sent["tool_choice"]
            return None
        if choice.type != "tool":
            return "required" if choice.type == "any" else choice.type
        if not choice.name or choice.name in TOOL_MODES:
            raise UsageError("tool_choice.name must name a tool, and not auto, none or required.")
        return choice.name

    def _reasoning(self, sent: Json | None, effort: Effort | None) -> bool | Effort | int | None:
        thinking = self._read(sent, _ThinkingConfig, "thinking") if sent else None
        adaptive = thinking and thinking.type == "adaptive"
        # Without adaptive thinking, an effort is about the answer, which only Anthropic knows.
        placed = ("format", "effort") if adaptive else ("format",)
        output = self.sent.get("output_config") or {}
        if rest := unknown_fields(output, placed):
            self.unknown["output_config"] = rest
        if thinking is None:
            return None
        if adaptive:
            return effort or True
        return thinking.type == "enabled" and (thinking.budget_tokens or True)

    def _parts(
        self, content: Content | None, place: str, only: tuple[str, ...] = ()
    ) -> tuple[Any, ...]:
        if isinstance(content, str):
            return (Text(content),)
        parts: list[Part] = []
        for at, block in enumerate(content or ()):
            here, kind = f"{place}[{at}]", block.get("type")
            if not isinstance(kind, str):
                raise UsageError(f"{here}: A content block needs a `type`.")
            found = self._block(kind, block, here) if not only or kind in only else ()
            if not found:
                self.left_out.append(here)
            parts += found
        return tuple(parts)

    def _block(self, kind: str, block: Json, place: str) -> tuple[Part, ...]:
        match kind:
            case "text":
                text = self._read(block, _Text, place)
                return (Text(text.text, cache=text.cache),)
            case "image":
                image = self._read(block, _Image, place)
                return (Image(**msgspec.structs.asdict(image.source), cache=image.cache),)
            case "document":
                return self._document(self._read(block, _Document, place), place)
            case "search_result":
                found = self._read(block, _SearchResult, place)
                lines = [found.title, found.source, *(each.text for each in found.content)]
                return (Text("\n".join(lines), cache=found.cache),)
            case "thinking" | "redacted_thinking":
                thought = self._read(block, _Thinking, place)
                token = thought.signature or thought.data
                return (Reasoning(thought.thinking, state=echoed(token) if token else None),)
            case "tool_use":
                use = self._read(block, _ToolUse, place)
                return (Call(use.id, use.name, use.input, cache=use.cache),)
            case "tool_result":
                return (self._result(self._read(block, _ToolResult, place), place),)
            case "tool_reference":
                reference = self._read(block, _ToolReference, place)
                self.found_tools.add(reference.tool_name)
                return (Text(f"The tool {reference.tool_name} is loaded.", cache=reference.cache),)
        return ()

    def _document(self, document: _Document, place: str) -> tuple[Part, ...]:
        source, title = document.source, document.title
        if isinstance(source, _Base64 | _Url):
            fields = {"media_type": "application/pdf", **msgspec.structs.asdict(source)}
            return (Document(**fields, name=title, cache=document.cache),)
        # As text, it also suits a model that reads no PDFs.
        heading = (Text(title),) if title else ()
        if isinstance(source, _PlainText):
            return (*heading, Text(source.data, cache=document.cache))
        return heading + self._parts(source.content, f"{place}.source.content", ("text", "image"))

    def _result(self, result: _ToolResult, place: str) -> CallResult:
        content: Any = result.content
        if not isinstance(content, str):
            kinds = ("text", "image", "document", "search_result", "tool_reference")
            content = self._parts(content, f"{place}.content", kinds) or ""
        failed = bool(result.is_error) or result.status == "failed"
        return CallResult(result.tool_use_id, content, failed, cache=result.cache)
