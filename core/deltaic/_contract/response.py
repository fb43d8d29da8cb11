"""The whole of an answer, and the record of how it was obtained."""

from typing import Any, Literal

from msgspec import Struct

from deltaic_capabilities import Plan

from .errors import Failure
from .json import to_builtins
from .messages import Message
from .parts import Call, ClientAction, InvalidCall, Part

FinishReason = Literal[
    "stop", "length", "tool_calls", "content_filter", "refusal", "pause", "cancelled", "other"
]


class Usage(Struct, frozen=True, kw_only=True):
    """Tokens as the provider counted them. What it did not report is None."""

    input_tokens: int | None = None
    """Cache reads and writes included."""
    output_tokens: int | None = None
    """Reasoning included."""
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None

    def __or__(self, newer: "Usage") -> "Usage":
        """These counts, brought up to date by a later report on the same request."""
        counts = {name: getattr(newer, name) for name in self.__struct_fields__}
        return Usage(**{k: getattr(self, k) if v is None else v for k, v in counts.items()})

    def __add__(self, other: "Usage") -> "Usage":
        """The counts of two requests together. A total is unknown if either side's is."""
        counts = {}
        for name in self.__struct_fields__:
            both = getattr(self, name), getattr(other, name)
            known = [count for count in both if count is not None]
            if len(known) == 2 or (known and name not in ("input_tokens", "output_tokens")):
                counts[name] = sum(known)
        return Usage(**counts)


class Attempt(Struct, frozen=True, kw_only=True):
    """One try at one target."""

    model: str
    protocol: str | None = None
    seconds: float = 0
    error: Failure | None = None
    refusal: str | None = None
    """Why the target was passed over, with nothing sent."""


class Drift(Struct, frozen=True, kw_only=True):
    """Something that earlier findings rested on has changed, so they now count as unknown."""

    what: Literal["endpoint", "resolved_model", "plugin_version", "manifest_digest"]
    was: str | None
    now: str | None


class RunManifest(Struct, frozen=True, kw_only=True):
    """What was run, exactly."""

    provider: str
    protocol: str
    api_version: str | None = None
    requested_model: str
    resolved_model: str | None = None
    plugin_version: str | None = None
    manifest_version: str | None = None
    manifest_digest: str | None = None
    prices_id: str | None = None
    plan: Plan
    attempts: tuple[Attempt, ...] = ()
    drift: tuple[Drift, ...] = ()


class Response(Struct, frozen=True, kw_only=True):
    """The fold of a stream's events. After an error, `finish_reason` is None."""

    parts: tuple[Part, ...]
    """Everything that arrived, in the order of the events' `index`."""
    text: str
    reasoning: str
    tool_calls: tuple[Call, ...]
    invalid_calls: tuple[InvalidCall, ...]
    parsed: Any
    """The validated answer to a `schema`."""
    message: Message
    """The answer as valid input for any provider."""
    messages: tuple[Message, ...]
    """What to add to the conversation: `message`, or everything that a tool loop added."""
    awaiting: tuple[Call | ClientAction, ...] = ()
    """The calls on which a tool loop stopped, for approval or for the caller to carry out."""
    usage: Usage
    finish_reason: FinishReason | None
    requested_model: str
    resolved_model: str | None
    extensions: dict[str, Any]
    run: RunManifest

    @property
    def cost(self) -> float | None:
        """US dollars: the provider's own figure, or the list price from `deltaic[prices]`."""
        from .prices import cost_of

        return cost_of(self)

    def to_dict(self) -> dict[str, Any]:
        return {**to_builtins(self), "cost": self.cost}
