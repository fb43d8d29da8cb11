"""I/O contexts for the sync client, which block where the others suspend."""

import os
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine
from concurrent.futures import CancelledError, Future
from contextlib import aclosing, suppress
from functools import cached_property
from math import inf
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakSet

from .._contract.limits import Limits
from .context import Interrupted, IOContext, Network, run_blocking
from .wire import HttpReply, HttpRequest

if TYPE_CHECKING:
    from .backend import Backend, Channel
    from .pool import Pool

T = TypeVar("T")


class BlockingNetwork(Network):
    def __init__(self, limits: Limits, transport: object = None) -> None:
        super().__init__()
        self._limits, self._transport = limits, transport
        _networks.add(self)

    @cached_property
    def pool(self) -> "Pool":
        from .pool import Pool

        pool: Pool = vars(self).setdefault("pool", Pool(self._backend, proxies=not self._transport))
        return pool  # Threads that get here at once must end up with the same one.

    def _backend(self, channel: "Channel") -> "Backend":
        if self._transport:
            from .httpx_backend import UsersBackend

            return UsersBackend(self._limits, self._transport)
        if channel.proxy:
            from .httpcore_backend import HttpcoreBackend

            return HttpcoreBackend(self._limits, channel)
        from .stdlib_backend import StdlibBackend

        return StdlibBackend(self._limits, channel)

    def io(self) -> IOContext:
        return BlockingContext(self)

    def later(self, seconds: float, callback: Callable[[], None]) -> None:
        timer = threading.Timer(seconds, callback)
        timer.daemon = True
        timer.start()

    def spawn(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        run_blocking(work())

    async def aclose(self) -> None:
        await super().aclose()
        if "pool" in vars(self):
            await self.pool.aclose()


_networks: WeakSet[BlockingNetwork] = WeakSet()


def _start_afresh() -> None:
    """Reset a forked child. It has no timers, and must not read its parent's connections."""
    for network in _networks:
        Network.__init__(network)
        vars(network).pop("pool", None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)


class BlockingContext(IOContext):
    """Another thread wakes it by shutting down the socket that it reads."""

    blocking = True
    network: BlockingNetwork

    def __init__(self, network: BlockingNetwork) -> None:
        super().__init__(network)
        self._lock = threading.Lock()
        self._release: Callable[[], object] | None = None

    def hold(self, release: Callable[[], object] | None) -> None:
        with self._lock:
            self._release = release
        if self._interrupted and self in self.network.waiting:
            self._wake()

    async def send(self, request: HttpRequest) -> HttpReply:
        return await self.network.pool.send(request, self)

    async def sleep(self, seconds: float) -> None:
        woken = threading.Event()
        self.hold(woken.set)
        if woken.wait(seconds):
            raise Interrupted

    async def offload(self, function: Callable[[], T]) -> T:
        return function()

    async def adopt(self, items: AsyncGenerator[T, None]) -> AsyncGenerator[T, None]:
        """One task on a loop in another thread runs the generator, an item at a time."""
        import anyio
        from anyio.from_thread import start_blocking_portal

        async def produce() -> None:
            async with aclosing(items), sender:
                async for item in items:
                    await sender.send(item)

        with start_blocking_portal() as portal:
            sender, receiver = portal.call(anyio.create_memory_object_stream[T])
            producer: Future[None] = portal.start_task_soon(produce)
            self.hold(producer.cancel)
            try:
                with suppress(anyio.EndOfStream):
                    while True:
                        yield portal.call(receiver.receive)
                with suppress(CancelledError):
                    producer.result()
            finally:
                self.hold(None)
                producer.cancel()
                portal.call(receiver.close)

    async def wait(self, step: Awaitable[T], seconds: float = inf) -> T:
        self._arm(seconds)
        try:
            return await step
        finally:
            self.network.waiting.discard(self)
            if self._interrupted:
                raise Interrupted from None

    def _wake(self) -> None:
        with self._lock, suppress(OSError):
            if self._release:
                self._release()
