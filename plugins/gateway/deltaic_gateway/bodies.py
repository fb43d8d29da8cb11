"""Measures a JSON body before it is parsed, since the time to parse it grows with its shape."""

from deltaic.plugin import json_structure, nests_deeper

from .rejections import Rejection

_ROUGHLY_COUNTED_BYTES = 1 << 19
_VALUES_FOR_EACH_OBJECT = 10
_NOT_COUNTED = bytes(set(range(256)) - set(b"[{,"))


def is_surely_within(body: bytes, most_objects: int) -> bool:
    """Whether a body has few objects and values even if the signs in its strings are counted.

    This takes a sixth of the time of `check_shape`, and says nothing about depth.
    """
    if len(body) > _ROUGHLY_COUNTED_BYTES:
        return False
    signs = body.translate(None, _NOT_COUNTED)
    values = signs.count(b",")
    return len(signs) - values <= most_objects and values <= most_objects * _VALUES_FOR_EACH_OBJECT


def check_shape(body: bytes, most_objects: int, deepest: int, what: str = "body") -> int:
    """Return a rough count of a body's objects. It takes linear time, also if the body is not JSON.

    Raises:
        Rejection: If the body nests too deep, or holds too many objects or values.
    """
    if len(body) < 2048 and body.count(b"[") + body.count(b"{") <= min(deepest, most_objects):
        return 0
    objects = values = 0
    brackets = b""
    for structure in json_structure(body):
        values += structure.count(b",")
        objects += structure.count(b"[") + structure.count(b"{")
        brackets = (brackets + structure.replace(b",", b""))[: 2 * most_objects]
        if too_many := objects > most_objects or values > most_objects * _VALUES_FOR_EACH_OBJECT:
            break
    if nests_deeper(brackets, deepest):
        raise Rejection(400, f"The {what}'s JSON is nested more than {deepest} deep.")
    if too_many:
        raise Rejection(
            413,
            f"The {what} holds more than {most_objects:,} JSON objects and arrays, or more "
            f"than {most_objects * _VALUES_FOR_EACH_OBJECT:,} values. Send less, or ask the "
            f"gateway's operator to raise `{what}_objects`.",
        )
    return max(objects, values // _VALUES_FOR_EACH_OBJECT)
