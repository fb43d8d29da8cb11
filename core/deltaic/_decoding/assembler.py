"""The assembler owns the event contract: only it commits calls and ends a stream.

It has two phases. `feed` takes signals and emits partial events, until a signal settles the turn or
the signals run out. `end` then judges the turn once, and emits the committed calls and one ending.
Nothing in the first phase is final, so the pipeline can still retry, follow up a pause, or cancel.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, get_args

import msgspec
from msgspec.structs import asdict, replace

from deltaic_capabilities import issuer

from .._contract import events
from .._contract.bills import Bill
from .._contract.errors import Failure, StreamError, over_limit, presentable
from .._contract.json import valid_json, valid_unicode
from .._contract.limits import Limits
from .._contract.messages import Message
from .._contract.parts import Action, Part
from .._contract.request import Pause
from .._contract.response import Attempt, Drift, FinishReason, RunManifest
from .._contract.sources import TokenLogprob
from .._contract.usage import Usage, checked
from . import signals
from .checks import CallChecker, check_answer, check_promises
from .citations import Citations
from .content import CALL_KINDS, Content
from .drafts import optional_text
from .emitter import Emitter
from .fold import build_response
from .plugin_errors import plugin_failure
from .reader import CUT
from .validation import Expected

EndNeeds = Literal["nothing", "reason_or_usage", "reason"]
"""What must have come before an end marker for the answer to count as whole."""

_BARE_END = replace(
    CUT,
    message="The reply ended with neither a finish reason nor usage, so it may have been cut. If "
    "this server never sends either, set `bare_end_is_whole = true` in the provider's `quirks`.",
)
_GOOD = ("stop", "tool_calls")
_STOP_REASONS = get_args(signals.StopReason)
_NO_USAGE = Usage()
_KEPT_OF_A_FLOOD = 4_000_000
"""How many characters to keep of an answer that broke a size limit.

Joining and encoding all of it would take gigabytes.
"""


class Assembler:
    """Turns the signals of one attempt at one turn into events."""

    def __init__(
        self,
        out: Emitter,
        run: RunManifest,
        expected: Expected,
        limits: Limits,
        *,
        first_index: int = 0,
        earlier_usage: Usage = _NO_USAGE,
        end_needs: EndNeeds = "reason_or_usage",
        redact: Callable[[str], str] = str,
    ) -> None:
        self.out, self.run, self._expected, self._limits = out, run, expected, limits
        self._end_needs, self._redact = end_needs, redact
        self._issuer = issuer(run.provider, run.protocol)
        self.content = Content(
            out, limits, self._issuer, first_index=first_index, structured=expected.structured
        )
        self.settled = False
        """An end marker or a failure has come, and further signals are ignored."""
        self.unseen_tokens: int | None = None
        """If the reply was abandoned, about how much the model wrote beyond the answer."""
        self.resolved_model: str | None = None
        self._failure: Failure | None = None
        self._stop: signals.Stop | None = None
        self._size_at_stop = 0
        self._usage = _NO_USAGE
        self._paused_usage = _NO_USAGE
        self._earlier_usage = earlier_usage
        """What the call's earlier attempts used."""
        self._result: Any = None
        self._citations: Citations | None = None
        self._logprobs: list[TokenLogprob] = []
        self._provider_request_id: str | None = None
        self.extensions: dict[str, Any] = {}
        if out.sequence == 0:
            out.emit(events.Start, requested_model=run.requested_model, plan=run.plan)
        if earlier_usage != _NO_USAGE:
            out.emit(events.Metadata, usage=earlier_usage, attempt_usage=_NO_USAGE)

    def feed(self, batch: Iterable[signals.Signal]) -> None:
        if self.settled:
            return
        content = self.content
        try:
            for signal in batch:
                if type(signal) is signals.TextDelta:
                    content.text(signal)
                elif type(signal) is signals.CallDelta:
                    content.call(signal)
                elif type(signal) is signals.Info:
                    self._inform(signal)
                elif self._take(signal):
                    return
            if content.size > (limit := self._limits.response_bytes):
                self.fail(over_limit("The response", "response_bytes", limit))
        except StreamError as error:
            self.fail(error.error)
        except Exception as error:
            self.fail(plugin_failure(error))

    def fail(self, failure: Failure) -> None:
        if self.settled:
            return
        self.settled = True
        # Losing the connection after the finish reason loses only trailers, such as usage.
        finished = self._stop and self._size_at_stop == self.content.size
        if not (finished and failure.origin == "transport"):
            self._failure = self._presentable(failure)

    @property
    def failure(self) -> Failure | None:
        """Why the turn would be an error, if the signals ran out now."""
        if self._failure or self._stop:
            return self._failure
        if not self.settled or self._end_needs == "reason":
            return self._presentable(CUT)
        bare = self._end_needs == "reason_or_usage" and self._usage.output_tokens is None
        return self._presentable(_BARE_END) if bare else None

    @property
    def usage(self) -> Usage:
        """What the provider has reported for this attempt, with its follow-up requests."""
        return self._usage if self._paused_usage is _NO_USAGE else self._paused_usage + self._usage

    def resume(self) -> Pause | None:
        """If the provider paused the turn, get ready for the signals of a follow-up request."""
        if self._failure or not self._stop or self._stop.reason != "pause":
            return None
        self.content.close_all()
        parts = (draft.part for draft in self.content.drafts if draft.kind not in CALL_KINDS)
        said = [part for part in parts if part and (part.state or part.kind == "text")]
        pause = Pause(Message("assistant", tuple(said)), self._stop.token)
        self._paused_usage, self._usage = self.usage, _NO_USAGE
        self._stop, self.settled = None, False
        return pause

    def end(
        self,
        *,
        cancelled: bool = False,
        pause_as: FinishReason = "pause",
        attempts: Sequence[Attempt] = (),
        bills: Sequence[Bill] = (),
        drift: tuple[Drift, ...] = (),
    ) -> None:
        """Judge the turn, and emit its last events."""
        stop, failure = self._stop, None if cancelled else self.failure
        reason: FinishReason = "cancelled" if cancelled else stop.reason if stop else "other"
        reason = pause_as if reason == "pause" else reason
        if not failure and not cancelled:
            self.content.close_all()
        if failure and failure.type == "limit_exceeded":
            self.content.shed(_KEPT_OF_A_FLOOD)
        if failure or cancelled:
            bad = "an error" if failure else "a cancel"
        else:
            bad = "" if not stop or reason in _GOOD else f"the reason {stop.raw or reason!r:.80}"
        parts, parsed = [], None if bad else self._result
        try:
            parts = self._parts(bad)
            calling = not bad and self.content.has_calls
            if not bad:
                check_promises(parts, self._expected, self._limits)
            if self._expected.answer and not (failure or cancelled or calling):
                parsed = check_answer(parts, bad or None, self._expected, self._limits)
        except StreamError as error:
            failure, bad, parsed = self._presentable(error.error), "an error", None
            parts = self._parts(bad)
        if self.content.has_calls:
            for draft, part in zip(self.content.drafts, parts, strict=True):
                self.out.commit(draft.index, part)
            if any(isinstance(part, Action) for part in parts):
                reason = "tool_calls"
        if drift:
            self.out.emit(events.Metadata, drift=drift)
        response = build_response(
            parts,
            replace(
                self.run,
                resolved_model=self.resolved_model,
                attempts=tuple(attempts),
                bills=tuple(bills),
                drift=drift,
            ),
            whole=not bad or reason == "pause",
            parsed=parsed,
            usage=self._total_usage(),
            finish_reason=None if failure else reason,
            extensions=self.extensions,
            citations=self._citations.typed() if self._citations else (),
            logprobs=tuple(self._logprobs),
        )
        if failure:
            self.out.emit(events.Error, error=failure, response=response)
        else:
            raw = None if cancelled or not stop else stop.raw
            self.out.emit(
                events.Finish, finish_reason=reason, raw_finish_reason=raw, response=response
            )

    def _take(self, signal: signals.Signal) -> bool:
        """Handle a signal of a rarer kind, and say whether it settled the turn."""
        match signal:
            case signals.Stop():
                self._note_stop(signal)
            case signals.Done():
                self.settled = True
                if type(signal) is signals.Abandoned:
                    self.unseen_tokens = signal.unseen_tokens
            case signals.Close():
                self.content.close(signal)
            case signals.Open():
                self.content.open(signal)
            case signals.Opaque():
                self.content.opaque(signal)
            case signals.Whole():
                self.content.whole(signal)
            case signals.Cite():
                self._citations = self._citations or Citations(self.content)
                self._inform(signals.Info(citations=self._citations.add(signal)))
            case signals.Result():
                self._result = signal.value
            case signals.Status():
                status = replace(signal, status=valid_unicode(signal.status))
                self.out.emit(events.Progress, **asdict(status))
                self.content.size += 1
            case signals.AudioChunk():
                self.out.emit(events.AudioDelta, **asdict(signal))
                self.content.size += 1
            case signals.Raw():
                self.out.raw = signal.payload
            case Failure():
                self.fail(msgspec.convert(asdict(signal), Failure))
            case _:
                raise TypeError(f"{type(signal).__name__} is not a signal")
        return self.settled

    def _note_stop(self, stop: signals.Stop) -> None:
        if stop.reason not in _STOP_REASONS:
            raise ValueError(f"{stop.reason!r} is not a stop reason")
        # Some proxies send a routine `stop` after a bad reason. The bad reason must still count.
        if self._stop is None or self._stop.reason in _GOOD:
            self._stop = replace(stop, raw=optional_text(stop.raw))
        self._size_at_stop = self.content.size

    def _inform(self, info: signals.Info) -> None:
        news: dict[str, Any] = {}
        if info.extensions:
            self.extensions.update(valid_json(info.extensions))
        if info.usage is not None and (usage := self._usage | checked(info.usage)) != self._usage:
            self._usage = usage
            news["usage"] = self._total_usage()
            if self._earlier_usage != _NO_USAGE:
                news["attempt_usage"] = self.usage
        if info.model and info.model != self.resolved_model:
            news["resolved_model"] = self.resolved_model = valid_unicode(info.model)
        if info.request_id and not self._provider_request_id:
            self._provider_request_id = self._redact(valid_unicode(str(info.request_id)))
            news["provider_request_id"] = self.extensions["request_id"] = self._provider_request_id
        if info.citations:
            news["citations"] = tuple(valid_json(info.citations))
            self.extensions.setdefault("citations", []).extend(news["citations"])
        if info.logprobs:
            news["logprobs"] = info.logprobs
            self._logprobs += info.logprobs
        if info.safety and (safety := valid_json(info.safety)) != self.extensions.get("safety"):
            news["safety"] = self.extensions["safety"] = safety
        if news:
            self.out.emit(events.Metadata, **news)

    def _total_usage(self) -> Usage:
        return self.usage if self._earlier_usage == _NO_USAGE else self._earlier_usage + self.usage

    def _parts(self, bad_ending: str) -> list[Part]:
        if not self.content.has_calls:
            return [draft.part or draft.as_part() for draft in self.content.drafts]
        judge = CallChecker(self._expected, self._limits, self._issuer)
        void = f"the turn ended with {bad_ending}" if bad_ending else None
        return [
            judge.judge(draft, void=void, reason_given=self._stop is not None)
            if draft.kind in CALL_KINDS
            else draft.part or draft.as_part()
            for draft in self.content.drafts
        ]

    def _presentable(self, failure: Failure) -> Failure:
        request_id = failure.provider_request_id or self._provider_request_id
        return presentable(replace(failure, provider_request_id=request_id), self._redact)
