"""Works out which call each fragment belongs to.

OpenAI ties fragments together by `index`. Other hosts leave it out or hold it at 0, repeat or split
the name, and give no id, or a new one each time.
"""

from collections.abc import Iterator

from deltaic.plugin import CallDelta, Opaque, Signal, encode_json

from ._wire import CallFragment

_LONGEST_NAME = 256


class _Call:
    """A call in progress. It is also the key of its signals."""

    __slots__ = ("id", "last", "name")

    def __init__(self) -> None:
        self.id = self.name = ""
        self.last = ""
        """The last character of the arguments so far, white space aside."""

    def ends_before(self, id_: str, name: str, arguments: str) -> bool:
        """Whether a fragment in this call's place starts another call."""
        if not name:
            return False
        start = arguments.lstrip()
        if id_ and self.id and id_ != self.id:
            return name != self.name or start[:1] in ("", "{")
        if self.last and self.name and name != self.name:
            return True
        return not id_ and self.last == "}" and start.startswith(('{"', "{}"))


class Calls:
    """The calls of one reply."""

    def __init__(self) -> None:
        self._latest: dict[int | None, _Call] = {}
        """The latest call at each index. Under None is the latest of all."""
        self._by_id: dict[tuple[int | None, str], _Call] = {}

    def read(self, fragment: CallFragment, index: int | None) -> Iterator[Signal]:
        function, id_ = fragment.function, fragment.id or ""
        name, arguments = (function.name or "", function.arguments) if function else ("", "")
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else encode_json(arguments).decode()
        if not (id_ or name or arguments or fragment.extra_content):
            return

        call = self._by_id.get((index, id_)) or self._latest.get(index)
        if call is None or call.ends_before(id_, name, arguments):
            call = _Call()
        self._latest[index] = self._latest[None] = call
        if id_ and not call.id:
            call.id, self._by_id[index, id_] = id_, call
        if name:
            call.name = name if name.startswith(call.name) else (call.name + name)[:_LONGEST_NAME]
        call.last = arguments.rstrip()[-1:] or call.last

        yield CallDelta(call, arguments, id_ and call.id, name and call.name)
        if fragment.extra_content:  # Gemini's signature.
            yield Opaque(call, {"extra_content": fragment.extra_content})
