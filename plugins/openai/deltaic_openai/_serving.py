"""What the two server halves have in common."""

import base64
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from deltaic import (
    Audio,
    Call,
    Document,
    Failure,
    FinishReason,
    InvalidCall,
    Limits,
    Message,
    Part,
    Text,
    Tool,
    UsageError,
)
from deltaic.plugin import (
    ANY_JSON,
    Block,
    Effort,
    Json,
    Schema,
    Server,
    decode_json,
    decode_request,
    encode_json,
    nests_deeper,
    present,
    unknown_fields,
)

T = TypeVar("T")

Count = Annotated[int, Meta(gt=0)]
Name = Annotated[str, Meta(min_length=1)]
WireEffort = Effort | Literal["none"]

_DEPTH = Limits().json_depth
_ERRORS = {
    "invalid_request": ("invalid_request_error", "invalid_request"),
    "context_length": ("invalid_request_error", "context_length_exceeded"),
    "content_filter": ("invalid_request_error", "content_policy_violation"),
    "authentication": ("authentication_error", "invalid_api_key"),
    "permission": ("permission_error", "permission_denied"),
    "billing": ("insufficient_quota", "insufficient_quota"),
    "not_found": ("invalid_request_error", "model_not_found"),
    "rate_limit": ("rate_limit_error", "rate_limit_exceeded"),
    "overloaded": ("server_error", "server_is_overloaded"),
    "timeout": ("server_error", "timeout"),
}
"""The `type` and `code` by which clients know each kind of failure."""


class OpenAIServer(Server):
    base_path = "/v1"
    reasons = frozenset({"stop", "length", "tool_calls", "content_filter", "refusal"})

    def error(self, status: int, failure: Failure) -> bytes:
        return encode_json({"error": error_object(failure)})


def error_object(failure: Failure) -> Json:
    kind, code = _ERRORS.get(failure.type, ("server_error", "server_error"))
    return {"message": failure.message, "type": kind, "param": None, "code": code}


def wire_reason(blocks: Sequence[Block], reason: FinishReason) -> FinishReason:
    """Clients know a refusal by its text. One that has none must not look like a whole answer."""
    if reason != "refusal":
        return reason
    return "stop" if any(block.kind == "refusal" for block in blocks) else "content_filter"


class Function(Struct, kw_only=True):
    name: Name
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None

    def as_tool(self) -> Tool:
        parameters = self.parameters or {"type": "object", "properties": {}}
        return Tool(self.name, self.description or "", parameters, strict=bool(self.strict))


class JsonSchema(Struct, kw_only=True):
    schema: Json
    name: str = "answer"
    description: str | None = None
    strict: bool | None = None

    def as_schema(self) -> Schema:
        described = {"description": self.description} if self.description else {}
        return Schema(described | self.schema, self.name, bool(self.strict))


class InputAudio(Struct):
    data: bytes
    format: str

    def as_part(self) -> Audio:
        subtype = "mpeg" if self.format == "mp3" else self.format
        return Audio(data=self.data, media_type=f"audio/{subtype}")


class File(Struct, kw_only=True):
    file_data: str | None = None
    file_url: str | None = None
    filename: str | None = None

    def as_part(self, place: str) -> Document:
        source = self.file_url or self.file_data
        if not source:
            raise UsageError(f"`{place}` needs `file_data`. No uploaded files are kept here.")
        if self.file_url or source.startswith(("data:", "http:", "https:")):
            document = Document.from_url(source)
        else:
            try:
                document = Document(data=base64.b64decode(source), media_type="application/pdf")
            except ValueError:
                raise UsageError(f"The `file_data` of `{place}` is not base64.") from None
        return msgspec.structs.replace(document, name=self.filename)


def read_body(body: bytes, shape: type[T]) -> tuple[T, Json]:
    """A request as its shape, and the fields that it sets. To both protocols, null is unset."""
    sent = present(**decode_request(body))
    return msgspec.convert(sent, shape), sent


def unread_fields(sent: Json, known: Collection[str], harmless: Mapping[str, Any]) -> Json:
    """The fields that are neither known nor set to a value that changes nothing."""
    return {
        name: value
        for name, value in unknown_fields(sent, known).items()
        if name not in harmless or harmless[name] != value
    }


def read_call(id_: str, name: str, text: str) -> Call | InvalidCall:
    """An earlier call. Clients send broken arguments back too, beside the error that they got."""
    data = text.encode(errors="replace").strip() or b"{}"
    try:
        arguments = None if nests_deeper(data, _DEPTH) else decode_json(data, ANY_JSON)
    except msgspec.DecodeError:
        arguments = None
    if isinstance(arguments, dict):
        return Call(id_, name, arguments)
    return InvalidCall(id_, name, text, "its arguments are not a JSON object")


def read_effort(effort: WireEffort | None) -> Effort | bool | None:
    return False if effort == "none" else effort


def conversation(turns: Iterable[tuple[str, Sequence[Part]]]) -> Json:
    """The `system` and `messages` of a request. A run of calls, or of results, is one message."""
    system: list[Part] = []
    runs: list[tuple[Any, list[Part]]] = []
    for role, parts in turns:
        role = "system" if role == "developer" else role
        if role == "system" and not runs and all(isinstance(part, Text) for part in parts):
            system += parts
        elif runs and runs[-1][0] == role and role in ("assistant", "tool"):
            runs[-1][1].extend(parts)
        else:
            runs.append((role, [*parts]))
    messages = tuple(Message(role, tuple(parts)) for role, parts in runs)
    return {"system": tuple(system), "messages": messages}
