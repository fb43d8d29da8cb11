"""What the two server halves have in common."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from deltaic import Failure, FinishReason, Message, Part, Text, Tool
from deltaic.plugin import (
    Block,
    Effort,
    Json,
    Schema,
    Server,
    decode_request,
    encode_json,
    present,
    unknown_fields,
)

CHAT, RESPONSES = "openai-chat", "openai-responses"

T = TypeVar("T")

Count = Annotated[int, Meta(gt=0)]
Name = Annotated[str, Meta(min_length=1)]
WireEffort = Effort | Literal["none"]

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
    writes = frozenset({"citations", "logprobs"})

    def error(self, status: int, failure: Failure) -> bytes:
        return encode_json({"error": error_object(failure)})


def error_object(failure: Failure) -> Json:
    kind, code = _ERRORS.get(failure.type, ("server_error", "server_error"))
    if failure.code == "previous_response_not_found":  # Clients then send their whole history.
        code = failure.code
    return {"message": failure.message, "type": kind, "param": None, "code": code}


def wire_reason(blocks: Sequence[Block], reason: FinishReason) -> FinishReason:
    """Return the finish reason to send.

    Clients recognise a refusal by its text, so one with no text must not look like a whole answer.
    """
    if reason != "refusal":
        return reason
    return "stop" if any(block.kind == "refusal" for block in blocks) else "content_filter"


class Function(Struct, kw_only=True):
    name: Name
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None

    def as_tool(self, **fields: Any) -> Tool:
        parameters = self.parameters or {"type": "object", "properties": {}}
        return Tool(
            self.name, self.description or "", parameters, strict=bool(self.strict), **fields
        )


class JsonSchema(Struct, kw_only=True):
    schema: Json
    name: str = "answer"
    description: str | None = None
    strict: bool | None = None

    def as_schema(self) -> Schema:
        described = {"description": self.description} if self.description else {}
        return Schema(described | self.schema, self.name, bool(self.strict))


def read_body(body: bytes, shape: type[T]) -> tuple[T, Json]:
    """A request as its shape, and the fields that it sets. To both protocols, null is unset."""
    sent = decode_request(body)
    if None in sent.values():
        sent = present(**sent)
    return msgspec.convert(sent, shape), sent


def unread_fields(sent: Json, known: Collection[str], harmless: Mapping[str, Any]) -> Json:
    """The fields that are neither known nor set to a value that changes nothing."""
    return {
        name: value
        for name, value in unknown_fields(sent, known).items()
        if name not in harmless or harmless[name] != value
    }


def read_metadata(sent: Json | None) -> tuple[dict[str, str] | None, list[str]]:
    """Return the metadata that is text, and the names of the rest, such as LiteLLM's `tags`."""
    if not sent:
        return None, []
    metadata = {name: value for name, value in sent.items() if isinstance(value, str)}
    return metadata or None, [f"metadata.{name}" for name in sent if name not in metadata]


def read_effort(effort: WireEffort | None) -> Effort | bool | None:
    return False if effort == "none" else effort


def conversation(said: Iterable[Message]) -> Json:
    """The `system` and `messages` of a request. A run of calls, or of results, is one message."""
    system: list[Part] = []
    messages: list[Message] = []
    runs: dict[int, list[Part]] = {}
    last = None
    for message in said:
        role = message.role
        if role == last and role in ("assistant", "tool") and not (message.name or message.extra):
            at = len(messages) - 1
            (runs.get(at) or runs.setdefault(at, [*messages[at].content])).extend(message.content)
        elif role == "system" and not messages and _is_plain_text(message):
            system += message.content
        else:
            messages.append(message)
            last = role
    for at, parts in runs.items():
        messages[at] = msgspec.structs.replace(messages[at], content=tuple(parts))
    return {"system": tuple(system), "messages": tuple(messages)}


def _is_plain_text(message: Message) -> bool:
    return not message.name and all(isinstance(part, Text) for part in message.content)
