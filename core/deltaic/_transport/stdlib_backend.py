"""The sync client's requests that take no proxy. `http.client` costs half of what httpcore does."""

from collections.abc import Callable
from functools import partial
from http.client import HTTPResponse, IncompleteRead

import httpx

from .._contract.errors import StreamError
from .._contract.limits import Limits
from .backend import MOST_IDLE, Backend, Channel, Outgoing, Reply, explain
from .connections import Connection, Connections, Host
from .context import IOContext
from .reuse import is_spent
from .waking import in_thread

_READ_BYTES = 65_536


class StdlibBackend(Backend):
    def __init__(self, limits: Limits, channel: Channel) -> None:
        self._tls = channel.tls_context() if channel.secure else None
        most_idle = MOST_IDLE if channel.reuse else 0
        self._connections = Connections(limits.connections, most_idle, limits.connect_seconds)

    def address(self, url: httpx.URL) -> tuple[Host, str]:
        port = url.port or (443 if self._tls else 80)
        return (url.raw_host.decode(), port), url.raw_path.decode()

    async def send(self, outgoing: Outgoing, io: IOContext) -> Reply:
        host, target = outgoing.address
        connection = self._connections.take(host)
        try:
            connection.begin_request(outgoing.method, target, outgoing.headers)
            if not connection.opened:
                in_thread(partial(connection.open, self._tls), io)
            io.hold(connection.wake)
            response = connection.exchange(outgoing.chunks())
            return _StdlibReply(response, connection, self._connections, io)
        except BaseException:
            io.hold(None)
            self._connections.give_back(connection, reusable=False)
            raise

    async def aclose(self) -> None:
        self._connections.close()


class _StdlibReply(Reply):
    _watch: Callable[[Callable[[], bool]], None] | None = None
    _ended = _closed = False

    def __init__(
        self, response: HTTPResponse, connection: Connection, pool: Connections, io: IOContext
    ) -> None:
        headers = {name.lower(): value.strip() for name, value in response.msg.raw_items()}
        super().__init__(response.status, headers)
        self._response, self._connection, self._pool, self._io = response, connection, pool, io

    def on_end(self, watch: Callable[[Callable[[], bool]], None]) -> None:
        self._watch = watch

    async def read(self) -> bytes:
        try:
            if chunk := self._response.read1(_READ_BYTES):
                return chunk
            if self._response.length or self._connection.woken:  # `read1` takes any end for whole.
                raise IncompleteRead(b"", self._response.length)
        except Exception as error:
            raise StreamError(explain(error)) from None
        self._ended = True
        if self._watch and (sock := self._connection.sock):
            self._watch(partial(is_spent, sock))
        return b""

    async def aclose(self) -> None:
        if not self._closed:  # After the first time, the connection may be another request's.
            self._closed = True
            self._io.hold(None)
            self._response.close()
            self._pool.give_back(self._connection, reusable=self._ended)
