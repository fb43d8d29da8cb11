"""I/O contexts for asyncio and trio."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine
from contextlib import aclosing
from functools import cached_property
from math import inf
from typing import TYPE_CHECKING, Any, TypeVar

import anyio

from .._contract.limits import Limits
from .context import Interrupted, IOContext, Network
from .wire import HttpReply, HttpRequest

if TYPE_CHECKING:
    from .backend import Backend, Channel
    from .pool import Pool

T = TypeVar("T")


class _EventedNetwork(Network):
    def __init__(self, limits: Limits, transport: object) -> None:
        super().__init__()
        self._limits, self._transport = limits, transport

    @cached_property
    def pool(self) -> "Pool":
        from .pool import Pool

        return Pool(self._backend, proxies=not self._transport)

    def _backend(self, channel: "Channel") -> "Backend":
        from .httpx_backend import HttpxBackend, UsersBackend

        if self._transport:
            return UsersBackend(self._limits, self._transport)
        return HttpxBackend(self._limits, channel)

    def abandon(self) -> None:
        """Close the sockets of a loop that was closed with them open."""
        if "pool" in vars(self):
            self.pool.abandon()

    async def aclose(self) -> None:
        await super().aclose()
        if "pool" in vars(self):
            await self.pool.aclose()


class _EventedContext(IOContext):
    network: _EventedNetwork

    async def send(self, request: HttpRequest) -> HttpReply:
        return await self.network.pool.send(request, self)

    async def sleep(self, seconds: float) -> None:
        await anyio.sleep(seconds)

    async def offload(self, function: Callable[[], T]) -> T:
        return await anyio.to_thread.run_sync(function, abandon_on_cancel=True)

    async def adopt(self, items: AsyncGenerator[T, None]) -> AsyncGenerator[T, None]:
        async with aclosing(items):
            async for item in items:
                yield item
                await anyio.lowlevel.checkpoint()  # A source that never waits must still yield.


class _AsyncioContext(_EventedContext):
    network: "AsyncioNetwork"
    _task: "asyncio.Task[Any] | None" = None

    async def wait(self, step: Awaitable[T], seconds: float = inf) -> T:
        task = self._task = asyncio.current_task(self.network.loop)
        earlier = task.cancelling() if task else 0
        self._arm(seconds)
        try:
            return await step
        finally:
            self.network.waiting.discard(self)
            self._task = None
            # As in asyncio.timeout, a cancellation that someone else asked for goes on.
            if self._interrupted and task and task.uncancel() <= earlier:
                raise Interrupted from None

    def _wake(self) -> None:
        if self._task is asyncio.current_task():  # The step itself asked, so it is awake.
            self._interrupted = False
        elif self._task:
            self._task.cancel()


class AsyncioNetwork(_EventedNetwork):
    def __init__(self, limits: Limits, transport: object) -> None:
        super().__init__(limits, transport)
        self.loop = asyncio.get_running_loop()
        self._tasks: set[asyncio.Task[None]] = set()

    def _backend(self, channel: "Channel") -> "Backend":
        if self._transport or (channel.proxy or "").startswith("socks"):  # aiohttp has no SOCKS.
            return super()._backend(channel)
        from .aiohttp_backend import AiohttpBackend

        return AiohttpBackend(self._limits, channel)

    def io(self) -> IOContext:
        return _AsyncioContext(self)

    def later(self, seconds: float, callback: Callable[[], None]) -> None:
        self.loop.call_later(seconds, callback)

    def spawn(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        task = self.loop.create_task(work())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


class _TrioContext(_EventedContext):
    async def wait(self, step: Awaitable[T], seconds: float = inf) -> T:
        with anyio.CancelScope() as self._scope:
            self._arm(seconds)
            try:
                result = await step
            finally:
                self.network.waiting.discard(self)
        if self._interrupted:
            raise Interrupted
        return result

    def _wake(self) -> None:
        self._scope.cancel()


class TrioNetwork(_EventedNetwork):
    def io(self) -> IOContext:
        return _TrioContext(self)

    def later(self, seconds: float, callback: Callable[[], None]) -> None:
        async def call() -> None:
            await anyio.sleep(seconds)
            callback()

        self.spawn(call)

    def spawn(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        import trio

        trio.lowlevel.spawn_system_task(work)


class Networks:
    """A client's network in each event loop that uses it. The loops may be in different threads."""

    def __init__(self, limits: Limits, transport: object = None) -> None:
        self._limits, self._transport = limits, transport
        self._by_loop: dict[object, tuple[_EventedNetwork, AsyncGenerator[None, None]]] = {}
        self._lock = threading.Lock()

    async def io(self) -> IOContext:
        loop = _current_loop()
        if not (kept := self._by_loop.get(loop)):
            kind = AsyncioNetwork if isinstance(loop, asyncio.AbstractEventLoop) else TrioNetwork
            network = kind(self._limits, self._transport)
            kept = network, _keep(network)
            with self._lock:
                self._drop_ended()
                self._by_loop[loop] = kept
            await anext(kept[1])
        return kept[0].io()

    async def aclose(self) -> None:
        with self._lock:
            self._drop_ended()
            kept = self._by_loop.pop(_current_loop(), None)
        if kept:
            with anyio.CancelScope(shield=True):
                await kept[1].aclose()

    def _drop_ended(self) -> None:
        for loop, (network, _) in tuple(self._by_loop.items()):
            if isinstance(loop, asyncio.AbstractEventLoop) and loop.is_closed():
                network.abandon()
            elif not network.closed:
                continue
            del self._by_loop[loop]


def _current_loop() -> object:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return anyio.lowlevel.current_token().native_token


async def _keep(network: Network) -> AsyncGenerator[None, None]:
    """Close a client's network when its loop ends, for a client that is used without `with`.

    This works because a loop closes its async generators as it shuts down.
    """
    try:
        yield
    finally:
        await network.aclose()
