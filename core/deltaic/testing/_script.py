"""Scripted answers, which the fake provider and the simulator both play."""

import re
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from msgspec import Struct, field

from .._contract.errors import Failure
from .._contract.json import encode_json
from .._contract.request import Request
from .._contract.response import Usage
from .._decoding.signals import StopReason


class ScriptedCall(Struct, frozen=True):
    """A tool call. Arguments that are text are sent as they are, even if they are not JSON."""

    name: str
    arguments: dict[str, Any] | str = field(default_factory=dict)
    id: str | None = None

    @property
    def text(self) -> str:
        return (
            self.arguments
            if isinstance(self.arguments, str)
            else encode_json(self.arguments).decode()
        )


class Reply(Struct, frozen=True):
    """One scripted answer: reasoning, then text, then calls, then an ending."""

    text: str | Sequence[str] = ""
    """A string arrives a word at a time. A list gives the deltas exactly."""
    calls: Sequence[ScriptedCall] = ()
    reasoning: str | Sequence[str] = ""
    signature: str | None = None
    """The opaque state on the reasoning."""
    finish: StopReason | None = "stop"
    """None cuts the stream short."""
    error: Failure | None = None
    """Ends the answer in place of `finish`. With no content before it, it is an HTTP error."""
    usage: Usage | None = None
    model: str | None = None
    """The resolved model, if it is not the requested one."""
    delay: float = 0
    """Seconds before each delta."""


Script = Reply | str | Callable[[Request], "Reply | str"]


def deltas(text: str | Sequence[str]) -> Sequence[str]:
    return re.findall(r"\s*\S+|\s+", text) if isinstance(text, str) else text


def fragments(text: str, size: int = 20) -> list[str]:
    return [text[start : start + size] for start in range(0, len(text), size)]


def echo(request: Request) -> str:
    return f"This is a scripted answer to: {request.messages[-1].text}"


class Player:
    """Gives a script's replies in order. The last one repeats."""

    def __init__(self, script: Iterable[Script]) -> None:
        self._script = list(script) or [echo]
        self._lock = threading.Lock()

    def next(self, request: Request) -> Reply:
        with self._lock:
            step = self._script.pop(0) if len(self._script) > 1 else self._script[0]
        reply = step(request) if callable(step) else step
        return Reply(reply) if isinstance(reply, str) else reply
