"""Turns `Request.reasoning` into the fields that a model's quirks name."""

from msgspec import Struct, field

from deltaic import UsageError
from deltaic.plugin import Json, Turn, reasoning_budget, reasoning_effort


class Asked(Struct):
    fields: Json = field(default_factory=dict)
    """The model's own fields, with dots for nesting."""
    effort: str | None = None
    """Converse's own field, which is tried for a model whose fields are not known."""


def ask_to_reason(turn: Turn, limit: int | None) -> Asked:
    wanted, quirks = turn.request.reasoning, turn.quirks
    if not wanted:
        if "reasoning_off" not in quirks:
            raise UsageError(
                f"It is not known how to turn off the reasoning of {turn.model}. Leave out "
                "`reasoning`, or give the model's own fields as the quirk `reasoning_off`."
            )
        return Asked(quirks["reasoning_off"])
    on = quirks.get("reasoning_on", {})
    if path := quirks.get("budget_field"):
        return Asked(on | {path: reasoning_budget(wanted, limit or turn.profile.output_limit)})
    if wanted is True and "reasoning_on" in quirks:
        return Asked(on)
    effort = reasoning_effort(wanted, turn.profile.value("reasoning_efforts"))
    if path := quirks.get("effort_field"):
        return Asked(on | {path: effort})
    return Asked(on, effort)
