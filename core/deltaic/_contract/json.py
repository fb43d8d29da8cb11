"""JSON as providers really send it: fast, typed, and safe with halves of surrogate pairs."""

import gc
import re
from array import array
from collections.abc import Iterator
from itertools import accumulate, chain
from typing import Any, TypeVar

import msgspec

from .limits import Limits

T = TypeVar("T")

_CHUNK_BYTES = 1 << 19
_DEPTH_CHANGE = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[{]},'))
_SURROGATE_ESCAPE = re.compile(rb"\\u[dD][89a-fA-F]")

_DEEPEST = Limits().json_depth

ANY_JSON: msgspec.json.Decoder[Any] = msgspec.json.Decoder()
"""The decoder to give `decode_json` for JSON of any shape."""


def decode_json(data: bytes, decoder: msgspec.json.Decoder[T]) -> T:
    """Decode with msgspec, but keep half a surrogate pair, which the next delta completes."""
    try:
        return decoder.decode(data)
    except UnicodeError as error:
        raise msgspec.DecodeError(f"JSON is not UTF-8: {error}") from None
    except msgspec.DecodeError as error:
        if not _SURROGATE_ESCAPE.search(data):
            raise
        import json

        try:
            # These reject NaN, Infinity and 1e999, as msgspec does.
            loose = json.loads(data, parse_constant=int, parse_float=ANY_JSON.decode)
        except ValueError:
            raise error from None
    try:
        result: T = msgspec.convert(loose, decoder.type)
    except UnicodeError:
        raise msgspec.ValidationError("Half a surrogate pair stands where no text may") from None
    return result


def decode_object(data: bytes) -> dict[str, Any]:
    """Decode a client's JSON object, which is then safe to walk. `ValueError` gives the cause."""
    try:
        try:
            value = ANY_JSON.decode(data)
        except (msgspec.DecodeError, UnicodeError):  # JavaScript cuts strings inside a pair.
            value = valid_json(decode_json(data, ANY_JSON))
        level, depth = [value], 0
        # This lists what lists and dicts hold, many times faster than a scan of the text.
        while level := gc.get_referents(*level):
            if (depth := depth + 1) > _DEEPEST:
                raise RecursionError
    except RecursionError:
        raise ValueError(f"it nests more than {_DEEPEST} deep") from None
    if type(value) is not dict:
        raise ValueError("it is not a JSON object")
    return value


def _encode_other(value: object) -> Any:
    if isinstance(value, msgspec.Raw):
        return ANY_JSON.decode(value)
    if dump := getattr(value, "model_dump", None):
        return dump(mode="json", by_alias=True)
    raise TypeError(f"{type(value).__name__} cannot be written as JSON")


_encode = msgspec.json.Encoder(enc_hook=_encode_other).encode


def encode_json(value: object) -> bytes:
    """Return compact UTF-8 JSON on one line. Half a surrogate pair becomes U+FFFD."""
    try:
        return _encode(value)
    except UnicodeEncodeError:
        import json

        text = json.dumps(to_builtins(value), ensure_ascii=False, separators=(",", ":"))
        return valid_unicode(text).encode()


def escape_line_breaks(data: bytes) -> bytes:
    """Escape the characters in JSON, such as U+2028, that some clients take for line ends.

    Server-sent events do not end a line at them, but httpx and `str.splitlines` do.
    """
    if data.isascii():
        return data
    if b"\xc2" in data:  # One byte is found many times faster than two.
        data = data.replace(b"\xc2\x85", rb"\u0085")
    if b"\xe2" in data:
        data = data.replace(b"\xe2\x80\xa8", rb"\u2028").replace(b"\xe2\x80\xa9", rb"\u2029")
    return data


def to_builtins(value: object) -> Any:
    """Turn structs, dataclasses and Pydantic models into dicts, lists and plain values."""
    return msgspec.to_builtins(value, enc_hook=_encode_other)


def valid_json(value: object) -> Any:
    """Plain JSON values that any encoder can write. Half a surrogate pair becomes U+FFFD."""
    return ANY_JSON.decode(encode_json(value))


def valid_unicode(text: str) -> str:
    """Join surrogate pairs, and replace any half that is left over."""
    if str.isascii(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def json_structure(data: bytes) -> Iterator[bytes]:
    """Yield the brackets and commas of JSON text that stand outside its strings, in pieces.

    It measures text that may be too deep or too large to parse. It takes linear time, also if the
    text is not JSON, and no step holds up other threads for more than a few milliseconds.
    """
    in_string = escaped = False
    for start in range(0, len(data), _CHUNK_BYTES):
        chunk = data[start + escaped : start + _CHUNK_BYTES]
        if b"\\" in chunk:  # A replacement of the same length takes half the time.
            chunk = chunk.replace(b"\\\\", b"  ").replace(b'\\"', b"  ")
        escaped = chunk.endswith(b"\\")
        # Two quotes with no bracket or comma between them change nothing about what is in a string.
        pieces = chunk.translate(None, _NOT_STRUCTURE).replace(b'""', b"").split(b'"')
        yield b"".join(pieces[in_string::2])
        in_string ^= len(pieces) % 2 == 0


def nests_deeper(data: bytes, limit: int) -> bool:
    """Say whether JSON text is nested more than `limit` deep, without parsing it."""
    # Taking the brackets out is three times as fast as counting them.
    if len(data) < 2**20 and len(data) - len(data.replace(b"[", b"").replace(b"{", b"")) <= limit:
        return False
    changes = (array("b", each.translate(_DEPTH_CHANGE, b",")) for each in json_structure(data))
    return max(accumulate(chain.from_iterable(changes)), default=0) > limit
