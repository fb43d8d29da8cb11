"""Says what a call would do at each of its targets, how large it is, and what it would cost."""

from msgspec.structs import replace

from deltaic_capabilities import Estimate, Plan, Profile, Refusal, TargetPlan

from ..._contract.bills import Bill
from ..._contract.estimates import request_tokens
from ..._contract.request import Request
from ..._contract.usage import Usage
from ..._planning.planner import Planned, Planner, passed_over
from .operation import ChatOperation


def preview(operation: ChatOperation, planner: Planner) -> Plan:
    """Return the plan for the first target that can serve a call, or raise `Refusal`."""
    call = operation.call
    targets, skipped = [], []
    for model, planned in planner.plan_targets(
        call, operation.check_target, operation.check_fallback
    ).items():
        if isinstance(planned, Refusal):
            targets.append(TargetPlan(model=model, refusal=planned.summary))
            skipped.append(passed_over(model, planned))
        else:
            turn = operation.prepare(planned, planner.turn(call, planned)).turn
            targets.append(
                TargetPlan(model=model, plan=_estimated(turn.plan, turn.request, planned))
            )
    plan = next(each.plan for each in targets if each.plan)
    if len(targets) == 1:
        return plan
    return replace(plan, warnings=(*skipped, *plan.warnings), targets=tuple(targets))


def size_and_cost(tokens: int, request: Request, planned: Planned) -> Estimate:
    """Say whether a prompt of so many tokens fits the model, and what it would cost."""
    profile = planned.profile
    window = profile.value("context_tokens")
    limit = _input_limit(profile)
    most = request.max_tokens or profile.value("output_tokens")
    if most and window:
        most = max(0, min(most, window - tokens))

    price = profile.value("price")

    def cost(output_tokens: int) -> float | None:
        return Bill(
            model=profile.name,
            prices_id=planned.target.manifest.prices_id,
            models=(profile.model,),
            usage=Usage(input_tokens=tokens, output_tokens=output_tokens),
            rates=price,
            own_rates=bool(price),  # genai-prices is slow to load.
        ).cost

    return Estimate(
        input_tokens=tokens,
        max_output_tokens=most,
        fits=None if limit is None else tokens <= limit,
        input_cost=cost(0),
        max_cost=None if most is None else cost(most),
    )


def _estimated(plan: Plan, request: Request, planned: Planned) -> Plan:
    profile, tokens = planned.profile, request_tokens(request, planned.profile)
    estimate = size_and_cost(tokens, request, planned)
    if estimate.fits is False:
        limit = _input_limit(profile)
        warning = (
            f"The prompt is about {tokens:,} tokens, and {profile.name} reads at most {limit:,}. "
            "Shorten it, or pass overflow='trim'."
        )
        plan = replace(plan, warnings=(*plan.warnings, warning))
    return replace(plan, estimate=estimate)


def _input_limit(profile: Profile) -> int | None:
    limits = profile.value("input_tokens"), profile.value("context_tokens")
    return min(filter(None, limits), default=None)
