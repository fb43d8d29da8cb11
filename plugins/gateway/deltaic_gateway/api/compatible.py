"""Other vendors' chat APIs, for any upstream."""

from collections.abc import Awaitable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from deltaic.plugin import Inbound, Server, decode_request, encode_json
from deltaic_translation import NO_THREADS, ReplyWriter, translate

from ..context import RequestContext
from ..rejections import Rejection
from ..services.inference import Gateway, GatewayRequest
from ..streaming.relay import Writer
from .conventions import (
    ANTHROPIC,
    BEDROCK,
    GEMINI,
    OPENAI,
    Conventions,
    named_model,
    path_for_parser,
)
from .endpoint import EVENT_STREAM, JSON, Endpoint


class CompatWriter(ReplyWriter, Writer):
    """Writes a stream's events in a vendor's format."""


W = TypeVar("W", bound=CompatWriter)


class CompatibleAPI:
    """Answers one vendor's chat requests from any upstream.

    Args:
        api: The vendor's conventions.
        server: What reads requests and writes answers, if it is not the protocol's own server.
    """

    def __init__(self, api: Conventions, server: Server | None = None) -> None:
        self.api, self.protocol, self._own_server = api, api.protocol, server

    @property
    def server(self) -> Server:
        return self._own_server or self.api.server

    def endpoint(self, path: str, name: str, summary: str, reply_type: str = JSON) -> Endpoint:
        def answer(gateway: Gateway, context: RequestContext) -> Awaitable[None]:
            return self.answer(gateway, context, path_for_parser(path, context))

        return Endpoint(
            "POST", path, answer, summary, self.api, admits=True, name=name, reply_type=reply_type
        )

    async def answer(self, gateway: Gateway, context: RequestContext, path: str) -> None:
        inbound = await gateway.read(context, partial(self.parse, context, path), checks_depth=True)
        await self.serve(gateway, context, inbound)

    def parse(self, context: RequestContext, path: str, body: bytes) -> Inbound:
        if deployment := named_model(context, ""):
            body = encode_json(decode_request(body) | {"model": deployment})
        inbound = self.server.parse(path, body)
        _label(context, inbound, body)
        return inbound

    async def serve(self, gateway: Gateway, context: RequestContext, inbound: Inbound) -> None:
        reply_id = context.id.removeprefix("req_")
        writer = self.writer(gateway, context, inbound, CompatWriter, reply_id)
        await gateway.answer(context, self.request(gateway, context, inbound), writer)

    def writer(
        self,
        gateway: Gateway,
        context: RequestContext,
        inbound: Inbound,
        kind: type[W],
        reply_id: str,
    ) -> W:
        checks = bool(gateway.route(context, inbound.model).settings.check_arguments)
        signer = gateway.state_signer(context)
        return kind(
            self.protocol, inbound, reply_id, signer, check_calls=checks, server=self.server
        )

    def request(
        self, gateway: Gateway, context: RequestContext, inbound: Inbound
    ) -> GatewayRequest:
        route = gateway.route(context, inbound.model) if inbound.unknown.get("thread") else None
        if route and "thread" not in route.settings.allow:
            raise Rejection(400, NO_THREADS)
        request, fields = translate(self.protocol, inbound)
        order = GatewayRequest(
            model=inbound.model, request=request, fields=fields, left_out=inbound.left_out
        )
        listed = gateway.settings.headers
        if headers := {name: value for name in listed if (value := context.header(name.lower()))}:
            order.options = {"provider_headers": {self.protocol: headers}}
        return order


class _Metadata(Struct):
    tags: Any = None


class _Tagged(Struct):
    metadata: _Metadata | None = None


def _label(context: RequestContext, inbound: Inbound, body: bytes) -> None:
    """Note the end user and the tags, wherever each vendor's clients and LiteLLM's put them."""
    fields, metadata = inbound.unknown, inbound.request.metadata or {}
    if fields or metadata:
        user = fields.get("user") or fields.get("safety_identifier") or metadata.get("user_id")
        context.label(user, fields.get("tags"))
        context.label(tags=metadata.get("tags"))
    if "metadata.tags" in inbound.left_out:  # No provider takes a list, so no parser keeps it.
        with suppress(ValueError):
            tagged = msgspec.json.decode(body, type=_Tagged).metadata
            context.label(tags=tagged and tagged.tags)


class _GeminiStream(CompatibleAPI):
    async def answer(self, gateway: Gateway, context: RequestContext, path: str) -> None:
        if b"alt=sse" not in context.scope["query_string"].split(b"&"):
            raise Rejection(400, "Streams are sent as server-sent events, so add ?alt=sse.")
        await super().answer(gateway, context, path)


_MESSAGES, _CONVERSE = CompatibleAPI(ANTHROPIC), CompatibleAPI(BEDROCK)
_GEMINI_MODEL, _BEDROCK_MODEL = "/v1beta/models/{model:path}", "/model/{model:path}"

ENDPOINTS = [
    CompatibleAPI(OPENAI).endpoint("/v1/chat/completions", "chat", "Create a chat completion"),
    _MESSAGES.endpoint("/v1/messages", "messages", "Create a message"),
    CompatibleAPI(GEMINI).endpoint(
        f"{_GEMINI_MODEL}:generateContent", "gemini", "Generate content"
    ),
    _GeminiStream(GEMINI).endpoint(
        f"{_GEMINI_MODEL}:streamGenerateContent", "gemini", "Stream content", EVENT_STREAM
    ),
    _CONVERSE.endpoint(f"{_BEDROCK_MODEL}/converse", "converse", "Converse"),
    _CONVERSE.endpoint(
        f"{_BEDROCK_MODEL}/converse-stream",
        "converse",
        "Converse, as a stream",
        "application/vnd.amazon.eventstream",
    ),
]
