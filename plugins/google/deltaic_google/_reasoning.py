"""`Request.reasoning` in Gemini's terms: a level or a budget, as the model takes it."""

from deltaic import UsageError
from deltaic.plugin import Turn

from ._media import to_base64

STAND_IN = "skip_thought_signature_validator"
"""Google's documented signature for a call that Gemini did not make."""
STAND_IN_BASE64 = to_base64(STAND_IN.encode())
"""The same as Google's SDK sends it, which is the form that Interactions is known to take."""

_AUTOMATIC = -1


def thinking(turn: Turn, *, takes: str | None = None) -> str | int | None:
    """A level, a budget, or None to leave the amount to the model."""
    asked, takes = turn.request.reasoning, takes or turn.quirks.get("thinking")
    if asked is True:
        if turn.profile.value("reasons_by_default") is not False:
            return None
        return _AUTOMATIC if takes == "budget" else "high"
    if not asked:
        return None if asked is None else 0
    if takes != ("budget" if isinstance(asked, str) else "level"):
        return asked

    efforts = turn.profile.value("reasoning_efforts")
    budgets: dict[str, int] = {
        effort: tokens
        for effort, tokens in turn.quirks.get("effort_budgets", {}).items()
        if not efforts or effort in efforts
    }
    if isinstance(asked, str) and asked in budgets:
        return budgets[asked]
    if isinstance(asked, int) and budgets:
        within = [effort for effort, tokens in budgets.items() if tokens <= asked]
        return within[-1] if within else next(iter(budgets))
    raise UsageError(
        f"{turn.model} takes reasoning as a {takes}, and the quirk `effort_budgets` has none for "
        f"{asked!r}."
    )
