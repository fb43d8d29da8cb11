"""The native API: the event contract itself, and what the registry knows."""

import re
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from deltaic import (
    Attempt,
    ContentDelta,
    Error,
    Event,
    Finish,
    Media,
    Message,
    Metadata,
    Part,
    PartEnd,
    Plan,
    Profile,
    Refusal,
    Response,
    Start,
    Text,
    Tool,
    ToolDelta,
)
from deltaic.plugin import (
    Cache,
    Effort,
    Request,
    Sampling,
    Schema,
    decode_request,
    encode_json,
    read_messages,
    to_builtins,
)

from ..context import RequestContext
from ..rejections import Rejection
from ..services.inference import Gateway, GatewayRequest
from ..settings import Count, OnMissing
from ..streaming.relay import Writer
from .endpoint import EVENT_STREAM, Endpoint

_EVENT_ID = re.compile(r"(?:(req_[0-9a-f]+):)?([0-9]{1,12})")


class ToolDefinition(Struct, forbid_unknown_fields=True):
    """A function that the model may call. `parameters` is the JSON Schema of its arguments."""

    name: str = ""
    description: str = ""
    parameters: dict[str, Any] = field(default_factory=lambda: {"type": "object", "properties": {}})
    strict: bool = False
    defer: bool = False
    cache: Cache = False
    # As in the library, OpenAI's form and Anthropic's serve too.
    type: Literal["function"] = "function"
    function: "ToolDefinition | None" = None
    input_schema: dict[str, Any] | None = None

    def tool(self) -> Tool:
        if self.function:
            return self.function.tool()
        schema = self.parameters if self.input_schema is None else self.input_schema
        return Tool(
            self.name,
            self.description,
            schema,
            strict=self.strict,
            defer=self.defer,
            cache=self.cache,
        )


class _Options(Sampling, frozen=True, kw_only=True):
    """What goes to the library as it is."""

    tool_choice: str | None = None
    parallel_tools: bool | None = None
    strict: bool | None = None
    json_mode: bool | None = None
    stop: str | list[str] | None = None
    metadata: dict[str, str] | None = None
    protocol: str | None = None
    require: list[str] | None = None
    on_missing: OnMissing | None = None


class StreamRequest(_Options, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The library's arguments. `model` is a route or provider/model."""

    model: str
    messages: str | list[dict[str, Any]]
    system: str | None = None
    tools: list[ToolDefinition] | None = None
    schema: dict[str, Any] | None = None
    reasoning: bool | Literal[Effort, "none"] | Count | None = None
    max_tokens: Count | None = None
    provider_options: dict[str, dict[str, Any]] | None = None
    user: Annotated[str | None, Meta(description="The end user to report spend under.")] = None
    tags: Annotated[list[str] | None, Meta(description="Tags to report spend under.")] = None
    stream: bool = True
    resume: Annotated[bool, Meta(description="Keep the stream going after a disconnect.")] = False

    def asked(self) -> GatewayRequest:
        if not self.stream:
            raise Rejection(400, "`stream`: this endpoint always streams. Read its last event.")
        request = Request(
            messages=tuple(read_messages(self.messages)),
            system=(Text(self.system),) if self.system else (),
            tools=tuple(tool.tool() for tool in self.tools or ()),
            schema=None if self.schema is None else Schema(self.schema),
            reasoning=False if self.reasoning == "none" else self.reasoning,
            max_tokens=self.max_tokens,
        )
        options = {name: getattr(self, name) for name in _Options.__struct_fields__}
        return GatewayRequest(
            model=self.model,
            request=request,
            options={name: value for name, value in options.items() if value is not None},
            fields=self.provider_options or {},
        )


class EventWriter(Writer):
    """Events as SSE, with their state signed and nothing that tells where the upstream is."""

    def __init__(self, gateway: Gateway, context: RequestContext, requested_model: str) -> None:
        self._context, self._requested, self._scrubber = context, requested_model, gateway.scrubber
        self._state_signer, self._ids = (
            gateway.state_signer(context),
            gateway.encrypted_ids(context),
        )

    def write(self, events: Sequence[Event]) -> bytes:
        return b"".join([self._frame(event) for event in events])

    def keepalive(self) -> bytes:
        return b": keep-alive\n\n"

    def _frame(self, event: Event) -> bytes:
        data = event if isinstance(event, (ContentDelta, ToolDelta)) else self._public(event)
        return b"id: %b:%d\nevent: %b\ndata: %b\n\n" % (
            event.request_id.encode(),
            event.sequence_index,
            event.event_type.encode(),
            encode_json(data),
        )

    def _public(self, event: Event) -> object:
        match event:
            case Start():
                return self._scrubber.data(
                    replace(event, requested_model=self._requested).to_dict()
                )
            case Metadata():
                return replace(event, drift=())
            case PartEnd():
                return replace(event, part=self._part(event.part))
            case Finish() | Error():
                data = replace(event, response=self._response(event.response)).to_dict()
                for name in ("run", "extensions"):
                    data["response"][name] = self._scrubber.data(data["response"][name])
                return data
        return event

    def _part(self, part: Part) -> Part:
        signed = self._state_signer.signed(part)
        return replace(signed, url=self._served(part)) if isinstance(part, Media) else signed

    def _served(self, part: Media) -> str | None:
        return self._ids.served(part, self._context.report["target"])

    def _response(self, response: Response) -> Response:
        once = {id(part): self._part(part) for part in response.parts}

        def public(parts: Sequence[Part]) -> tuple[Any, ...]:
            return tuple(once[id(part)] for part in parts)

        message = Message("assistant", public(response.message.content))
        attempts = tuple(map(self._attempt, response.run.attempts))
        return replace(
            response,
            parts=public(response.parts),
            tool_calls=public(response.tool_calls),
            invalid_calls=public(response.invalid_calls),
            message=message,
            messages=(message,),
            requested_model=self._requested,
            run=replace(response.run, requested_model=self._requested, attempts=attempts, drift=()),
        )

    def _attempt(self, attempt: Attempt) -> Attempt:
        return replace(attempt, error=attempt.error and self._scrubber.failure(attempt.error))


async def stream(gateway: Gateway, context: RequestContext) -> None:
    if context.header("last-event-id"):  # SSE clients that reconnect repeat their request.
        await resume(gateway, context)
        return
    asked, resumable = await gateway.read(context, partial(_parse, context), checks_depth=True)
    writer = EventWriter(gateway, context, asked.model)
    limits = gateway.settings, gateway.client.settings.limits.idle_seconds
    async with gateway.worker.backlogs.keeping(context, *limits) if resumable else nullcontext():
        await gateway.answer(context, asked, writer)


def _parse(context: RequestContext, data: bytes) -> tuple[GatewayRequest, bool]:
    """Return the request, and whether it may be resumed. The rest of the body is let go of."""
    body = msgspec.convert(decode_request(data), StreamRequest)
    context.label(body.user, body.tags)
    return body.asked(), body.resume


async def resume(gateway: Gateway, context: RequestContext) -> None:
    request_id, index = context.scope.get("path_params", {}).get("request_id"), 0
    if last := context.header("last-event-id"):
        found = _EVENT_ID.fullmatch(last)
        if not found or len({found[1], request_id} - {None}) != 1:
            raise Rejection(400, "Last-Event-ID must be the `id` of one of this stream's events.")
        request_id, index = found[1] or request_id, int(found[2]) + 1
    context.operation = ""  # The request that began the stream is the one in the history.
    await gateway.worker.backlogs.resume(context, request_id, index)


async def plan(gateway: Gateway, context: RequestContext) -> None:
    """The plan of the first target that can serve the request."""
    asked, _ = await gateway.read(context, partial(_parse, context), checks_depth=True)
    found = await context.compute(_first_plan, gateway, context, asked)
    await context.reply_json(gateway.scrubber.data(found.to_dict()))


def _first_plan(gateway: Gateway, context: RequestContext, asked: GatewayRequest) -> Plan:
    prepared, refusals = gateway.prepare(context, asked), []
    for target in prepared.targets:
        try:
            return gateway.client.plan(target.name, prepared.request, **prepared.options)
        except Refusal as refusal:
            refusals.append(refusal)
    raise Refusal.merge(refusals)


async def capabilities(gateway: Gateway, context: RequestContext) -> None:
    model = context.query(CapabilitiesQuery).model
    targets = gateway.route(context, model).targets
    # A quirk can hold whatever the operator put in the provider's table.
    profiles = [replace(gateway.client.capabilities(each.name), quirks={}) for each in targets]
    await context.reply_json(
        {"model": model, "targets": gateway.scrubber.data(to_builtins(profiles))}
    )


class CapabilitiesQuery(Struct):
    model: str


class Capabilities(Struct):
    """What each of a route's targets can do."""

    model: str
    targets: list[Profile]


_EVENTS: dict[str, Any] = {
    "reply": Event,
    "reply_type": EVENT_STREAM,
    "headers": ("Last-Event-ID",),
}

ENDPOINTS = [
    Endpoint(
        "POST",
        "/v1/stream",
        stream,
        "Stream an answer",
        admits=True,
        request=StreamRequest,
        **_EVENTS,
    ),
    Endpoint("GET", "/v1/stream/{request_id}", resume, "Resume a stream", **_EVENTS),
    Endpoint("POST", "/v1/plan", plan, "Plan a request", request=StreamRequest, reply=Plan),
    Endpoint(
        "GET",
        "/v1/capabilities",
        capabilities,
        "Say what a route's targets can do",
        query=CapabilitiesQuery,
        reply=Capabilities,
    ),
]
