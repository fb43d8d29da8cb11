"""The front doors: other protocols' endpoints, for any upstream."""

from contextlib import suppress

from msgspec import Struct

from deltaic import Refusal, StreamError
from deltaic.plugin import HttpRequest, Inbound, Server, load_protocol

from ..gateway import Gateway, Order
from ..ledger import Demand
from ..metering import Bill, input_tokens
from ..relay import Relay
from ..visit import Visit

_COUNTED = ("model", "system", "messages", "tools", "tool_choice", "thinking")


class _Count(Struct):
    input_tokens: int


class FrontDoor:
    def __init__(self, protocol: str) -> None:
        server = load_protocol(protocol).server()
        assert server, f"{protocol} has a server half"
        self.protocol = protocol
        self.server: Server = server

    async def answer(self, gateway: Gateway, visit: Visit) -> None:
        inbound, order = await self._read(gateway, visit)
        reply_id = visit.id.removeprefix("req_")
        relay = Relay(self.server, inbound, reply_id, gateway.sealer(visit))
        await gateway.answer(visit, order, relay)

    async def count_tokens(self, gateway: Gateway, visit: Visit) -> None:
        """The upstream's own count if it speaks Messages and gives one, or else an estimate."""
        _, order = await self._read(gateway, visit)
        prepared = gateway.prepare(visit, order)
        target = prepared.targets[0]
        demand = Demand(targets=[target], input_tokens=0, output_tokens=0)
        request, count = None, None
        if self.protocol in target.provider.manifest.protocols:
            with suppress(Refusal):
                request = gateway.client.turn(
                    target.name, prepared.request, **prepared.options
                ).build()
        if request and request.url.endswith("/v1/messages") and isinstance(request.body, dict):
            counting = HttpRequest(
                url=f"{request.url}/count_tokens",
                body={name: value for name, value in request.body.items() if name in _COUNTED},
                headers=request.headers,
            )
            async with gateway.admitted(visit, demand):  # It is free, but counts towards a rate.
                with suppress(StreamError):
                    count = (await gateway.fetch(visit, target, counting, _Count)).input_tokens
                visit.bill = Bill(model=target.name)
        if count is None:
            visit.report["estimated"] = "true"
            await visit.reply_json(
                {"input_tokens": input_tokens(prepared.request), "estimated": True}
            )
        else:
            await visit.reply_json({"input_tokens": count})

    async def _read(self, gateway: Gateway, visit: Visit) -> tuple[Inbound, Order]:
        inbound = self.server.parse(visit.scope["path"], await gateway.read(visit))
        order = Order(model=inbound.model, request=inbound.request, left_out=inbound.left_out)
        tools = {"tools": inbound.hosted_tools} if inbound.hosted_tools else {}
        if fields := inbound.unknown | tools:
            order.fields = {self.protocol: fields}
        listed = ((name, visit.header(name.lower())) for name in gateway.settings.headers)
        if headers := {name: value for name, value in listed if value}:
            order.options = {"provider_headers": {self.protocol: headers}}
        return inbound, order
