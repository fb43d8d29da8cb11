"""Retries and fallback: attempts at each target in order, until one of them gives content."""

from contextlib import aclosing
from time import monotonic
from typing import Any

from deltaic_capabilities import Refusal, UsageError

from .._contract.bills import Bill
from .._contract.errors import Failure
from .._contract.events import Event
from .._contract.response import Attempt
from .._contract.usage import Usage
from .._decoding.assembler import Assembler
from .._decoding.emitter import Emitter
from .._planning.addressing import add_headers
from .._planning.planner import Planned, Planner, run_manifest
from .._transport.context import Interrupted, IOContext
from .accounting import build_bill, was_billed
from .attempt import run_attempt, why_stopped
from .flow import Batches, Flow, Position
from .operation import Operation
from .pacing import Pacing
from .schedule import Schedule


class AttemptLoop(Flow):
    """The attempts of one call.

    Its constructor plans every target, so mistakes are raised at once.
    """

    def __init__(
        self, operation: Operation[Any], planner: Planner, pacing: Pacing, position: Position
    ) -> None:
        self._operation, self._planner, self._position = operation, planner, position
        self._pacing = pacing
        self._attempts: list[Attempt] = []
        self._bills: list[Bill] = []
        self._targets = self._plan_targets()
        self._began: float | None = None
        self._ran_out = False
        self._assembler: Assembler
        self._begin(self._targets[0])

    async def batches(self, io: IOContext) -> Batches:
        operation = self._operation
        io.expire_in(operation.call.choices.timeout)
        schedule = Schedule(operation, self._targets, self._pacing, self._planner.limits, io)
        attempted = False
        try:
            while planned := await schedule.next_target():
                if why_stopped(io):
                    raise Interrupted
                if attempted or planned is not self._targets[0]:
                    self._begin(planned)
                prepared, assembler = self._prepared, self._assembler
                add_headers(prepared.turn.headers, operation.headers)
                self._planner.warn(prepared.turn.plan)
                self._began, attempted = monotonic(), True
                try:
                    async with aclosing(run_attempt(operation, prepared, assembler, io)) as batches:
                        async for batch in batches:
                            yield batch
                except UsageError as error:
                    self._cannot_be_written(error)
                self._record(finished=True)
                if planned.probed:
                    self._drift = self._planner.note_model(planned, assembler.resolved_model)
                if version := assembler.resolved_model:
                    self._drift = planned.target.note_version(planned.profile, version, self._drift)
                failure = assembler.failure
                schedule.ended(failure)
                if not failure or self._is_final(failure) or why_stopped(io):
                    break
        except Interrupted:  # Unless the caller has left, the call ran out of time as it waited.
            if io.closed:
                raise
            if not attempted and (failure := why_stopped(io)):
                self._assembler.fail(failure)
        finally:
            schedule.close()
        self._ran_out = True

    def conclude(self) -> list[Event]:
        self._record(finished=False)
        self._assembler.end(
            cancelled=not self._ran_out,
            pause_as="length",
            attempts=self._attempts,
            bills=self._bills,
            drift=self._drift,
        )
        return self._assembler.out.take()

    def _plan_targets(self) -> list[Planned]:
        operation = self._operation
        results = self._planner.plan_targets(
            operation.call, operation.check_target, operation.check_fallback
        )
        targets = []
        for model, planned in results.items():
            if isinstance(planned, Refusal):
                self._planner.warn_passed_over(model, planned)
                self._attempts.append(Attempt(model=model, refusal=planned.summary))
            else:
                targets.append(planned)
        for planned in targets:
            planned.target.provider.check()
        return targets

    def _begin(self, planned: Planned) -> None:
        """Start afresh. The caller has seen nothing of any earlier attempt, not even `start`."""
        call, position = self._operation.call, self._position
        self._prepared = self._operation.prepare(planned, self._planner.turn(call, planned))
        turn = self._prepared.turn
        self._drift = self._planner.note_model(planned, None) if planned.probed else ()
        self.run = run_manifest(call, planned.target, turn.plan, planned.profile)
        self._assembler = Assembler(
            Emitter(call.choices.request_id, turn.plan.provider, turn.model, position.sequence),
            self.run,
            self._prepared.expected,
            turn.limits,
            first_index=position.index,
            earlier_usage=sum((each.usage for each in self._attempts), Usage()),
            end_needs=turn.end_needs,
            redact=turn.provider.redact,
        )

    def _cannot_be_written(self, error: UsageError) -> None:
        """With no other target to try, a request that cannot be written is the caller's mistake."""
        if len(self._targets) == 1 and not self._assembler.content.size:
            self._began = None
            raise error
        failure = Failure(origin="plugin", type="invalid_request", message=str(error))
        self._assembler.fail(self._operation.review(failure))

    def _is_final(self, failure: Failure) -> bool:
        """Say whether an attempt that failed rules out both a retry and a fallback."""
        delivered = bool(self._assembler.content.size)
        return delivered or failure.type == "blocked" or not self._operation.may_repeat()

    def _record(self, *, finished: bool) -> None:
        """List the attempt in progress, if there is one, with what it used."""
        if self._began is None:
            return
        operation, assembler, plan = self._operation, self._assembler, self.run.plan
        failure = assembler.failure if finished else None
        billed = was_billed(
            assembler, finished=finished, paid_on_acceptance=operation.paid_on_acceptance
        )
        self._attempts.append(
            Attempt(
                model=f"{plan.provider}/{plan.model}",
                protocol=plan.protocol,
                seconds=monotonic() - self._began,
                error=failure,
                usage=assembler.usage,
                billed=billed,
            )
        )
        self._began = None
        if billed != "no":
            whole, certain = finished and not failure, billed == "yes"
            profile = self._prepared.turn.profile
            bill = build_bill(
                assembler, operation.estimate, whole=whole, certain=certain, profile=profile
            )
            self._bills.append(bill)
