"""Connections over an httpx transport: under trio, through a SOCKS proxy, or the user's own.

Transports are called directly. httpx's client costs a third of a short request, and its cookies,
redirects and decompression are unwanted here.
"""

import sys
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from math import inf
from typing import Any, cast

import anyio
import httpx

from .._contract.errors import StreamError
from .._contract.limits import Limits
from .backend import (
    KEEPALIVE_SECONDS,
    MOST_IDLE,
    Backend,
    Channel,
    Outgoing,
    Reply,
    explain,
    lowered,
)
from .context import IOContext
from .reuse import is_spent
from .waking import in_thread, shut_down


class HttpxBackend(Backend):
    """httpx's own async transport."""

    def __init__(self, limits: Limits, channel: Channel) -> None:
        self._seconds, tls = limits.connect_seconds, channel.tls_context()
        proxy = channel.proxy
        self._transport = httpx.AsyncHTTPTransport(
            verify=tls,
            proxy=proxy and httpx.Proxy(proxy, ssl_context=tls if proxy[:5] == "https" else None),
            limits=httpx.Limits(
                max_connections=limits.connections,
                max_keepalive_connections=MOST_IDLE if channel.reuse else 0,
                keepalive_expiry=KEEPALIVE_SECONDS,
            ),
        )

    def address(self, url: httpx.URL) -> httpx.URL:
        return url

    async def send(self, outgoing: Outgoing, io: IOContext) -> Reply:
        async def body() -> AsyncIterator[bytes]:
            connecting.deadline = inf
            async for chunk in outgoing.async_chunks(io):
                yield chunk

        request = httpx.Request(
            outgoing.method, outgoing.address, headers=outgoing.headers, content=body()
        )
        request.headers.pop("transfer-encoding", None)  # httpx would give even a GET a body.
        # httpx's own timeout for connecting covers neither a CONNECT nor a SOCKS greeting.
        with anyio.move_on_after(self._seconds) as connecting:
            return _AsyncReply(await self._transport.handle_async_request(request))
        raise TimeoutError("No connection within limits.connect_seconds")

    async def aclose(self) -> None:
        await self._transport.aclose()


class UsersBackend(Backend):
    """A transport that the user gave, and closes. It may be httpx's, or that of its fork httpx2."""

    def __init__(self, limits: Limits, transport: Any) -> None:
        self._transport = transport
        self._timeouts = dict.fromkeys(("connect", "pool"), limits.connect_seconds)
        packages = {kind.__module__.partition(".")[0] for kind in type(transport).__mro__}
        self._library: Any = sys.modules["httpx2"] if "httpx2" in packages else httpx

    def address(self, url: httpx.URL) -> Any:
        return self._library.URL(str(url))

    async def send(self, outgoing: Outgoing, io: IOContext) -> Reply:
        library, content = self._library, outgoing.body
        request = library.Request(
            outgoing.method,
            outgoing.address,
            headers=outgoing.headers,
            content=content
            if isinstance(content, bytes)
            else (outgoing.chunks() if io.blocking else outgoing.async_chunks(io)),
            extensions={"timeout": self._timeouts},
        )
        unsent = library.ConnectError, library.ConnectTimeout, library.PoolTimeout
        try:
            if io.blocking:
                return _SyncReply(
                    in_thread(partial(self._transport.handle_request, request), io), io
                )
            return _AsyncReply(await self._transport.handle_async_request(request))
        except Exception as error:
            outgoing.sent = not isinstance(error, (*unsent, library.ProxyError))
            raise

    async def aclose(self) -> None:
        pass


def _socket(response: httpx.Response) -> Any:
    stream = response.extensions.get("network_stream")
    return stream and stream.get_extra_info("socket")


class _AsyncReply(Reply):
    _watch: Callable[[], None] | None = None

    def __init__(self, response: httpx.Response) -> None:
        super().__init__(response.status_code, lowered(response.headers.raw))
        self._stream = cast(Any, response.stream)
        self._chunks: AsyncIterator[bytes] = aiter(self._stream)
        self._socket = _socket(response)

    def on_end(self, watch: Callable[[Callable[[], bool]], None]) -> None:
        self._watch = self._socket and partial(watch, partial(is_spent, self._socket))

    async def read(self) -> bytes:
        try:
            async for chunk in self._chunks:
                if chunk:
                    return chunk
        except Exception as error:
            raise StreamError(explain(error)) from None
        if self._watch:
            self._watch()
        return b""

    async def aclose(self) -> None:
        try:
            await self._stream.aclose()
        finally:
            if close := getattr(self._chunks, "aclose", None):
                await close()


class _SyncReply(Reply):
    def __init__(self, response: httpx.Response, io: IOContext) -> None:
        super().__init__(response.status_code, lowered(response.headers.raw))
        self._stream = cast(Any, response.stream)
        self._chunks: Iterator[bytes] = filter(None, self._stream)
        self._io = io
        if sock := _socket(response):
            io.hold(partial(shut_down, sock))

    async def read(self) -> bytes:
        try:
            return next(self._chunks, b"")
        except Exception as error:
            raise StreamError(explain(error)) from None

    async def aclose(self) -> None:
        self._io.hold(None)
        self._stream.close()
