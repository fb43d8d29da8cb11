"""Reads one HTTP reply as signals: it picks the framing, applies the limits, and detects a cut."""

import codecs
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import msgspec

from .._contract.errors import Failure, malformed, over_limit, transport_failure
from .._contract.json import ANY_JSON, decode_json, nests_deeper, valid_json
from .._contract.limits import MIB, Limits
from .decoder import Decoder, http_failure
from .framing import Frame, Framer, WholeBody
from .signals import Raw, Signal

CUT = transport_failure("cut", "The reply ended before the provider said that it was finished.")

_ERROR_BODY_BYTES = MIB
_PAGE = re.compile(rb"\s*<(?:!doctype|html)(?:.*?<title>([^<]*))?", re.IGNORECASE | re.DOTALL)
_JSON_TYPE = re.compile(r"[^;]*[/+]json\s*(;|$)", re.IGNORECASE)
_UNREADABLE = msgspec.DecodeError, RecursionError, UnicodeError
"""msgspec raises the last when it converts half a surrogate pair to anything but text."""


class Reader:
    """Turns the bytes of one reply into signals. Get one from `Turn.reader`.

    `redact` is given only when raw payloads are wanted.
    """

    def __init__(
        self,
        framer: Framer,
        decoder: Decoder,
        limits: Limits,
        *,
        status: int = 200,
        headers: Mapping[str, str] | None = None,
        redact: Callable[[str], str] | None = None,
    ) -> None:
        self._framer, self._decoder, self._limits = framer, decoder, limits
        self._status, self._headers, self._redact = status, headers or {}, redact
        self._size = 0
        self._surely_within = min(limits.frame_bytes, 2 * limits.json_depth)
        """A frame of up to this size can be neither too long nor too deep."""
        self._error_body = bytearray()
        self._head: bytes | None = b""
        """The start of the body, until it shows how the body is framed."""
        if status < 300 and (chosen := decoder.begin(self._headers)):
            self._framer, self._head = chosen, None

    def feed(self, chunk: bytes) -> Iterator[Signal]:
        """Take the next bytes of the body, and yield the signals that they complete."""
        limits = self._limits
        self._size += len(chunk)
        if self._head is not None:
            if self._status >= 300:
                self._error_body += chunk
                if self._size > _ERROR_BODY_BYTES:
                    yield self._http_error()
                return
            chunk = self._choose_framing(self._head + chunk)
        if chunk:
            yield from self.frames(self._framer.feed(chunk))
        if self._framer.pending > limits.frame_bytes:
            yield over_limit("A frame", "frame_bytes", limits.frame_bytes)
        if self._size > limits.response_bytes:
            yield over_limit("The response", "response_bytes", limits.response_bytes)

    def end(self, failure: Failure | None = None) -> Iterator[Signal]:
        """Yield the last signals. `failure` is the transport's, if the body did not end cleanly."""
        if self._status >= 300:
            yield self._http_error()
            return
        yield from self.frames(self._framer.flush(), last=True)
        yield from [failure] if failure else self._decoder.end()

    def frames(self, frames: Iterable[Frame], *, last: bool = False) -> Iterator[Signal]:
        """Decode frames. A transport that frames its own messages enters here."""
        decoder, most, depth = self._decoder, self._limits.frame_bytes, self._limits.json_depth
        surely_within = self._surely_within
        for frame in frames:
            data = frame.data
            if frame.binary:
                yield from decoder.event(frame)
                continue
            if len(data) > surely_within:
                if len(data) > most:
                    yield over_limit("A frame", "frame_bytes", most)
                    return
                if nests_deeper(data, depth):
                    yield over_limit("The nesting of a frame's JSON", "json_depth", depth)
                    return
            if self._redact:
                yield Raw(_payload(self._redact(data.decode(errors="replace"))))
            try:
                yield from decoder.whole(data) if frame.bare else decoder.event(frame)
            except _UNREADABLE as error:
                yield CUT if last and _may_be_cut(frame, error) else _unreadable(frame, error)
                return

    def _choose_framing(self, head: bytes) -> bytes:
        """Return the start of the body, once it shows whether this is plain JSON or a stream."""
        if codecs.BOM_UTF8.startswith(head):
            self._head = head
            return b""
        start = head.removeprefix(codecs.BOM_UTF8)
        if _JSON_TYPE.match(self._headers.get("content-type", "")):
            if not (start := start.lstrip()):
                self._head = b""  # Some hosts keep a plain request alive with white space.
                return b""
            if start.startswith((b"{", b"[")):
                self._framer = WholeBody()
        self._head = None
        return start

    def _http_error(self) -> Failure:
        body = bytes(self._error_body[:_ERROR_BODY_BYTES])
        try:
            failure = self._decoder.error(self._status, self._headers, body)
        except _UNREADABLE:
            failure = http_failure(self._status, body)
        advice = {"true": True, "false": False}.get(self._headers.get("x-should-retry", ""))
        retryable = failure.retryable if advice is None else advice
        delay = _retry_after(self._headers)
        return msgspec.structs.replace(
            failure,
            status=self._status,
            retryable=retryable and failure.type != "billing",
            retry_after=failure.retry_after if delay is None else delay,
        )


def _payload(text: str) -> Any:
    try:
        return valid_json(decode_json(text.encode(), ANY_JSON))
    except msgspec.DecodeError:
        return text


def _may_be_cut(frame: Frame, error: Exception) -> bool:
    closed = frame.data[-16:].rstrip().endswith((b"}", b"]")) and "truncated" not in str(error)
    if closed or isinstance(error, msgspec.ValidationError):
        return False
    start = frame.data[:16].lstrip()
    return start.startswith((b"{", b"[")) or not (start or frame.bare)


def _unreadable(frame: Frame, error: Exception) -> Failure:
    """Describe a frame without quoting it, since errors are logged and it may hold the answer."""
    detail = f"{error} (in {len(frame.data):,} bytes). With include_raw=True, the events show them."
    if not frame.bare:
        message = "A frame of the stream cannot be read."
    else:
        message = "The reply is not in this protocol. Check the base URL."
        if page := _PAGE.match(frame.data[:8192]):
            detail = f"It is a web page: {(page[1] or b'').decode(errors='replace')}"
    return msgspec.structs.replace(malformed(message), detail=detail)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, scale in (
        ("retry-after-ms", 0.001),
        ("retry-after", 1),
        ("x-amz-retry-after", 0.001),
    ):
        if (value := headers.get(name, "")).replace(".", "", 1).isdecimal():
            return float(value[:12]) * scale
    # An HTTP date is measured from any Date header of the server's, since our clock may be off.
    from email.utils import parsedate_to_datetime as parse

    try:
        now = parse(headers["date"]).timestamp() if "date" in headers else time.time()
        return max(0, parse(headers["retry-after"]).timestamp() - now)
    except (KeyError, OverflowError, TypeError, ValueError):
        return None
