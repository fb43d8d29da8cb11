"""Keys that stay out of messages, logs and reprs."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct
from msgspec.structs import astuple

_SHORTEST = 4
"""Anything shorter is a placeholder, and removing it would only garble messages."""


class Secret:
    """A setting of this type is redacted from everything that deltaic reports."""

    __slots__ = ("_value",)

    def __init__(self, value: str) -> None:
        self._value = value.strip()
        if not (self._value.isascii() and self._value.isprintable()):
            raise ValueError("A key may hold only printable ASCII characters")

    def reveal(self) -> str:
        return self._value

    def __bool__(self) -> bool:
        return bool(self._value)

    def __repr__(self) -> str:
        return "Secret('***')"


class Redactor:
    """Takes one provider's secrets out of text."""

    def __init__(self, settings: object) -> None:
        self._fixed = list(_secrets(settings))
        self._passing: deque[str] = deque(maxlen=16)

    def add(self, token: str) -> None:
        """Protect a credential that was fetched, not set."""
        if token not in self._passing:
            self._passing.append(token)

    def __call__(self, text: str) -> str:
        from urllib.parse import quote

        for secret in sorted([*self._fixed, *self._passing], key=len, reverse=True):
            if len(secret) >= _SHORTEST:
                for form in (secret, secret.replace("/", "\\/"), quote(secret, safe="")):
                    text = text.replace(form, "***")
        return text


def _secrets(value: object) -> Iterator[str]:
    if isinstance(value, Secret):
        yield value.reveal()
    children: Iterable[object] = ()
    if isinstance(value, Struct):
        children = astuple(value)
    elif isinstance(value, Mapping):
        children = value.values()
    elif isinstance(value, list | tuple):
        children = value
    for child in children:
        yield from _secrets(child)
