"""AWS's binary event stream.

A message is a prelude (its whole length, its headers' length, and their CRC), the headers, a
payload, and a CRC of all that.
"""

import struct
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from zlib import crc32

from deltaic import StreamError
from deltaic.plugin import Frame, Framer, encode_json, malformed

FAILED = "!"
"""Goes before the name of a frame that is an exception, not an event."""

_PRELUDE = struct.Struct(">III")
_OVERHEAD = 16
_MOST_HEADER_BYTES = 128 * 1024
_STRING, _BYTES = 7, 6
_FIXED_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


class EventStream(Framer):
    def __init__(self) -> None:
        self._buffer = bytearray()
        self._expected = 0

    def feed(self, chunk: bytes) -> Iterator[Frame]:
        buffer = self._buffer
        buffer += chunk
        while len(buffer) >= max(self._expected, _PRELUDE.size):
            size, header_size, checksum = _PRELUDE.unpack_from(buffer)
            if crc32(buffer[:8]) != checksum:
                if buffer.startswith(b'{"'):  # JSON in place of a frame, which `flush` gives.
                    return
                raise _broken("The reply is damaged, or is not an AWS event stream.")
            if header_size > min(size - _OVERHEAD, _MOST_HEADER_BYTES):
                raise _broken("A frame of the stream has an impossible length.")
            if len(buffer) < size:
                self._expected = size
                return
            message, self._expected = bytes(buffer[: size - 4]), 0
            if crc32(message) != int.from_bytes(buffer[size - 4 : size]):
                raise _broken("A frame of the stream fails its checksum.")
            del buffer[:size]
            start = _PRELUDE.size + header_size
            name, stand_in = _describe(message[_PRELUDE.size : start])
            yield Frame(stand_in or message[start:], name)

    def flush(self) -> Iterable[Frame]:
        if self._buffer.startswith(b"{") and not self._expected:
            return [Frame(bytes(self._buffer), bare=True)]
        return [Frame(b"", "contentBlockDelta")] if self._buffer else []  # It was cut.

    @property
    def pending(self) -> int:
        """The length that the prelude claims, so that one over the limit fails at once."""
        return self._expected or len(self._buffer)


def encode(headers: Mapping[str, str], payload: bytes) -> bytes:
    block = b""
    for name, value in headers.items():
        text = value.encode()
        block += bytes([len(name)]) + name.encode() + struct.pack(">BH", _STRING, len(text)) + text
    lengths = struct.pack(">II", _OVERHEAD + len(block) + len(payload), len(block))
    message = lengths + crc32(lengths).to_bytes(4) + block + payload
    return message + crc32(message).to_bytes(4)


@lru_cache(maxsize=32)  # Nearly every frame has the same headers.
def _describe(block: bytes) -> tuple[str, bytes]:
    """A frame's name, and a payload for one that has its message in a header."""
    try:
        headers = dict(_string_headers(block))
    except (IndexError, KeyError):
        raise _broken("A frame of the stream has headers that cannot be read.") from None
    match headers.get(":message-type"):
        case "exception":
            return FAILED + headers.get(":exception-type", ""), b""
        case "error":
            payload = encode_json({"message": headers.get(":error-message")})
            return FAILED + headers.get(":error-code", ""), payload
    if ":event-type" not in headers:
        raise _broken("A frame of the stream has no type.")
    return headers[":event-type"], b""


def _string_headers(block: bytes) -> Iterator[tuple[str, str]]:
    at = 0
    while at < len(block):
        name_end = at + 1 + block[at]
        name, kind, start = block[at + 1 : name_end], block[name_end], name_end + 1
        if kind in (_STRING, _BYTES):
            size, start = int.from_bytes(block[start : start + 2]), start + 2
        else:
            size = _FIXED_SIZES[kind]
        if (at := start + size) > len(block):
            raise IndexError
        if kind == _STRING:
            yield name.decode(errors="replace"), block[start:at].decode(errors="replace")


def _broken(message: str) -> StreamError:
    return StreamError(malformed(message))
