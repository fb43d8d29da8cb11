"""The sync client's requests through a proxy. httpcore runs them on sockets that can be woken."""

import ssl
import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import httpcore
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


class _Sending(threading.local):
    """The request that this thread is sending. httpcore passes nothing of it on to its sockets."""

    io: IOContext
    timeout: float | None = None
    """It bounds each step before the request's body, such as a proxy's CONNECT."""


_sending = _Sending()


class _Stream(httpcore.NetworkStream):
    """Another thread ends its reads and writes by shutting the socket down.

    httpcore shows the socket only with the headers, which a plain reply sends when it is all done.
    """

    def __init__(self, stream: httpcore.NetworkStream) -> None:
        self._stream, self._wake = stream, partial(shut_down, stream.get_extra_info("socket"))

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        return self._stream.read(max_bytes, _sending.timeout)

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        _sending.io.hold(self._wake)
        self._stream.write(buffer, _sending.timeout)

    def start_tls(
        self,
        ssl_context: ssl.SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> httpcore.NetworkStream:
        return _open(partial(self._stream.start_tls, ssl_context, server_hostname, timeout))

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)

    def close(self) -> None:
        self._stream.close()


class _Network(httpcore.SyncBackend):
    def connect_tcp(self, *args: Any, **options: Any) -> httpcore.NetworkStream:
        options["timeout"] = _sending.timeout
        return _open(partial(super().connect_tcp, *args, **options))


def _open(step: Callable[[], httpcore.NetworkStream]) -> _Stream:
    """Look a name up, connect or shake hands. None of these has a socket to shut down yet."""
    return _Stream(in_thread(step, _sending.io))


class HttpcoreBackend(Backend):
    def __init__(self, limits: Limits, channel: Channel) -> None:
        self._seconds, tls = limits.connect_seconds, channel.tls_context()
        self._extensions = {"timeout": dict.fromkeys(("connect", "pool"), self._seconds)}
        given = httpx.Proxy(channel.proxy or "")
        secure = given.url.scheme == "https"
        proxy = httpcore.Proxy(str(given.url), given.raw_auth, None, tls if secure else None)
        self._pool = httpcore.ConnectionPool(
            ssl_context=tls,
            proxy=proxy,
            max_connections=limits.connections,
            max_keepalive_connections=MOST_IDLE if channel.reuse else 0,
            keepalive_expiry=KEEPALIVE_SECONDS,
            network_backend=_Network(),
        )

    def address(self, url: httpx.URL) -> httpcore.URL:
        return httpcore.URL(
            scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path
        )

    async def send(self, outgoing: Outgoing, io: IOContext) -> Reply:
        def body() -> Iterator[bytes]:
            _sending.timeout = None
            yield from outgoing.chunks()

        request = httpcore.Request(
            outgoing.method,
            outgoing.address,
            headers=[(name.encode(), value.encode()) for name, value in outgoing.headers.items()],
            content=body(),
            extensions=self._extensions,
        )
        _sending.io, _sending.timeout = io, self._seconds
        try:
            return _HttpcoreReply(self._pool.handle_request(request), io)
        except BaseException:
            io.hold(None)
            raise
        finally:
            _sending.timeout = None
            del _sending.io

    async def aclose(self) -> None:
        self._pool.close()


class _HttpcoreReply(Reply):
    _watch: Callable[[Callable[[], bool]], None] | None = None

    def __init__(self, response: httpcore.Response, io: IOContext) -> None:
        super().__init__(response.status, lowered(response.headers))
        self._response, self._chunks, self._io = response, response.iter_stream(), io

    def on_end(self, watch: Callable[[Callable[[], bool]], None]) -> None:
        self._watch = watch

    async def read(self) -> bytes:
        try:
            chunk = next(self._chunks, b"")
        except Exception as error:
            self._watch = None
            raise StreamError(explain(error)) from None
        if self._watch and not chunk:
            sock = self._response.extensions["network_stream"].get_extra_info("socket")
            self._watch(partial(is_spent, sock))
        return chunk

    async def aclose(self) -> None:
        self._io.hold(None)
        self._response.close()
