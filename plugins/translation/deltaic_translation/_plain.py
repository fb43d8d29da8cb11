"""Tells the histories that need neither `Rules.check_messages` nor `StateSigner.restore`."""

from collections.abc import Iterable, Sequence
from itertools import chain
from operator import attrgetter

from deltaic import Call, CallResult, Message, Part, Text

from ._signing import SIGNED_ID

_content_of, _extra_of = attrgetter("content"), attrgetter("extra")


def is_plain(messages: Sequence[Message]) -> bool:
    """Whether messages hold only text, calls and results, with no state and no protocol's fields.

    Such messages name no address and carry nothing signed, so one pass can stand in for several.
    """
    parts = chain.from_iterable(map(_content_of, messages))
    return not any(map(_extra_of, messages)) and _are_plain(parts)


def _are_plain(parts: Iterable[Part]) -> bool:
    for part in parts:
        if part.state or part.extra:
            return False
        if type(part) is Call:
            if SIGNED_ID in part.id:
                return False
        elif type(part) is CallResult:
            if not (isinstance(part.content, str) or _are_plain(part.content)):
                return False
        elif type(part) is not Text:
            return False
    return True
