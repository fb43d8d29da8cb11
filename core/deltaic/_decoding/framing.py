"""Framers cut a body into frames, however it was split into reads."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import lru_cache
from io import BytesIO

from msgspec import Struct

_LF, _CR = b"\n\r"
_USUAL_STARTS = b"{["


class Frame(Struct, gc=False):
    """One message of a stream."""

    data: bytes
    name: str = ""
    """The SSE event's name, or the like."""
    bare: bool = False
    """True for data outside the stream's framing: a whole reply, or an error in the body."""
    binary: bool = False
    """It is not text at all, such as a piece of a sound."""


class Framer(ABC):
    """Cuts a body into frames. Raise `StreamError` for bytes that cannot be framed."""

    @abstractmethod
    def feed(self, chunk: bytes) -> Iterable[Frame]:
        """Take a read, which is never empty, and give the frames that it completes."""

    @abstractmethod
    def flush(self) -> Iterable[Frame]:
        """Give what is left at the end of the body. If it does not decode, the body was cut."""

    @property
    @abstractmethod
    def pending(self) -> int:
        """The size of the frame in progress, which is held to `limits.frame_bytes`."""


class WholeBody(Framer):
    """A plain reply is one frame."""

    def __init__(self) -> None:
        self._body = BytesIO()  # Unlike a bytearray, it gives its bytes without copying them.

    def feed(self, chunk: bytes) -> Iterable[Frame]:
        self._body.write(chunk)
        return ()

    def flush(self) -> Iterable[Frame]:
        return [Frame(self._body.getvalue(), bare=True)]

    @property
    def pending(self) -> int:
        return self._body.tell()


class _LineFramer(Framer):
    """Cuts bytes into lines at LF, CR or CRLF. Splitting bytes keeps U+2028 from ending a line."""

    def __init__(self) -> None:
        self._partial = bytearray()
        self._after_cr = False

    def _lines(self, chunk: bytes) -> list[bytes]:
        last = chunk[-1]
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = last == _CR
        lines = chunk.splitlines()
        rest = b"" if last in (_LF, _CR) else lines.pop()
        if self._partial and lines:
            self._partial += lines[0]
            lines[0] = bytes(self._partial)
            self._partial.clear()
        if rest:
            self._partial += rest
        return lines


class NDJSON(_LineFramer):
    """The framer for a stream with one JSON value on each line."""

    def feed(self, chunk: bytes) -> Iterable[Frame]:
        """Take a read, and give a frame for each line that it completes."""
        return [Frame(line) for line in self._lines(chunk) if line.strip()]

    def flush(self) -> Iterable[Frame]:
        """Give the last line, if the body does not end in a line break."""
        return self.feed(b"\n")

    @property
    def pending(self) -> int:
        """The size in bytes of the frame in progress."""
        return len(self._partial)


@lru_cache(maxsize=256)
def _event_name(lines: bytes) -> str | None:
    """Return the name, if the lines before an event's data are one plain `event` field."""
    found = re.fullmatch(rb"event: ([\w.-]+)\n", lines)
    return found[1].decode() if found else None


class SSE(_LineFramer):
    """Server-sent events.

    The standard says to ignore lines that are not fields. Providers write errors there, and a
    damaged line would be lost data, so each run of such lines is handed on as a bare frame.
    """

    _FIELDS = (b"data", b"event", b"id", b"retry")

    def __init__(self) -> None:
        super().__init__()
        self._name = ""
        self._data: bytes | bytearray = b""
        self._stray = bytearray()

    def feed(self, chunk: bytes) -> Iterable[Frame]:
        """Cut the usual events out whole, which is twice as fast as reading them line by line."""
        if _CR in chunk or self._after_cr:
            return self._feed_lines(chunk)
        frames: list[Frame] = []
        *events, rest = chunk.split(b"\n\n")
        between_events = not (self._partial or self._data or self._name or self._stray)
        for event in events:
            before, _, data = event.partition(b"data: ")
            if between_events and data and data[0] in _USUAL_STARTS and _LF not in data:
                if not before:
                    frames.append(Frame(data))
                    continue
                if len(before) < 128 and (name := _event_name(before)):
                    frames.append(Frame(data, name))
                    continue
            frames += self._feed_lines(event + b"\n\n")
            between_events = True
        return frames + self._feed_lines(rest) if rest else frames

    def _feed_lines(self, chunk: bytes) -> list[Frame]:
        frames = []
        for line in self._lines(chunk):
            field, _, value = line.partition(b":")
            if field and field not in self._FIELDS:
                self._stray += line + b"\n"
                continue
            if self._stray:
                if not self._stray.isspace():
                    frames.append(Frame(bytes(self._stray), bare=True))
                self._stray.clear()
            if not line:
                if data := self._data:
                    frames.append(Frame(data if type(data) is bytes else bytes(data), self._name))
                self._name, self._data = "", b""
            elif field == b"data":
                if self._data:
                    self._continue(value.removeprefix(b" "))
                else:
                    self._data = value.lstrip()
            elif field == b"event":
                self._name = value.strip().decode(errors="replace")
        return frames

    def _continue(self, line: bytes) -> None:
        if type(self._data) is bytes:  # Growing bytes line by line would take quadratic time.
            self._data = bytearray(self._data)
        self._data += b"\n" + line

    def flush(self) -> Iterable[Frame]:
        """Give the event that was in progress when the body ended."""
        if self._partial and any(field.startswith(self._partial) for field in self._FIELDS):
            return [Frame(b"")]
        return self.feed(b"\r\n\r\n")

    @property
    def pending(self) -> int:
        """The size in bytes of the frame in progress."""
        return len(self._partial) + len(self._data) + len(self._stray)
