"""A client's connections in one event loop, or among threads, over whichever backend suits them."""

import threading
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import httpx
from msgspec.structs import replace

from .._contract.errors import StreamError
from .backend import Backend, Channel, Outgoing, explain
from .bodies import StreamedBody
from .context import IOContext
from .environment import proxy_for
from .reuse import HostReuse
from .wire import HttpReply, HttpRequest, decompressed

_HEADERS = {"user-agent": "deltaic", "accept": "*/*", "accept-encoding": "identity"}


class Pool:
    """It opens one backend for each channel in use. A user's own transport takes no proxy."""

    def __init__(self, open_backend: Callable[[Channel], Backend], *, proxies: bool) -> None:
        self._open_backend, self._proxies = open_backend, proxies
        self._backends: dict[Channel, Backend] = {}
        self._lock = threading.Lock()
        self._route = lru_cache(maxsize=256)(self._find_route)
        self._host = lru_cache(maxsize=256)(lambda origin: HostReuse())

    async def send(self, request: HttpRequest, io: IOContext) -> HttpReply:
        host = self._host(request.url.partition("//")[2].partition("/")[0])
        reuse = await host.allows_reuse(io)
        body = request.body if isinstance(request.body, StreamedBody) else request.content()
        try:
            backend, address, authority = self._route(request.url, reuse)
        except httpx.InvalidURL as error:
            raise StreamError(explain(error, sent=False)) from None
        headers = {"host": authority, **_HEADERS, **request.headers}
        if isinstance(body, StreamedBody):
            headers.setdefault("content-type", body.media_type)
            headers["content-length"] = str(body.size)
        elif body or request.method != "GET":
            headers["content-length"] = str(len(body))
        outgoing = Outgoing(request.method, address, headers, body)
        try:
            reply = await backend.send(outgoing, io)
        except Exception as error:
            failure = explain(error, sent=outgoing.sent)
            # A server may close a kept connection just as it is reused, so a retry need not wait.
            if host.note_loss() and failure.type != "timeout":
                failure = replace(failure, retry_after=0)
            raise outgoing.unreadable or StreamError(failure) from None
        host.answered, streamed = True, "content-length" not in reply.headers
        if reuse and streamed not in host.trusted and _promises_to_stay(reply):
            reply.on_end(partial(host.watch, streamed))
        return decompressed(reply)

    async def aclose(self) -> None:
        for backend in self._forget():
            await backend.aclose()

    def abandon(self) -> None:
        for backend in self._forget():
            backend.abandon()

    def _find_route(self, address: str, reuse: bool) -> tuple[Backend, Any, str]:
        url = httpx.URL(address)
        if url.scheme not in ("http", "https"):
            raise httpx.InvalidURL("The address does not begin with http:// or https://")
        channel = Channel(
            url.scheme == "https", proxy_for(address) if self._proxies else None, reuse
        )
        with self._lock:
            if channel not in self._backends:
                self._backends[channel] = self._open_backend(channel)
            backend = self._backends[channel]
        return backend, backend.address(url), url.netloc.decode()

    def _forget(self) -> list[Backend]:
        backends, self._backends = list(self._backends.values()), {}
        self._route.cache_clear()
        return backends


def _promises_to_stay(reply: HttpReply) -> bool:
    return reply.status < 300 and reply.headers.get("connection", "").lower() != "close"
