"""Connections under asyncio. With many streams, aiohttp costs a third of what httpx does."""

import asyncio
import socket
from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakSet

import aiohttp
import httpx
from aiohttp.connector import Connection
from yarl import URL

from .._contract.errors import StreamError
from .._contract.limits import Limits
from .backend import KEEPALIVE_SECONDS, Backend, Channel, Outgoing, Reply, explain, lowered
from .bodies import CHUNK_BYTES
from .context import IOContext
from .reuse import is_spent


class AiohttpBackend(Backend):
    """Requests go straight to the connector.

    aiohttp's session costs a quarter of a short exchange, and its cookies, redirects and retries
    are unwanted here.
    """

    def __init__(self, limits: Limits, channel: Channel) -> None:
        self._loop = asyncio.get_running_loop()
        self._proxy = URL(channel.proxy) if channel.proxy else None
        self._timeout = aiohttp.ClientTimeout(connect=limits.connect_seconds)
        self._sockets: WeakSet[socket.socket] = WeakSet()
        self._used_before: WeakSet[object] = WeakSet()
        self._connector = aiohttp.TCPConnector(
            ssl=channel.tls_context(),
            limit=limits.connections,
            socket_factory=self._new_socket,
            **{"keepalive_timeout": KEEPALIVE_SECONDS} if channel.reuse else {"force_close": True},
        )

    def address(self, url: httpx.URL) -> URL:
        """Leave out any user name, which aiohttp alone would turn into a header."""
        return URL(str(url), encoded=True).with_user(None)

    async def send(self, outgoing: Outgoing, io: IOContext) -> Reply:
        body = outgoing.body
        small = isinstance(body, bytes) and len(body) <= CHUNK_BYTES
        request = aiohttp.ClientRequest(
            outgoing.method,
            outgoing.address,
            headers=outgoing.headers,
            data=(body or None) if small else outgoing.async_chunks(io),
            loop=self._loop,
            proxy=self._proxy,
        )
        connection = await self._connect(request)
        assert connection.protocol is not None
        transport, response = connection.transport, None
        connection.protocol.set_response_params(
            skip_payload=outgoing.method == "HEAD",
            read_until_eof=True,
            auto_decompress=False,
            max_field_size=65_536,
        )
        try:
            response = await request.send(connection)
            outgoing.sent |= small  # aiohttp writes it in one piece with the headers.
            await response.start(connection)
        except BaseException:
            if response:
                response.close()
            connection.close()
            raise
        return _AiohttpReply(response, transport)

    async def aclose(self) -> None:
        await self._connector.close()

    def abandon(self) -> None:
        for _ in self._connector.close().__await__():  # With no loop, it waits for nothing.
            pass
        for sock in tuple(self._sockets):
            sock.close()

    async def _connect(self, request: aiohttp.ClientRequest) -> Connection:
        """aiohttp learns that a server has closed a kept connection only while its loop runs."""
        while True:
            try:
                connection = await self._connector.connect(request, [], self._timeout)
            except TimeoutError:
                raise TimeoutError("No connection within limits.connect_seconds") from None
            except aiohttp.ClientHttpProxyError as error:  # Its text may hold the proxy's password.
                raise OSError(f"The proxy answered {error.status} {error.message}") from None
            if connection.protocol not in self._used_before:
                self._used_before.add(connection.protocol)
                return connection
            if not _is_closed(connection.transport):
                return connection
            connection.close()

    def _new_socket(self, found: tuple[Any, ...]) -> socket.socket:
        sock = socket.socket(*found[:3])
        self._sockets.add(sock)
        return sock


class _AiohttpReply(Reply):
    """It keeps the transport, which aiohttp lets go of as soon as the body has arrived."""

    def __init__(
        self, response: aiohttp.ClientResponse, transport: asyncio.Transport | None
    ) -> None:
        super().__init__(response.status, lowered(response.raw_headers))
        self._response, self._body, self._transport = response, response.content, transport

    def on_end(self, watch: Callable[[Callable[[], bool]], None]) -> None:
        self._body.on_eof(partial(watch, partial(_is_closed, self._transport)))

    async def read(self) -> bytes:
        try:
            return await self._body.readany()
        except Exception as error:
            # aiohttp raises for a lost connection ahead of the bytes that it has buffered, so a
            # slow reader would lose text or the finish reason. No public call still gives them.
            if not (chunk := b"".join(self._body._buffer)):
                raise StreamError(explain(error)) from None
            self._body._buffer.clear()
            return chunk

    async def aclose(self) -> None:
        if not self._body.at_eof():  # Otherwise the connection is already back in the pool.
            self._response.close()


def _is_closed(transport: asyncio.Transport | None) -> bool:
    return not transport or transport.is_closing() or is_spent(transport.get_extra_info("socket"))
