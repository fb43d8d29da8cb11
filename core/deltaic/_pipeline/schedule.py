"""Decides which target a call tries next, and waits until it may: retries, pacing and fallback."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from math import inf
from time import monotonic
from typing import Any

from msgspec import Struct

from .._contract.errors import Failure
from .._contract.limits import Limits
from .._planning.planner import Planned
from .._transport.context import Interrupted, IOContext
from .attempt import why_stopped
from .operation import Operation
from .pacing import Pacer, Pacing, Sent
from .retries import retry_delay

_LONG_WAIT_SECONDS = 2
"""A rate limit that would hold a call for longer than this sends it to a fallback first."""
_MOST_FREE_RETRIES = 16
_CHECK_SECONDS, _CHECK_SECONDS_A_PLACE = 0.1, 0.005
"""A waiting call asks again this often, since the rate may rise. Those far back ask less often."""


class _Target(Struct):
    planned: Planned
    retries: int = 0
    free_retries: int = 0
    retry_at: float = -inf
    rate_limited: bool = False
    put_off: bool = False


class Schedule:
    """One call's way through its targets. Close it when the call ends."""

    def __init__(
        self,
        operation: Operation[Any],
        targets: Sequence[Planned],
        pacing: Pacing,
        limits: Limits,
        io: IOContext,
    ) -> None:
        self._operation, self._pacing, self._limits, self._io = operation, pacing, limits, io
        self._targets = list(map(_Target, targets))
        self._began = monotonic()
        self._pacer: Pacer | None = None
        """The pacer of the first of the targets, once the call has entered it."""
        self._sent: Sent

    async def next_target(self) -> Planned | None:
        """Wait until an attempt may be made. It raises `Interrupted` if the call ends first."""
        while self._targets:
            target = self._targets[0]
            if self._pacer is None:
                self._pacer = self._pacer_of(target)
                self._pacer.enter()
            if await self._wait_for(target, self._pacer):
                self._io.on_reply = self._replied
                return target.planned
            target.put_off = True
            self._targets.append(self._targets.pop(0))
            self.close()
        return None

    def ended(self, failure: Failure | None) -> None:
        """Learn from the attempt's ending, and decide whether its target gets another."""
        pacer, target, now = self._pacer, self._targets[0], monotonic()
        assert pacer
        if failure is None:
            pacer.accepted_at = now
            return
        target.rate_limited = failure.type == "rate_limit" and failure.retryable
        if target.rate_limited:
            pacer.refused(self._sent, failure.retry_after, now)
        retries, limits = self._operation.call.choices.retries, self._limits
        # While the provider takes other calls, a 429 only means that it was not this one's turn.
        moving = pacer.accepted_at > max(self._began, now - limits.retry_delay_seconds)
        if retries and target.rate_limited and moving and target.free_retries < _MOST_FREE_RETRIES:
            delay = retry_delay(failure, target.free_retries, _MOST_FREE_RETRIES, limits)
            target.free_retries += 1
        else:
            delay = retry_delay(failure, target.retries, retries, limits)
            target.retries += 1
        if delay is None or now + delay >= self._deadline:
            del self._targets[0]
            self.close()
        else:
            target.retry_at = now + delay

    def close(self) -> None:
        pacer, self._pacer, self._io.on_reply = self._pacer, None, None
        if pacer:
            pacer.leave()

    @property
    def _deadline(self) -> float:
        """The time that no wait should go past."""
        return inf if self._io.timeout_pauses else self._io.expires

    @cached_property
    def _tokens(self) -> int:
        return self._operation.estimate().input_tokens or 0

    def _pacer_of(self, target: _Target) -> Pacer:
        planned, operation = target.planned, self._operation
        if not operation.paced:
            return Pacer()
        return self._pacing.pacer(planned.target.provider, planned.plan.model, operation.name)

    def _replied(self, status: int, headers: Mapping[str, str]) -> None:
        if pacer := self._pacer:
            pacer.replied(self._sent, status, headers, monotonic())

    async def _wait_for(self, target: _Target, pacer: Pacer) -> bool:
        """Wait for any retry's delay, then for the pacer. False means to try a fallback first."""
        if (delay := target.retry_at - monotonic()) > 0:
            if target.rate_limited and self._prefers_fallback(target, delay):
                return False
            await self._sleep(delay)
        place, limits, queued_at = None, self._limits, monotonic()
        try:
            while True:
                now, tokens = monotonic(), self._tokens if pacer.counts_tokens else 0
                wait_until = min(
                    max(self._began, pacer.accepted_at) + limits.retry_delay_seconds + 1,
                    queued_at + limits.first_content_seconds,
                    self._deadline if place is None else inf,
                )
                wait = pacer.admit(now, tokens, place, wait_until - now)
                if isinstance(wait, Sent):
                    self._sent = wait
                    return True
                if self._prefers_fallback(target, wait):
                    return False
                place = pacer.enqueue() if place is None else place
                check_in = _CHECK_SECONDS + _CHECK_SECONDS_A_PLACE * pacer.ahead_of(place)
                await self._sleep(min(wait, check_in))
        finally:
            if place is not None:
                pacer.dequeue()

    def _prefers_fallback(self, target: _Target, wait: float) -> bool:
        now = monotonic()
        if target.put_off or wait <= min(_LONG_WAIT_SECONDS, self._deadline - now):
            return False
        others = (each for each in self._targets if each is not target and not each.put_off)
        return any(self._pacer_of(each).quota(now).wait < wait for each in others)

    async def _sleep(self, seconds: float) -> None:
        io, left = self._io, self._io.expires - monotonic()
        io.held_back, io.expires = True, self._deadline
        try:
            await io.wait(io.sleep(seconds))
        finally:
            io.held_back = False
            if io.timeout_pauses:
                io.expires = monotonic() + left
        if io.closed or why_stopped(io):
            raise Interrupted
