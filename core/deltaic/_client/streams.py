"""The streams that callers iterate over. They hand out a flow's events, and end it on any exit."""

import threading
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Iterator
from typing import Any, Generic, Self

from deltaic_capabilities import UsageError

from .._contract.errors import StreamError
from .._contract.events import Ending, Error, Event
from .._contract.response import Response, T
from .._pipeline.flow import Batches, Flow
from .._transport.context import Interrupted, IOContext, run_blocking
from .sse import FrontEnd, public_sse

_HANDOVER_SECONDS = 1
"""How long a thread that has cancelled waits for the reader's thread to let go."""


class _BaseStream(Generic[T]):
    def __init__(
        self, flow: Flow, connect: Callable[[], Awaitable[IOContext]], *, raise_on_error: bool
    ) -> None:
        self._flow, self._connect, self._raises = flow, connect, raise_on_error
        self._queue: deque[Event] = deque()
        self._io: IOContext | None = None
        self._batches: Batches | None = None
        self._ending: Ending | None = None
        self._reading = threading.Lock()
        self._ran_out = False
        """The flow has ended by itself, so it holds no connection."""
        self._left = False
        """A sync stream was cancelled or closed, perhaps by a thread that is not its reader."""

    @property
    def response(self) -> Response[T]:
        """The response, once the stream has ended or been cancelled.

        Raises:
            UsageError: The stream is still open.
        """
        if self._ending is None and self._left:
            self._conclude_between_reads(_HANDOVER_SECONDS)
        if self._ending is None:
            raise UsageError("The stream is still open. Read it to its end, or cancel it, first.")
        return self._ending.response

    async def _read(self) -> None:
        """Wait for more events."""
        if not (self._reading.acquire(False) or (self._left and self._reading.acquire())):
            raise UsageError("A stream can have only one reader at a time.")
        try:
            if self._batches is None:
                self._io = await self._connect()
                self._batches = self._flow.batches(self._io)
            if self._left:
                await self._batches.aclose()
            self._queue += await self._batches.__anext__()
        except (StopAsyncIteration, Interrupted):
            self._conclude()
            self._ran_out = True
        except BaseException:
            self._conclude()
            raise
        finally:
            self._reading.release()

    def _conclude(self) -> None:
        if self._ending is None:
            *events, ending = self._flow.conclude()
            assert isinstance(ending, Ending)
            self._queue += (*events, ending)
            self._ending = ending

    def _conclude_between_reads(self, seconds: float) -> None:
        if self._reading.acquire(timeout=seconds):  # Otherwise the reader concludes, as it wakes.
            try:
                self._conclude()
            finally:
                self._reading.release()
            run_blocking(self._release())

    def _raise_if_failed(self) -> None:
        if self._raises and isinstance(self._ending, Error):
            self._raises = False
            raise StreamError(self._ending.error, self._ending.response)

    def _sse_writer(self, chat: FrontEnd | None) -> Callable[[list[Event]], bytes]:
        self._raises = False
        return chat.writer(self._flow.has_handler) if chat else public_sse

    def _take(self) -> list[Event]:
        batch = list(self._queue)
        self._queue.clear()
        return batch

    async def _release(self) -> None:
        """Close the connection. If a read is in progress, the reader closes it instead."""
        if self._batches and not self._ran_out and self._reading.acquire(blocking=False):
            try:
                await self._batches.aclose()
            finally:
                self._reading.release()


class AsyncStream(_BaseStream[T]):
    """The events of one call by an `AsyncClient`.

    Read it with `async for`, inside `async with`. In all else it is like `Stream`.
    """

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        queue = self._queue
        while not queue:
            if self._ending:
                self._raise_if_failed()
                raise StopAsyncIteration
            await self._read()
        return queue.popleft()

    async def batches(self) -> AsyncIterator[list[Event]]:
        """Yield the events in lists, one list for each read from the network.

        A server that relays the events can then write once for each list.

        Raises:
            StreamError: The stream ended in an error, and `raise_on_error` is not False.
        """
        while self._queue or not self._ending:
            if self._queue:
                yield self._take()
            else:
                await self._read()
        self._raise_if_failed()

    async def sse(self, chat: FrontEnd | None = None) -> AsyncIterator[bytes]:
        """Yield the events as server-sent events for a browser. See `Stream.sse`."""
        write = self._sse_writer(chat)
        async with self:
            async for batch in self.batches():
                if data := write(batch):
                    yield data

    async def result(self) -> Response[T]:
        """Read the stream to its end, close it, and return the response.

        Raises:
            StreamError: The stream ended in an error. This is raised even if `raise_on_error` is
                False.
        """
        self._raises = True
        async with self:
            while not self._ending:
                self._queue.clear()
                await self._read()
        self._raise_if_failed()
        return self.response

    def cancel(self) -> Awaitable[None]:
        """End the stream now, and close its connection.

        `response` then holds what had arrived. You may await the result, to wait until the
        connection is closed.
        """
        if self._io:
            self._io.close(cancel=True)
            if not self._ending:
                self._io.network.spawn(self._release)
        self._conclude()
        return _Optional(self._release)

    async def aclose(self) -> None:
        """Stop reading and close the connection, as the end of `async with` does."""
        if self._io:
            self._io.close()
        self._conclude()
        await self._release()

    def __del__(self) -> None:
        if self._batches:  # It was dropped half read. The event loop closes the generator.
            self._conclude()


class Stream(_BaseStream[T]):
    """The events of one call by a `Client`.

    The request is sent when you ask for the first event. The last event is `Finish` or `Error`, and
    after an `Error` the iterator raises `StreamError`. Use the stream in a `with` block, so that
    the connection is closed if you stop reading early.

    Example:
        ```py
        with client.stream("openai/gpt-5.2", "Hello") as stream:
            for event in stream:
                print(event.event_type)
        print(stream.response.text)
        ```
    """

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        queue = self._queue
        while not queue:
            if self._ending and not queue:  # Another thread may have just ended the stream.
                self._raise_if_failed()
                raise StopIteration
            run_blocking(self._read())
        return queue.popleft()

    def batches(self) -> Iterator[list[Event]]:
        """Yield the events in lists, one list for each read from the network.

        A server that relays the events can then write once for each list.

        Raises:
            StreamError: The stream ended in an error, and `raise_on_error` is not False.
        """
        for event in self:
            yield [event, *self._take()]

    def sse(self, chat: FrontEnd | None = None) -> Iterator[bytes]:
        """Yield the events as server-sent events for a browser.

        They leave out raw payloads, opaque state and the provider's own error text. A failure is
        sent as the last event, and is not raised.

        Args:
            chat: The request from `deltaic.front_ends` that this stream answers, in whose protocol
                the events are then written. Without one they are deltaic's own.
        """
        write = self._sse_writer(chat)
        with self:
            yield from filter(None, map(write, self.batches()))

    def result(self) -> Response[T]:
        """Read the stream to its end, close it, and return the response.

        Raises:
            StreamError: The stream ended in an error. This is raised even if `raise_on_error` is
                False.
        """
        self._raises = True
        with self:
            deque(self.batches(), maxlen=0)
        return self.response

    def cancel(self) -> None:
        """End the stream now, and close its connection.

        `response` then holds what had arrived. Another thread may call this method.
        """
        self._leave(cancel=True)

    def close(self) -> None:
        """Stop reading and close the connection, as the end of `with` does."""
        self._leave(cancel=False)

    def __del__(self) -> None:
        if self._batches and not self._left:
            self.close()

    def _leave(self, *, cancel: bool) -> None:
        self._left = True
        if self._io:
            self._io.close(cancel=cancel)
        if not self._ran_out:
            self._conclude_between_reads(0)


class _Optional:
    """An awaitable that need not be awaited."""

    def __init__(self, work: Callable[[], Awaitable[None]]) -> None:
        self._work = work

    def __await__(self) -> Generator[Any, None, None]:
        return self._work().__await__()
