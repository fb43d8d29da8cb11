"""An HTTP request and its reply, in no HTTP library's terms."""

import zlib
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing
from typing import Any

from msgspec import Struct, field

from .._contract.errors import Failure, StreamError, malformed, over_limit
from .._contract.json import encode_json

_INFLATE_STEP = 256 * 1024


class HttpRequest(Struct, kw_only=True):
    """A protocol gives a `url` that is a path. The provider completes it, and adds its key."""

    url: str
    body: dict[str, Any] | bytes | None = None
    """A dict is sent as JSON."""
    method: str = "POST"
    headers: dict[str, str] = field(default_factory=dict)
    """With names in lower case."""
    repeatable: bool = False
    """It may go again at once if the server turns out to have closed the pooled connection."""

    def content(self) -> bytes:
        """The body as it is sent. It is encoded once, so that a signature over it holds."""
        if isinstance(self.body, dict):
            self.headers.setdefault("content-type", "application/json")
            self.body = encode_json(self.body)
        return self.body or b""

    def __repr__(self) -> str:
        return f"HttpRequest({self.method} {self.url.partition('?')[0]})"


class HttpReply:
    """A reply whose body is still to be read. Close it."""

    def __init__(
        self,
        status: int,
        headers: Mapping[str, str],
        chunks: AsyncGenerator[bytes, None],
        close: Callable[[], Awaitable[None]],
        explain: Callable[[Exception], Failure],
    ) -> None:
        self.status, self.headers = status, headers
        self._close, self._explain = close, explain
        encoding = headers.get("content-encoding", "identity").lower()
        self._chunks = chunks if encoding == "identity" else _inflate(chunks)

    async def read(self) -> bytes:
        """The next bytes, or none at the end. Raises `StreamError` if the connection fails."""
        try:
            while not (chunk := await self._chunks.__anext__()):
                pass
        except StopAsyncIteration:
            return b""
        except zlib.error:
            raise StreamError(malformed("The reply's compression cannot be read.")) from None
        except Exception as error:
            raise StreamError(self._explain(error)) from None
        return chunk

    async def read_all(self, limit: int) -> bytes:
        body = bytearray()
        while chunk := await self.read():
            body += chunk
            if len(body) > limit:
                raise StreamError(over_limit("A reply", "frame_bytes", limit))
        return bytes(body)

    async def aclose(self) -> None:
        try:
            await self._close()
        finally:
            await self._chunks.aclose()


async def _inflate(chunks: AsyncGenerator[bytes, None]) -> AsyncGenerator[bytes, None]:
    """Decompress in small steps, so that the limits see a body that expands without end."""
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
    async with aclosing(chunks):
        async for chunk in chunks:
            while not inflater.eof and (piece := inflater.decompress(chunk, _INFLATE_STEP)):
                yield piece
                chunk = inflater.unconsumed_tail
            if inflater.unused_data:
                return
