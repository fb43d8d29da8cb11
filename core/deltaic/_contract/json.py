"""JSON as providers really send it: fast, typed, and safe with halves of surrogate pairs."""

import gc
import re
from array import array
from itertools import accumulate
from typing import Any, TypeVar

import msgspec

from .limits import Limits

T = TypeVar("T")

_STRING = re.compile(rb'"[^"]*"?')
_DEPTH_CHANGE = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[{]}'))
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
    data = data.replace(b"\xc2\x85", rb"\u0085")
    return data.replace(b"\xe2\x80\xa8", rb"\u2028").replace(b"\xe2\x80\xa9", rb"\u2029")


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


def nests_deeper(data: bytes, limit: int) -> bool:
    """Say whether JSON text is nested more than `limit` deep.

    It takes linear time, and is safe on text that is not JSON.
    """
    # Taking the brackets out is three times as fast as counting them.
    if len(data) < 2**20 and len(data) - len(data.replace(b"[", b"").replace(b"{", b"")) <= limit:
        return False
    # Only quotes and brackets matter, and a pattern is ten times slower to pass over the rest.
    if b"\\" in data:
        data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    changes = array("b", _STRING.sub(b"", data.translate(_DEPTH_CHANGE, _NOT_STRUCTURE)))
    return max(accumulate(changes), default=0) > limit
