"""Tools for testing an application or a plugin with no key and no network."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._fake import Fake
from ._script import FAULTS, Fault, Reply, ScriptedCall

if TYPE_CHECKING:
    from ._answers import Answer
    from ._simulator import Received, Simulator

__all__ = [
    "FAULTS",
    "Answer",
    "Fake",
    "Fault",
    "Received",
    "Reply",
    "ScriptedCall",
    "Simulator",
]

# The `fake` provider lives in this package, and using it should not import an HTTP server.
_LATE = {
    "Answer": "_answers",
    "Received": "_simulator",
    "Simulator": "_simulator",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LATE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_LATE[name]}"), name)
