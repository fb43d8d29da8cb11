"""Takes a request from its body to its bill: read, admit, call the model, and settle."""

import asyncio
import codecs
import random
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from time import monotonic
from typing import Any, Protocol, TypeVar, overload

from msgspec.structs import replace

from deltaic import AsyncClient, AsyncStream, Limits, Plan, RunManifest, StreamError

from ..accounting.admission import BudgetBusy
from ..accounting.metering import (
    Charge,
    UsageEstimate,
    most_input_tokens,
    total_cost,
    with_hidden_output,
)
from ..accounting.reservation import Reservation
from ..bodies import check_shape, is_surely_within
from ..context import RequestContext, disconnected
from ..rejections import Rejection
from ..security.authentication import MEMORY_SECONDS, Authenticator
from ..streaming.relay import StreamRelay, Writer
from .preparation import GatewayRequest, Prepared, Preparer
from .worker import Worker

__all__ = ["Gateway", "GatewayRequest", "Prepared"]

T = TypeVar("T")

_SMALL_BYTES = 64 * 1024
_LARGE_BYTES = 1024 * 1024
_LARGE_OBJECTS = 2000
_PARSERS_DEPTH = Limits().json_depth
_HIDDEN_TOKENS_A_SECOND = 150
"""How fast a model is taken to reason while it sends nothing."""
_USUAL_WAIT_SECONDS = 0.5
"""A model that takes no longer than this to begin is not taken to have reasoned."""


class _Result(Protocol):
    @property
    def run(self) -> RunManifest: ...


R = TypeVar("R", bound=_Result)


class Gateway(Preparer):
    """One version of the settings. A reload makes another, so keep none between requests."""

    def __init__(self, client: AsyncClient, worker: Worker, earlier: "Gateway | None" = None):
        super().__init__(client, worker, earlier)
        self._authenticator = Authenticator(
            self.store, worker.owner_secret, worker.clock, self.settings.jwt, client.config
        )
        self.in_flight = 0

    async def authenticate(self, context: RequestContext) -> None:
        """Set `context.key` from `context.secret`, or raise a 401."""
        if not context.secret:
            raise Rejection(401, "Send a key, as `Authorization: Bearer` or `X-API-KEY`.")
        context.key = await self._authenticator.identify(context.secret)
        if context.key.refusal:
            raise Rejection(401, context.key.refusal)

    @overload
    async def read(self, context: RequestContext, *, json: bool = True) -> bytes: ...
    @overload
    async def read(
        self, context: RequestContext, parse: Callable[[bytes], T], *, checks_depth: bool = False
    ) -> T: ...
    async def read(
        self,
        context: RequestContext,
        parse: Callable[[bytes], Any] | None = None,
        *,
        json: bool = True,
        checks_depth: bool = False,
    ) -> Any:
        """Read the body within the limits, and return it or what `parse` makes of it.

        Args:
            context: The request.
            parse: It is called off the event loop if the body is large.
            json: Whether the body is JSON, whose shape is then checked first.
            checks_depth: Whether `parse` itself refuses JSON that is deeper than the default limit.
        """
        body = await self._receive(context)
        context.large = len(body) > _LARGE_BYTES
        if context.large:
            await self._check_limits(context)
        if json:
            body = body.removeprefix(codecs.BOM_UTF8)
            settings = self.settings
            few = min(_LARGE_OBJECTS, settings.schema_objects, settings.body_objects)
            depth = self.client.settings.limits.json_depth
            if not (checks_depth and depth >= _PARSERS_DEPTH and is_surely_within(body, few)):
                limits = settings.body_objects, depth
                if await context.compute(check_shape, body, *limits) > few and not context.large:
                    context.large = True
                    await self._check_limits(context)
        return await context.compute(parse, body) if parse else body

    async def answer(self, context: RequestContext, asked: GatewayRequest, writer: Writer) -> None:
        """Answer a chat request."""
        context.operation = "chat"
        # Planning comes first, so that a refusal uses up nothing.
        prepared, planned, estimate = await context.compute(self._plan, context, asked)

        def stream(max_tokens: int | None) -> AsyncStream:
            if max_tokens is None:
                return planned
            limited = replace(prepared.request, max_tokens=max_tokens)
            return self.client.stream(prepared.targets[0].name, limited, **prepared.options)

        await self.carry(context, estimate, stream, writer, partial(self.left_out, asked))

    async def carry(
        self,
        context: RequestContext,
        estimate: UsageEstimate,
        open_stream: Callable[[int | None], AsyncStream],
        writer: Writer,
        left_out: Callable[[Plan], Sequence[str]] = lambda plan: (),
    ) -> None:
        """Admit, relay and settle any stream. `open_stream` gets the output limit of a budget."""
        reservation, relays = await self.admit(context, estimate), self.worker.relays
        relay, failed = None, True
        try:
            try:
                stream = await context.compute(open_stream, reservation.max_tokens)
                relay = StreamRelay(context, stream, writer, self.scrubber, left_out, reservation)
                relays.add(relay)
                await relay.relay()
                if not relay.unsent:
                    response = stream.response
                    context.answer, failed = response.parts, response.finish_reason is None
                    hidden = 0
                    if response.finish_reason == "cancelled":
                        hidden = self._hidden_output(context, reservation, response.run)
                    self._charge(context, reservation, response.run, hidden)
            finally:
                self.settle(context, reservation, failed=failed)
            await relay.finish()
        finally:
            if relay:
                relays.discard(relay)

    async def call(
        self, context: RequestContext, estimate: UsageEstimate, work: Callable[[], Awaitable[R]]
    ) -> R:
        """Admit, await and settle any call whose result has a `run`. Raises `Rejection`."""
        reservation, failed = await self.admit(context, estimate), True
        result = asyncio.ensure_future(_awaited(work))
        gone = asyncio.create_task(disconnected(context.receive))
        context.charges = estimate.charge("")  # This holds unless the call leaves its bills.
        try:
            await asyncio.wait((result, gone), return_when=asyncio.FIRST_COMPLETED)
            if not result.done():
                raise context.client_left()
            context.charges = []
            self._charge(context, reservation, result.result().run)
            failed = False
            return result.result()
        except StreamError as error:
            if error.response:
                self._charge(context, reservation, error.response.run)
            context.failure = error.error
            raise Rejection.upstream(self.scrubber.failure(error.error)) from None
        finally:
            result.cancel()
            gone.cancel()
            self.settle(context, reservation, failed=failed)

    def paid_for(self, model: str) -> UsageEstimate:
        """For a request about a job that has been charged. Rates hold, but no budget bars it."""
        return UsageEstimate([self.router.target(model)], 0, 0, free=True)

    async def admit(self, context: RequestContext, estimate: UsageEstimate) -> Reservation:
        """Reserve for a request, or raise `Rejection`. The caller must `settle` the result."""
        worker = self.worker
        if worker.admitted >= self.settings.open_streams:
            raise Rejection(
                503, f"The gateway is at its limit of {worker.admitted:,} open streams."
            )
        context.operation = context.operation or context.endpoint
        reservation = Reservation(
            id=context.id,
            key=context.key,
            estimate=estimate,
            operation=context.operation,
            user=context.user,
            tags=context.tags,
        )
        worker.admitted += 1
        try:
            try:
                await self._reserve(context, reservation)
            except BudgetBusy as busy:
                await self._wait_for_budget(context, reservation, busy)
        except BaseException:
            worker.admitted -= 1
            raise
        context.charges = ()
        if reservation.max_tokens:
            context.report["max_tokens"] = str(reservation.max_tokens)
        return reservation

    def settle(self, context: RequestContext, reservation: Reservation, *, failed: bool) -> None:
        """End an admitted request, and charge it `context.charges`."""
        charges: Sequence[Charge] = context.charges or ()
        self.worker.admitted -= 1
        self.worker.writer.settle(reservation, charges, failed=failed)
        if not context.status and (cost := total_cost(charges)) is not None:
            context.report["cost"] = f"{cost:.9f}".rstrip("0").rstrip(".")

    def _plan(
        self, context: RequestContext, asked: GatewayRequest
    ) -> tuple[Prepared, AsyncStream, UsageEstimate]:
        prepared = self.prepare(context, asked)
        request, targets, tokens = prepared.request, prepared.targets, prepared.input_tokens
        most = most_input_tokens(request, targets) if context.key.budgeted else None
        thinking = request.reasoning if type(request.reasoning) is int else 0
        estimate = UsageEstimate(targets, tokens, request.max_tokens, max(thinking, 0), most)
        return prepared, self.client.stream(targets[0].name, request, **prepared.options), estimate

    async def _receive(self, context: RequestContext) -> bytes:
        if context.header("content-encoding").lower() not in ("", "identity"):
            raise Rejection(415, "Content-Encoding: send the body uncompressed.")
        declared, chunks = int(context.headers.get(b"content-length", 0)), list[bytes]()
        self._check_size(context, declared)
        while True:
            if chunks or not 0 < declared <= _SMALL_BYTES:  # A stalled upload must not hold memory.
                try:
                    async with asyncio.timeout(self.client.settings.limits.idle_seconds):
                        message = await context.receive()
                except TimeoutError:
                    raise Rejection(408, "The client stopped sending the body.") from None
            else:
                message = await context.receive()
            if message["type"] == "http.disconnect":
                raise Rejection(400, "The connection closed before the body was whole.")
            chunks.append(chunk := message.get("body", b""))
            self._check_size(context, len(chunk))
            context.body_bytes += len(chunk)
            self.worker.body_bytes += len(chunk)
            if not message.get("more_body"):
                return (
                    await _joined(chunks) if context.body_bytes > _LARGE_BYTES else b"".join(chunks)
                )

    def _check_size(self, context: RequestContext, more: int) -> None:
        settings, size = self.settings, context.body_bytes + more
        if size > settings.body_bytes:
            raise Rejection(413, f"The body is over the limit of {settings.body_bytes:,} bytes.")
        others = self.worker.body_bytes - context.body_bytes
        # Small requests are bounded by `open_streams`, so that large ones cannot lock them out.
        if size > _SMALL_BYTES and others and others + size > settings.bytes_in_flight:
            raise Rejection(
                503,
                f"The gateway is at its limit of {settings.bytes_in_flight:,} bytes of requests in "
                "flight. Try again shortly.",
            )

    async def _check_limits(self, context: RequestContext) -> None:
        await self.worker.admission.check(context.key, free=context.operation == "count")

    async def _reserve(self, context: RequestContext, reservation: Reservation) -> None:
        if monotonic() - context.began > MEMORY_SECONDS:  # The key may have changed meanwhile.
            await self.authenticate(context)
            reservation.key = context.key
        await self.worker.admission.admit(reservation)

    async def _wait_for_budget(
        self, context: RequestContext, reservation: Reservation, busy: BudgetBusy
    ) -> None:
        """Wait for other requests to give back what they reserved and did not use."""
        deadline, pause = monotonic() + self.settings.budget_wait_seconds, 0.05
        gone = asyncio.create_task(disconnected(context.receive))
        try:
            while (left := deadline - monotonic()) > 0:
                await asyncio.wait([gone], timeout=min(pause * random.uniform(1, 2), left))
                if gone.done():
                    raise context.client_left()
                try:
                    return await self._reserve(context, reservation)
                except BudgetBusy as again:
                    busy, pause = again, min(pause * 2, 0.25)
        finally:
            gone.cancel()
        raise busy

    def _charge(
        self, context: RequestContext, reservation: Reservation, run: RunManifest, hidden: int = 0
    ) -> None:
        context.run = run
        context.report["target"] = reservation.target = f"{run.provider}/{run.plan.model}"
        context.charges = reservation.estimate.charges(with_hidden_output(run.bills, hidden))
        self.router.learn(run.attempts, context.first_content_seconds)

    def _hidden_output(
        self, context: RequestContext, reservation: Reservation, run: RunManifest
    ) -> int:
        """Estimate the reasoning that a model did in silence, from how long the silence was."""
        request, estimate = context.request, reservation.estimate
        target = estimate.target(f"{run.provider}/{run.plan.model}")
        if context.operation != "chat" or not (request and target and run.attempts):
            return 0
        reasons = self.client.capabilities(target.name)["reasoning"].value != "unsupported"
        if request.reasoning is False or not reasons:
            return 0
        first, spoke = context.first_content_seconds, 0.0
        if first is not None:
            spoke = monotonic() - context.began - first
        silence = run.attempts[-1].seconds - spoke
        most = reservation.max_tokens or estimate.output_tokens or target.output_limit
        room = most + estimate.reasoning_tokens - reservation.characters // 4
        tokens = int(silence * _HIDDEN_TOKENS_A_SECOND) if silence > _USUAL_WAIT_SECONDS else 0
        return max(min(tokens, room), 0)


async def _awaited(work: Callable[[], Awaitable[T]]) -> T:
    return await work()


async def _joined(chunks: list[bytes]) -> bytes:
    """Python lets go of the GIL while it joins a megabyte or more."""
    return await asyncio.to_thread(b"".join, chunks)
