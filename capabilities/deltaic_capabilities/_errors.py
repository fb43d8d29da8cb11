"""The root of deltaic's exceptions, and the errors that need no request to occur."""

from collections.abc import Iterable


class DeltaicError(Exception):
    """Anything that deltaic raises on purpose."""


class UsageError(DeltaicError, ValueError):
    """The caller's input is wrong. Nothing was sent."""


class ManifestError(DeltaicError):
    """A manifest cannot be read."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence, led by a space, that names the nearest known name. Empty if none is near."""
    from difflib import get_close_matches

    matches = get_close_matches(name.lower()[:200], list(known), n=1)
    return f" Did you mean {matches[0]!r}?" if matches else ""
