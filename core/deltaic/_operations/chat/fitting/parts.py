"""Fits single parts of a request: text documents, and cache markers."""

import re
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from ...._contract.parts import CallResult, Document, Text
from ..needs import Contents
from .base import Fitting


def fit_parts(fitting: Fitting, contents: Contents) -> None:
    """Send text files as text where that is needed, and keep to the limit on cache markers."""
    media = contents.media
    if media and any(isinstance(part, Document) and part.is_text for part in media):
        _inline_text_documents(fitting)
    most = fitting.rules.max_cache_markers
    if most and contents.cache_markers > most and (extra := keep_cache_markers(fitting, most)):
        why = f"the provider takes {most} cache markers, so the first {extra} are left out"
        fitting.note("cache_markers", "dropped", why)


def keep_cache_markers(fitting: Fitting, most: int) -> int:
    """Keep only the last markers, which cover the longest prefixes, and count those removed."""
    request = fitting.request
    remaining = excess = Contents(request).cache_markers - most
    if excess <= 0:
        return 0

    def unmarked(item: Any) -> Any:
        nonlocal remaining
        if not (item.cache and remaining):
            return item
        remaining -= 1
        return replace(item, cache=False)

    if any(tool.cache for tool in request.tools):
        fitting.set(tools=tuple(map(unmarked, request.tools)))
    fitting.set(system=tuple(map(unmarked, request.system)))
    _map_parts(fitting, unmarked)
    return excess


def _inline_text_documents(fitting: Fitting) -> None:
    pattern, before = fitting.rules.text_documents, fitting.request.messages
    cites = "document.citations" in fitting.turn.protocol.carries

    def inlined(part: Any) -> Any:
        if not (isinstance(part, Document) and part.is_text):
            return part
        text, media_type = part.read_text(), (part.media_type or "").partition(";")[0].lower()
        if (pattern and re.fullmatch(pattern, media_type)) or (part.citations and cites):
            return replace(part, data=text.encode(), media_type=media_type)
        title = " ".join(filter(None, ("Document", part.name, f"({media_type})")))
        return Text(f"[{title}:]\n{text}\n[End of the document.]", cache=part.cache)

    _map_parts(fitting, inlined)
    if fitting.request.messages != before:
        fitting.note("text_documents", "translated", "a text file is sent as plain UTF-8 text")


def _has_parts(part: object) -> bool:
    return isinstance(part, CallResult) and not isinstance(part.content, str)


def _map_parts(fitting: Fitting, change: Callable[[Any], Any]) -> None:
    def changed(part: Any) -> Any:
        if _has_parts(part):
            part = replace(part, content=tuple(map(change, part.content)))
        return change(part)

    fitting.set_messages(
        replace(each, content=tuple(map(changed, each.content)))
        for each in fitting.request.messages
    )
