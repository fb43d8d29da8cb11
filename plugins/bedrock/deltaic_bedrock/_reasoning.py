"""Turns `Request.reasoning` into the fields that a model's quirks name."""

from typing import get_args

from msgspec import Struct, field

from deltaic import UsageError
from deltaic.plugin import Effort, Turn

from ._history import Json

# Our own rate of exchange, for a model that takes only budgets or only efforts.
_BUDGETS = dict(zip(get_args(Effort), (1024, 2048, 8192, 16_384, 32_768, 65_536), strict=True))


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
        return Asked(on | {path: _budget(wanted, limit or turn.profile.output_limit)})
    if wanted is True and "reasoning_on" in quirks:
        return Asked(on)
    effort = _effort(_tokens(wanted), turn)
    if path := quirks.get("effort_field"):
        return Asked(on | {path: effort})
    return Asked(on, effort)


def _tokens(wanted: str | int) -> int:
    level = "medium" if wanted is True else wanted
    return _BUDGETS[level] if isinstance(level, str) else level


def _budget(wanted: str | int, limit: int) -> int:
    least, budget = _BUDGETS["minimal"], _tokens(wanted)
    if type(wanted) is not int:  # The caller named no number, so half is left for the answer.
        budget = max(least, min(budget, limit // 2))
    if least <= budget < limit:
        return budget
    raise UsageError(
        f"The reasoning budget is {budget} tokens. It must be at least {least}, and less than "
        f"max_tokens, which is {limit}."
    )


def _effort(tokens: int, turn: Turn) -> str:
    """The least of the model's efforts that covers a budget, or else its greatest."""
    efforts = turn.profile.value("reasoning_efforts") or list(_BUDGETS)[1:]
    enough = [name for name, budget in _BUDGETS.items() if name in efforts and budget >= tokens]
    return str(enough[0] if enough else efforts[-1])
