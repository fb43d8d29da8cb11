"""Turns content blocks, whole or in pieces, into signals."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import msgspec
from msgspec import Struct, field

from deltaic import ClientAction, Extension, HostedTool, Limits
from deltaic.plugin import (
    CallDelta,
    Cite,
    Close,
    Info,
    Json,
    Opaque,
    Open,
    Signal,
    TextDelta,
    Turn,
    Whole,
    encode_json,
    join_input,
)

from ._request import native_tools


class Delta(Struct, gc=False):
    """More of a block, or news of the message."""

    type: str | None = None
    text: str | None = None
    thinking: str | None = None
    partial_json: str | None = None
    signature: str | None = None
    citation: Json | None = None
    content: Any = None
    encrypted_content: Any = None
    stop_reason: str | None = None
    stop_sequence: Any = None
    stop_details: Any = None
    container: Any = None


class _Head(Struct):
    """The fields of a block that become strings and lists in signals."""

    type: str
    id: str | None = None
    tool_use_id: str | None = None
    name: str | None = None
    text: str | None = None
    thinking: str | None = None
    citations: list[Json] | None = None


class _Block(Struct):
    kind: str
    """`text`, `thinking`, `call`, `client_action`, `hosted_tool` or `extension`."""
    fields: Json
    """The block as it was sent, brought up to date by its deltas."""
    citations: list[Json] = field(default_factory=list)
    fragments: list[str] = field(default_factory=list)
    streamed: bool = False
    """A call's arguments have come as deltas, so its opening `input` is only a placeholder."""


class Blocks:
    """The blocks of one reply. Several may be open: llama.cpp starts one before it stops the last.

    A call is left open after its block stops, since a later block can still void it.
    """

    def __init__(self, turn: Turn | None) -> None:
        self._open: dict[Hashable, _Block] = {}
        self._calls: set[Hashable] = set()
        self._depth = (turn.limits if turn else Limits()).json_depth
        self._keep_unsigned = bool(turn and turn.quirks.get("unsigned_thinking"))
        # Anthropic defines some tools that the caller carries out, such as `bash`.
        self._defined = native_tools(turn) if turn else []
        self.begun = False

    def whole(self, key: Hashable, fields: Json) -> Iterator[Signal]:
        yield from self.start(key, fields)
        if self._open[key].kind == "call" and fields.get("input") == {}:
            yield CallDelta(key, "{}")
        yield from self.stop(key)

    def start(self, key: Hashable, fields: Json) -> Iterator[Signal]:
        if key in self._open:
            yield from self.stop(key)
        if key in self._calls:
            self._calls.remove(key)
            yield Close(key)
        self.begun = True
        kind = self._kind(fields)
        block = self._open[key] = _Block(kind, fields)
        if kind == "extension":
            return
        head = msgspec.convert(fields, _Head)
        if kind == "text":
            if head.text:
                yield TextDelta(key, head.text)
            block.citations += head.citations or ()
        elif kind == "thinking":
            yield Open(key, "reasoning")
            yield TextDelta(key, head.thinking or "", "reasoning")
        elif kind == "call":
            self._calls.add(key)
            yield CallDelta(key, id=head.id, name=head.name)
            if state := call_state(fields):
                yield Opaque(key, state)
        elif kind == "client_action":
            yield Open(key, "client_action", head.name)
        else:
            yield Open(key, "hosted_tool", head.name or head.type)

    def add(self, key: Hashable, delta: Delta) -> Iterable[Signal]:
        block = self._open.get(key)
        match delta.type:
            case "thinking_delta":
                return (TextDelta(key, delta.thinking or "", "reasoning"),)
            case "input_json_delta" if delta.partial_json:
                if block and block.kind != "call":
                    block.fragments.append(delta.partial_json)
                    return ()
                if block:
                    block.streamed = True
                return (CallDelta(key, delta.partial_json),)
            case "signature_delta" if delta.signature:
                if not block:
                    return (Opaque(key, {"signature": delta.signature}),)
                block.fields["signature"] = delta.signature
            case "citations_delta" if delta.citation:
                if not block:
                    return (_cite(key, delta.citation),)
                block.citations.append(delta.citation)
            case "compaction_delta" if block:
                block.fields["content"] = delta.content
                if delta.encrypted_content:
                    block.fields["encrypted_content"] = delta.encrypted_content
        return ()

    def stop(self, key: Hashable, *, incomplete: bool = False) -> Iterator[Signal]:
        if (block := self._open.pop(key, None)) is None:
            return
        fields = block.fields
        if incomplete:
            yield Close(key, void="the provider marked it as incomplete")
        elif block.kind == "call":
            if not block.streamed and fields.get("input") not in (None, {}):
                yield CallDelta(key, encode_json(fields["input"]).decode())
        elif block.kind in ("text", "thinking"):
            for citation in block.citations:
                yield _cite(key, citation)
            if (state := self._state(block)) is not None:
                yield Opaque(key, state)
            yield Close(key)
        elif block.kind == "extension":
            yield from self._extension(fields)
        else:
            yield self._tool(key, block)

    def stop_all(self) -> Iterator[Signal]:
        for key in list(self._open):
            yield from self.stop(key)

    def _kind(self, fields: Json) -> str:
        match fields.get("type"):
            case "text":
                return "text"
            case "thinking" | "redacted_thinking":
                return "thinking"
            case "tool_use":
                defined = any(_is_call_to(tool, fields) for tool in self._defined)
                return "client_action" if defined else "call"
            case str(name):
                hosted = name.endswith(("_tool_use", "_tool_result"))
                return "hosted_tool" if hosted else "extension"
        raise msgspec.ValidationError("Expected a content block with a type")

    def _state(self, block: _Block) -> Json | None:
        if block.kind == "text":
            return {"citations": block.citations} if block.citations else None
        field_name = "data" if block.fields["type"] == "redacted_thinking" else "signature"
        if block.fields.get(field_name):
            return {field_name: block.fields[field_name]}
        return {} if self._keep_unsigned else None

    def _tool(self, key: Hashable, block: _Block) -> Signal:
        fields = block.fields
        if block.fragments:
            try:
                fields["input"] = join_input(block.fragments, self._depth)
            except ValueError as error:
                return Close(key, void=str(error))
        id_, name = fields.get("id") or fields.get("tool_use_id"), fields.get("name")
        if block.kind == "client_action":
            action = ClientAction(id_ or "", name or "", fields.get("input") or {})
            return Whole(action, key, call_state(fields))
        tool = HostedTool(name or fields["type"], id_, fields.get("input"), fields.get("content"))
        return Whole(tool, key, fields)

    def _extension(self, fields: Json) -> Iterator[Signal]:
        match fields:
            case {"type": "fallback", "to": {"model": str(model)}}:
                yield Info(model=model)
                while self._calls:
                    yield Close(self._calls.pop(), void="the model that made it then declined")
        yield Whole(Extension(fields["type"], fields), state=fields)


def _is_call_to(tool: Json, call: Json) -> bool:
    in_toolset = call.get("toolset_name") and "_toolset_" in str(tool.get("type"))
    return bool(in_toolset) or ("name" in tool and tool["name"] == call.get("name", ""))


def _cite(key: Hashable, raw: Json) -> Cite:
    title = raw.get("title") or raw.get("document_title")
    source = raw.get("url") or raw.get("source") or raw.get("file_id") or title
    return Cite(raw, source, title, raw.get("document_index"), raw.get("cited_text"), key)


def call_state(fields: Json) -> Json:
    """What must go back with a call. A direct caller is the default, so most calls need nothing."""
    return {
        name: fields[name]
        for name in ("caller", "toolset_name")
        if fields.get(name) not in (None, {"type": "direct"})
    }
