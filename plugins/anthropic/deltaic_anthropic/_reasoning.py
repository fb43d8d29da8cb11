"""Turns `Request.reasoning` into the kind of thinking that a model takes."""

from typing import Any

from deltaic import UsageError
from deltaic.plugin import Turn

EFFORTS = ("low", "medium", "high", "xhigh", "max")

_LEAST = 1024
_BUDGETS = {
    "minimal": _LEAST,
    "low": 2048,
    "medium": 8192,
    "high": 16_384,
    "xhigh": 32_768,
    "max": 65_536,
}
"""Our own rate of exchange, for a model that takes only budgets or only efforts."""


def output_fields(turn: Turn) -> dict[str, Any]:
    """The output limit and the thinking, which must fit inside it."""
    wanted, given = turn.request.reasoning, turn.request.max_tokens
    limit = turn.profile.output_limit if given is None else given
    if wanted is None:
        return {"max_tokens": limit}
    if wanted is False:
        off = turn.quirks.get("thinking_off", "disabled")
        return {"max_tokens": limit, "thinking": {"type": off}}

    types = turn.quirks.get("thinking_types", ["enabled"])
    exact = type(wanted) is int
    if "adaptive" in types and not (exact and "enabled" in types):
        # Newer models hide their thinking unless they are asked to show it.
        fields = {"max_tokens": limit, "thinking": {"type": "adaptive", "display": "summarized"}}
        if wanted is not True:
            fields["output_config"] = {"effort": _effort(_tokens(wanted), turn)}
        return fields

    budget = _tokens(wanted)
    if given is None and not turn.profile.value("output_tokens"):
        limit += budget  # The default limit is meant for the answer alone.
    if not exact:
        budget = max(_LEAST, min(budget, limit // 2))
    if not _LEAST <= budget < limit:
        raise UsageError(
            f"A reasoning budget must be at least {_LEAST} tokens and less than max_tokens. "
            f"The budget is {budget}, and max_tokens is {limit}."
        )
    return {"max_tokens": limit, "thinking": {"type": "enabled", "budget_tokens": budget}}


def _tokens(wanted: str | int) -> int:
    if isinstance(wanted, str):
        return _BUDGETS[wanted]
    return _BUDGETS["medium"] if wanted is True else wanted


def _effort(tokens: int, turn: Turn) -> str:
    """The least of the model's efforts that covers a budget, or else its greatest."""
    known = turn.profile.value("reasoning_efforts") or ()
    efforts = [each for each in EFFORTS if each in known] or list(EFFORTS)
    return next((each for each in efforts if _BUDGETS[each] >= tokens), efforts[-1])
