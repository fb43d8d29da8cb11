"""The sync client's direct connections, which its threads take turns with."""

import re
import socket
import ssl
import threading
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from http.client import HTTPConnection, HTTPResponse
from time import monotonic
from typing import Any, Self

from .backend import KEEPALIVE_SECONDS
from .reuse import is_spent
from .waking import shut_down

Host = tuple[str, int]

_LINE_BREAK = re.compile(r"[\0\r\n]")


class _FinalResponse(HTTPResponse):
    def begin(self) -> None:
        """Pass over every interim reply, such as early hints. The base class knows only 100."""
        super().begin()
        while self.status < 200:
            self.headers = None  # type: ignore[assignment]
            super().begin()


class Connection(HTTPConnection):
    response_class = _FinalResponse
    opened: socket.socket | None = None
    """The socket. `sock` is None as soon as a reply says that it will be the last."""
    expires = 0.0
    woken = False
    _head = b""

    def open(self, tls: ssl.SSLContext | None) -> Self:
        """Connect and shake hands. Only these steps have a timeout of their own."""
        self.connect()
        if tls:
            self.sock = tls.wrap_socket(self.sock, server_hostname=self.host)
        self.sock.settimeout(None)
        self.opened = self.sock
        return self

    def begin_request(self, method: str, target: str, headers: Mapping[str, str]) -> None:
        """Check and write a request's line and headers, but send nothing yet."""
        lines = list(map(": ".join, headers.items()))
        if _LINE_BREAK.search("".join(lines)):
            raise ValueError("A header holds a line break.")
        self.putrequest(method, target, skip_host=True, skip_accept_encoding=True)
        self.endheaders()
        # `putheader` would let folded lines through, and cost a twentieth of a short request.
        self._head = self._head.removesuffix(b"\r\n") + "\r\n".join([*lines, "\r\n"]).encode()

    def send(self, data: Any) -> None:
        """Keep a request's start until its body comes, since one write costs less than two."""
        self._head = data

    def exchange(self, body: Iterator[bytes]) -> HTTPResponse:
        """Send the request that was begun, and wait for the headers of its reply."""
        head, self._head = self._head, b""
        with suppress(OSError):  # A server may refuse a request without reading all of it.
            self.sock.sendall(head + next(body, b""))
            for chunk in body:
                self.sock.sendall(chunk)
        return self.getresponse()

    def wake(self) -> None:
        """End any read or write, from another thread."""
        self.woken = True
        if self.opened:
            with suppress(OSError):
                shut_down(self.opened)


class Connections:
    """Lends connections to threads, the one that was used last first.

    Args:
        most: How many may be in use at once.
        most_idle: How many are kept for later requests.
        seconds: How long to wait for a free one, and for each step of connecting.
    """

    def __init__(self, most: int, most_idle: int, seconds: float) -> None:
        self._most, self._most_idle, self._seconds = most, most_idle, seconds
        self._lock = threading.RLock()  # The collector may close a stream while it is held.
        self._returned = threading.Condition(self._lock)
        self._in_use: set[Connection] = set()
        self._idle: deque[Connection] = deque()

    def take(self, host: Host) -> Connection:
        """Return a connection, which may still have to be opened. Give it back in any case."""
        with self._lock:
            if not (self._has_room() or self._returned.wait_for(self._has_room, self._seconds)):
                raise TimeoutError("No connection within limits.connect_seconds")
            connection = self._kept(host) or Connection(*host, timeout=self._seconds)
            self._in_use.add(connection)
            return connection

    def give_back(self, connection: Connection, *, reusable: bool) -> None:
        with self._lock:
            idle, now = self._idle, monotonic()
            if not self._has_room():
                self._returned.notify_all()
            if reusable and connection.sock and connection in self._in_use:
                connection.expires = now + KEEPALIVE_SECONDS
                idle.append(connection)
            elif connection.opened:  # Otherwise the thread that is opening it closes it.
                connection.close()
            self._in_use.discard(connection)
            while idle and (len(idle) > self._most_idle or idle[0].expires < now):
                idle.popleft().close()

    def close(self) -> None:
        """Close the idle connections, and cut the others, which their readers then close."""
        with self._lock:
            while self._idle:
                self._idle.pop().close()
            while self._in_use:
                self._in_use.pop().wake()
            self._returned.notify_all()

    def _has_room(self) -> bool:
        return len(self._in_use) < self._most

    def _kept(self, host: Host) -> Connection | None:
        for connection in tuple(reversed(self._idle)):
            if (connection.host, connection.port) == host:
                self._idle.remove(connection)
                if connection.expires > monotonic() and not is_spent(connection.sock):
                    return connection
                connection.close()
        return None
