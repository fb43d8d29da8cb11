"""Carries one stream from the library to a client.

Nothing is scheduled for a delta: each read upstream is one `send`. One timer for the whole worker
sends keep-alives and ends stalled streams. It also starts the task that waits for a client to
leave, which a request that is over within a moment therefore never needs.
"""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from time import monotonic

from msgspec.structs import replace

from deltaic import (
    AsyncStream,
    ContentDelta,
    Error,
    Event,
    Failure,
    Finish,
    Metadata,
    Plan,
    SettingsError,
    Start,
    ToolDelta,
    UsageError,
)
from deltaic.plugin import escape_line_breaks, provider_failure

from ..accounting.reservation import Reservation
from ..context import RequestContext, disconnected
from ..rejections import Rejection, Scrubber

log = logging.getLogger("deltaic.gateway")

BROKE = provider_failure("The gateway failed. Its log has the cause.", status=500)
_STOPPED = provider_failure("The gateway stopped before the answer was whole.", status=503)
_STALLED = provider_failure("The client stopped reading.", status=408)
_READ_ON_SECONDS = 2
"""How long to wait for the provider's count once the client of a key with a budget has left."""
_ENDINGS = (Finish, Error)
_TEXT_TYPES = ("text/event-stream", "application/x-ndjson")


class Writer(ABC):
    """Writes events in the format of one API."""

    streaming = True
    content_type = "text/event-stream"
    """The media type of a stream. A plain reply is JSON."""
    left_out: Sequence[str] = ()
    """What the answer held that the API has no place for."""
    failure: Failure | None = None
    """Set by an ending that the API cannot pass on as an answer."""

    @abstractmethod
    def write(self, events: Sequence[Event]) -> bytes:
        """A plain reply is nothing until the ending, and then all of it."""

    async def end(self, events: Sequence[Event]) -> bytes:
        """Write the last events, once the request has been settled. It may raise `Rejection`."""
        return self.write(events)

    def keepalive(self) -> bytes:
        """Return what keeps a silent stream open, if the format has anything for that."""
        return b""


class StreamRelay:
    """Run `relay`, settle the request, and then `finish`."""

    unsent = False
    """The request could not be written or signed, so nothing went upstream."""
    _quiet = 0.0
    _sending = _gone = False
    _keeping: asyncio.Task[None] | None = None
    _watcher: asyncio.Task[None] | None = None
    _cause: Failure | None = None
    """Why the gateway itself ended the stream."""
    _last: Sequence[Event] = ()

    def __init__(
        self,
        context: RequestContext,
        stream: AsyncStream,
        writer: Writer,
        scrubber: Scrubber,
        left_out: Callable[[Plan], Sequence[str]],
        reservation: Reservation,
    ) -> None:
        self._context, self._stream, self._writer = context, stream, writer
        self._scrubber, self._left_out, self._reservation = scrubber, left_out, reservation
        self._task = asyncio.current_task()
        self._is_text = writer.content_type in _TEXT_TYPES

    async def relay(self) -> None:
        """Send all but the last events, which wait until the request has been settled."""
        try:
            # Each read resumes every coroutine above it, and in a task of its own there are none.
            await (asyncio.create_task(self._pump()) if self._writer.streaming else self._pump())
        except asyncio.CancelledError:  # By a shutdown or by `tick`. It must still be settled.
            assert self._task
            self._task.uncancel()
            self._cause = self._cause or _STOPPED
        except UsageError as error:
            status = 401 if isinstance(error, SettingsError) else 400
            self._cause, self.unsent = provider_failure(str(error), status=status), True
        except Exception:
            log.exception("%s failed", self._context.id)
            self._cause = BROKE
        finally:
            if self._watcher:
                self._watcher.cancel()
                # Its traceback leads back here, so the whole request would wait for the collector.
                self._watcher = None
            if not self._last:
                await self._stream.aclose()
        if not self._last:
            self._last = [event async for event in self._stream]

    async def _pump(self) -> None:
        write, reservation = self._writer.write, self._reservation
        async for events in self._stream.batches():
            if not events[0].sequence_index:
                self._note(events)
            if type(events[-1]) in _ENDINGS:
                self._last = events
                continue
            for event in events:
                if type(event) is ContentDelta or type(event) is ToolDelta:
                    reservation.characters += len(event.text)
            if not self._gone and (data := write(events)):
                if self._keeping:
                    await self._kept()
                await self._send(data)

    async def finish(self) -> None:
        """Send the last events, or raise `Rejection` while an HTTP status can still say it."""
        context, writer, (*events, ending) = self._context, self._writer, self._last
        assert isinstance(ending, _ENDINGS)
        if self._cause:
            ending = _as_error(ending, self._cause)
            context.rejected = True
        if isinstance(ending, Error):
            context.failure, context.outcome = ending.error, ending.error.type
            ending = replace(ending, error=self._scrubber.failure(ending.error))
            if not (context.status or self._keeping or ending.response.parts):
                raise Rejection.upstream(ending.error)
        else:
            context.outcome = "cancelled" if self._gone else ending.finish_reason
        blocked = self._sending and not self._keeping  # A send was cancelled as it waited.
        if self._gone or blocked:
            context.status = context.status or 499
            return
        data = await writer.end([*events, ending])
        if writer.left_out:
            left_out = filter(None, (*writer.left_out, context.report.get("left_out")))
            context.report["left_out"] = ", ".join(left_out)
        if writer.failure and not context.failure:
            context.failure, context.outcome = writer.failure, writer.failure.type
        if writer.streaming:
            await self._kept()
            await self._send(data, more=False)
        elif writer.failure:
            raise Rejection.upstream(writer.failure)
        else:
            await context.reply(data)

    def watch(self) -> None:
        """Start waiting for the client to leave."""
        if not self._last:
            self._watcher = asyncio.create_task(self._watch())

    def tick(self, seconds: float, keepalive_after: float, stalled_after: float) -> None:
        self._quiet += seconds
        if self._sending:
            if self._quiet > stalled_after and self._task:
                self._quiet, self._cause = 0, _STALLED
                self._task.cancel()
        elif self._quiet >= keepalive_after and self._writer.streaming and not self._last:
            self._quiet = 0
            if self._is_text or self._context.status:
                self._keeping = asyncio.create_task(self._send(self._writer.keepalive()))

    async def _kept(self) -> None:
        """Let a keep-alive go first: it may hold the headers and the API's opening."""
        keeping, self._keeping = self._keeping, None
        if keeping:
            await keeping

    async def _send(self, data: bytes, *, more: bool = True) -> None:
        context = self._context
        self._quiet, self._sending = 0, True
        if not context.status:
            await context.begin_stream(self._writer.content_type)
        if self._is_text and not data.isascii():
            data = escape_line_breaks(data)
        await context.send({"type": "http.response.body", "body": data, "more_body": more})
        self._sending = False

    async def _watch(self) -> None:
        context = self._context
        await disconnected(context.receive)
        self._gone = True
        # Only the provider's count, which comes last, shows reasoning that the stream did not.
        if context.key.budgeted and self._reservation.characters:
            await asyncio.sleep(_READ_ON_SECONDS)
        await asyncio.shield(self._stream.aclose())

    def _note(self, events: Sequence[Event]) -> None:
        context, start = self._context, events[0]
        assert isinstance(start, Start)
        resolved = None
        for event in events:
            if type(event) is Metadata:
                resolved = resolved or event.resolved_model
                context.provider_request_id = (
                    event.provider_request_id or context.provider_request_id
                )
        context.report["target"] = self._reservation.target = f"{start.provider}/{start.model}"
        context.report["resolved_model"] = resolved or start.model
        if left_out := self._left_out(start.plan):
            context.report["left_out"] = ", ".join(left_out)[:2000]
        if not isinstance(last := events[-1], _ENDINGS) or last.response.parts:
            context.first_content_seconds = monotonic() - context.began


class OpenRelays:
    """A worker's open streams. `tick` is called about ten times a second."""

    def __init__(self) -> None:
        self._new: set[StreamRelay] = set()
        self._watched: set[StreamRelay] = set()
        self._ticked = monotonic()

    def add(self, relay: StreamRelay) -> None:
        self._new.add(relay)

    def discard(self, relay: StreamRelay) -> None:
        self._new.discard(relay)
        self._watched.discard(relay)

    def tick(self, keepalive_after: float, stalled_after: float) -> None:
        if (seconds := monotonic() - self._ticked) >= min(0.5, keepalive_after / 4):
            self._ticked += seconds
            for relay in self._watched:
                relay.tick(seconds, keepalive_after, stalled_after)
        for relay in self._new:
            relay.watch()
        self._watched |= self._new
        self._new.clear()


def _as_error(ending: Finish | Error, failure: Failure) -> Error:
    return Error(
        sequence_index=ending.sequence_index,
        request_id=ending.request_id,
        provider=ending.provider,
        model=ending.model,
        error=failure,
        response=replace(ending.response, finish_reason=None),
    )
