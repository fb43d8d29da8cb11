"""Tools for testing an application or a plugin with no key and no network."""

from ._fake import Fake
from ._script import Reply, ScriptedCall

__all__ = [
    "Fake",
    "Reply",
    "ScriptedCall",
]
