"""Decides whether an attempt was billed, builds its bill, and adds responses together."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from deltaic_capabilities import Profile

from .._contract.bills import Bill, Billed
from .._contract.errors import Failure
from .._contract.response import FinishReason, Response, RunManifest
from .._contract.sources import Citation
from .._contract.usage import Usage, checked
from .._decoding.assembler import Assembler
from .._decoding.fold import build_response

_BETWEEN_TEXTS = "\n\n"
_TURNED_AWAY = {
    "connection_failed", "invalid_request", "context_length", "authentication", "permission",
    "billing", "not_found", "rate_limit", "content_filter", "blocked",
}  # fmt: skip
"""The failures that show that no work began."""


def may_be_billed(failure: Failure, *, paid_on_acceptance: bool = False) -> bool:
    """Say whether a request that failed with nothing to show may still be charged for.

    Providers charge no tokens for their own server errors. But a proxy sends the same statuses when
    it loses a reply, and work that is paid for on acceptance may then be running.
    """
    if failure.type in _TURNED_AWAY:
        return False
    return paid_on_acceptance or failure.origin in ("transport", "protocol")


def was_billed(assembler: Assembler, *, finished: bool, paid_on_acceptance: bool) -> Billed:
    """Judge an attempt by what it gave. One that has not `finished` was cancelled."""
    failure = assembler.failure if finished else None
    if assembler.content.size or assembler.usage.input_tokens or (finished and not failure):
        return "yes"
    if failure and not may_be_billed(failure, paid_on_acceptance=paid_on_acceptance):
        return "no"
    return "maybe"


def build_bill(
    assembler: Assembler,
    estimate: Callable[[], Usage],
    *,
    whole: bool,
    certain: bool,
    profile: Profile | None = None,
) -> Bill:
    """Take the provider's counts, and estimate those that it left out or gave before a cut."""
    run = assembler.run
    reported = usage = assembler.usage
    if isinstance(units := assembler.extensions.get("billed_units"), dict):
        reported = usage = usage | _billed_units(units)
    if usage.input_tokens is None:
        usage = estimate() | usage
    if usage.output_tokens is None or not whole or assembler.unseen_tokens is not None:
        seen = assembler.content.tokens() + (assembler.unseen_tokens or 0)
        usage = replace(usage, output_tokens=max(usage.output_tokens or 0, seen))
    cost = assembler.extensions.get("cost")
    price, resolved = profile.value("price") if profile else None, assembler.resolved_model
    names = profile.priced_as if profile else (run.plan.model,)
    return Bill(
        model=f"{run.provider}/{run.plan.model}",
        prices_id=run.prices_id,
        models=(resolved, *names) if resolved else names,
        usage=usage,
        rates=price and price.rates(usage.input_tokens or 0),
        own_rates=bool(profile and "price" in profile.overridden),
        reported=cost if cost is not None and type(cost) in (int, float) and cost >= 0 else None,
        certain=certain,
        counted=reported != Usage(),
        estimated=usage != reported,
    )


def _billed_units(units: dict[str, Any]) -> Usage:
    """Read the counts that a provider charges for, if it gives them apart from those it used."""
    counts = {name: units.get(name) for name in ("input_tokens", "output_tokens")}
    whole: dict[str, Any] = {k: int(n) for k, n in counts.items() if isinstance(n, int | float)}
    return checked(Usage(**whole, cache_read_tokens=0 if "input_tokens" in whole else None))


def combine(
    responses: Sequence[Response], run: RunManifest, finish_reason: FinishReason | None
) -> Response:
    """Make one response of several, such as a tool loop's turns, with all their usage and bills.

    Their texts are joined with blank lines, and the answer is the last one's. `run` stands in if
    there is no response at all.
    """
    last = responses[-1] if responses else None
    attempts = tuple(each for response in responses for each in response.run.attempts)
    bills = tuple(each for response in responses for each in response.run.bills)
    whole = build_response(
        [part for response in responses for part in response.parts],
        replace(last.run if last else run, attempts=attempts, bills=bills),
        whole=False,
        parsed=last and last.parsed,
        usage=sum((response.usage for response in responses), Usage()),
        finish_reason=finish_reason,
        extensions=last.extensions if last else {},
        citations=tuple(_citations(responses)),
        logprobs=tuple(each for response in responses for each in response.logprobs),
    )
    whole = replace(whole, text=_BETWEEN_TEXTS.join(each.text for each in responses if each.text))
    return replace(whole, message=last.message, messages=last.messages) if last else whole


def _citations(responses: Sequence[Response]) -> Iterator[Citation]:
    """Yield each citation with its span moved to its place in the joined text."""
    offset = 0
    for response in responses:
        for each in response.citations:
            yield replace(each, span=each.span and (offset + each.span[0], offset + each.span[1]))
        offset += len(response.text) + len(_BETWEEN_TEXTS) if response.text else 0
