"""The whole of an answer, and the record of how it was obtained."""

from typing import Any, Literal

from msgspec import Struct

from deltaic_capabilities import Plan

from .errors import Failure
from .json import to_builtins
from .messages import Message
from .parts import Action, Call, InvalidCall, Media, Part
from .prices import price_of
from .usage import Usage

FinishReason = Literal[
    "stop", "length", "tool_calls", "content_filter", "refusal", "pause", "cancelled", "other"
]


class Attempt(Struct, frozen=True, kw_only=True):
    """One try at one target."""

    model: str
    protocol: str | None = None
    seconds: float = 0
    error: Failure | None = None
    refusal: str | None = None
    """Why the target was passed over, with nothing sent."""


class Cancellation(Struct, frozen=True):
    """What came of cancelling a job. After `unsupported` or `failed`, the work may go on."""

    outcome: Literal["requested", "ended", "unsupported", "failed"]
    message: str


class Drift(Struct, frozen=True, kw_only=True):
    """Something that earlier findings rested on has changed, so they now count as unknown."""

    what: Literal["endpoint", "resolved_model", "plugin_version", "manifest_digest"]
    was: str | None
    now: str | None


class Bill(Struct, frozen=True, kw_only=True):
    """What one model turn is charged by."""

    prices_id: str | None
    models: tuple[str, ...]
    """The names under which to look for a price, in order."""
    usage: Usage
    reported: float | None
    """The provider's own figure."""

    @property
    def cost(self) -> float | None:
        if self.reported is not None or self.usage.output_tokens is None:
            return self.reported
        price = next(filter(None, (price_of(self.prices_id, name) for name in self.models)), None)
        return price.cost(self.usage) if price else None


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
    bills: tuple[Bill, ...] = ()
    """For a tool loop, one for each turn: prices have tiers, so a total cannot be priced."""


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
    awaiting: tuple[Action, ...] = ()
    """The calls on which a tool loop stopped, for approval or for the caller to carry out."""
    usage: Usage
    finish_reason: FinishReason | None
    requested_model: str
    resolved_model: str | None
    extensions: dict[str, Any]
    run: RunManifest

    @property
    def media(self) -> tuple[Media, ...]:
        """The images, videos and other files that the model made."""
        return tuple(part for part in self.parts if isinstance(part, Media))

    @property
    def cost(self) -> float | None:
        """US dollars: the provider's own figure, or the list price from `deltaic[prices]`."""
        costs = [bill.cost for bill in self.run.bills or [self.bill]]
        return None if None in costs else float(sum(filter(None, costs)))

    @property
    def bill(self) -> Bill:
        """What one turn is charged by. A turn that was cut short has no final count."""
        reported = self.extensions.get("cost")
        return Bill(
            prices_id=self.run.prices_id,
            models=(*filter(None, [self.resolved_model]), self.run.plan.model),
            usage=Usage() if self.finish_reason in (None, "cancelled") else self.usage,
            reported=reported if type(reported) in (int, float) else None,
        )

    def to_dict(self) -> dict[str, Any]:
        return {**to_builtins(self), "cost": self.cost}
