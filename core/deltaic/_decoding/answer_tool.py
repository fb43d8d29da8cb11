"""Reads a call to the answer tool as the answer to a schema."""

from collections.abc import Hashable, Iterable, Iterator

from .signals import CallDelta, Close, Done, Opaque, Signal, Stop, TextDelta


class AnswerTool:
    """Rewrites one turn's signals, so that the caller cannot tell which strategy was used."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._is_answer: dict[Hashable, bool] = {}
        self._unnamed: dict[Hashable, CallDelta] = {}
        """Calls with no arguments yet, whose names may still be arriving in pieces."""
        self._answered: set[Hashable] = set()

    def __call__(self, signals: Iterable[Signal]) -> Iterator[Signal]:
        for signal in signals:
            match signal:
                case CallDelta(key) if key not in self._is_answer:
                    earlier = self._unnamed.pop(key, signal)
                    id_, name = signal.id or earlier.id, signal.name or earlier.name
                    self._unnamed[key] = CallDelta(key, "", id_, name)
                    if signal.text:
                        yield from self._decide(key)
                        yield self._more(signal)
                case CallDelta():
                    yield self._more(signal)
                case Opaque(key) | Close(key):
                    yield from self._decide(key)
                    yield from self._about(signal)
                case Stop() | Done():
                    for key in list(self._unnamed):
                        yield from self._decide(key)
                    yield self._ending(signal)
                case _:
                    yield signal

    def _decide(self, key: Hashable) -> Iterator[Signal]:
        if call := self._unnamed.pop(key, None):
            self._is_answer[key] = call.name == self._name
            if not self._is_answer[key]:
                yield call

    def _more(self, delta: CallDelta) -> Signal:
        if not self._is_answer[delta.key]:
            return delta
        if delta.text:
            self._answered.add(delta.key)
        return TextDelta(delta.key, delta.text, "structured")

    def _about(self, signal: Opaque | Close) -> Iterator[Signal]:
        key, closing = signal.key, isinstance(signal, Close)
        if not self._is_answer.get(key):
            yield signal
        elif isinstance(signal, Close):
            if key not in self._answered:
                yield self._more(CallDelta(key, signal.arguments or "{}"))
            yield Close(key)
        if closing:
            self._is_answer.pop(key, None)

    def _ending(self, signal: Stop | Done) -> Signal:
        if isinstance(signal, Stop) and signal.reason == "tool_calls" and self._answered:
            return Stop("stop", signal.raw)
        return signal
