"""Turns `Request.reasoning` into the kind of thinking that a model takes."""

from typing import Any

from deltaic.plugin import Turn, reasoning_budget, reasoning_effort, reasoning_tokens

EFFORTS = ("low", "medium", "high", "xhigh", "max")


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
            known = turn.profile.value("reasoning_efforts") or ()
            offered = [each for each in EFFORTS if each in known]
            fields["output_config"] = {"effort": reasoning_effort(wanted, offered)}
        return fields

    if given is None and not turn.profile.value("output_tokens"):
        limit += reasoning_tokens(wanted)  # The default limit is meant for the answer alone.
    budget = reasoning_budget(wanted, limit)
    return {"max_tokens": limit, "thinking": {"type": "enabled", "budget_tokens": budget}}
