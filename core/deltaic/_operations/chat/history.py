"""Puts a conversation in a regular form, so that no protocol has to."""

from collections.abc import Iterable
from itertools import groupby, pairwise
from operator import attrgetter
from typing import Any, get_args

from msgspec import Struct
from msgspec.structs import asdict, replace

from deltaic_capabilities import Step, UsageError

from ..._contract.messages import Message, Role
from ..._contract.parts import (
    Action,
    CallResult,
    Document,
    Image,
    InvalidCall,
    Media,
    Part,
    Text,
    media_class,
)
from ..._contract.signatures import sniff

_ROLES = get_args(Role)
_role_of = attrgetter("role")
_NO_RESULT = "The result of this call is not in the conversation."


class History(Struct, frozen=True):
    """A tidy conversation, and what had to be changed to make it so."""

    system: tuple[Text, ...]
    messages: tuple[Message, ...]
    repairs: tuple[Step, ...]


def tidy(system: Any, messages: Iterable[Message], *, repair: bool = True) -> History:
    """Gather the leading system text, and put one result straight after each call.

    Trimming a history can part a call from its result. With `repair` that is mended, and otherwise
    it is a `UsageError`. Calls that end the conversation must have their results either way.
    """
    builder = _Builder(repair)
    if system:
        builder.add(Message("system", system))
    role = None
    for position, message in enumerate(messages):
        try:
            if (role := message.role) not in _ROLES:
                raise UsageError(f"The role is {role!r}, not one of {', '.join(_ROLES)}.")
            if role == "assistant":
                builder.add_assistant(message)
            else:
                builder.add(message)
        except UsageError as error:
            raise UsageError(f"messages[{position}]: {error}") from None
    builder.finish()
    if role == "user" and builder.messages[-1].role == "assistant":  # It would become a prefill.
        raise UsageError("The last message is empty, so there is nothing to answer.")
    return History(tuple(builder.system), tuple(joined(builder.messages)), tuple(builder.repairs))


class _Builder:
    def __init__(self, repair: bool) -> None:
        self.system: list[Text] = []
        self.messages: list[Message] = []
        self.repairs: dict[Step, None] = {}
        self._repair = repair
        self._calls: dict[str, Action] = {}
        self._results: dict[str, CallResult] = {}
        self._held: list[Message] = []
        """What was said between calls and their results. It goes after the results."""

    def add(self, message: Message) -> None:
        """Add a message that is not the assistant's."""
        role = message.role
        said: list[Part] = []
        for part in message.content:
            if type(part) is Text and role != "tool":
                if part.text:
                    said.append(part)
            elif type(part) is CallResult and role != "system":
                said += self._add_result(part)
            elif isinstance(part, Media) and role == "user":
                said.append(self._true_form(part))
            elif role == "tool":
                raise UsageError("A tool message needs a `tool_call_id`. See Message.tool.")
            else:
                raise UsageError(f"A {role!r} message cannot hold {type(part).__name__}.")
        if role == "system" and not self.messages:
            self.system += [part for part in said if isinstance(part, Text)]
        elif said:
            kept = Message("user", tuple(said)) if role == "tool" else holding(message, said)
            (self._held if self._calls else self.messages).append(kept)

    def finish(self) -> None:
        self._end_round(moved_on=bool(self._held))
        if not self.messages:
            if not self.system:
                raise UsageError(
                    "There is no message to answer. Give a prompt, or a list of messages."
                )
            self.messages, self.system = [Message("user", tuple(self.system))], []
            self._note("messages", "translated", "a lone system message is sent as the user's")

    def _end_round(self, *, moved_on: bool) -> None:
        if not self._calls:
            return
        if len(self._results) < len(self._calls):
            self._add_missing_results(allowed=self._repair and moved_on)
        results = tuple(map(self._results.pop, self._calls))
        self.messages += (Message("tool", results), *self._held)
        self._calls, self._held = {}, []

    def _add_missing_results(self, *, allowed: bool) -> None:
        for id_, call in self._calls.items():
            if id_ not in self._results:
                if not allowed:
                    raise UsageError(
                        f"The tool call {id_!r} has no result. Add one after it, such as "
                        f"Message.tool({id_!r}, result)."
                    )
                self._results[id_] = CallResult(id_, _NO_RESULT, name=call.name)
                why = "A tool call in the history has no result, so the model is told so"
                self._note("messages", "repaired", why)

    def add_assistant(self, message: Message) -> None:
        if self._results or self._held:
            self._end_round(moved_on=True)
        said: list[Part] = []
        for part in message.content:
            if type(part) is Text:
                if part.text or part.state:
                    said.append(part)
                continue
            if type(part) is CallResult:
                raise UsageError(
                    "An assistant message cannot hold a CallResult. Put it in Message.tool."
                )
            if type(part) is InvalidCall:
                part = part.as_call()
            said.append(part)
            if isinstance(part, Action):
                if part.id in self._calls:
                    raise UsageError(
                        f"Two calls in one turn have the id {part.id!r}. Give each its own."
                    )
                self._calls[part.id] = part
        if said:
            self.messages.append(holding(message, said))

    def _add_result(self, result: CallResult) -> list[Part]:
        """File a result with its call. One that has no call is returned, as the user's parts."""
        call, earlier = self._calls.get(result.call_id), self._results.get(result.call_id)
        if not isinstance(result.content, str) and any(p.kind != "text" for p in result.content):
            parts = (self._true_form(p) if isinstance(p, Media) else p for p in result.content)
            result = replace(result, content=tuple(parts))
        if call is None:
            return self._orphaned(result)
        if earlier and not earlier.awaiting_approval:
            raise UsageError(f"The tool call {result.call_id!r} has two results. Keep only one.")
        self._results[call.id] = (
            result if result.name == call.name else replace(result, name=call.name)
        )
        return []

    def _orphaned(self, result: CallResult) -> list[Part]:
        if not self._repair:
            raise UsageError(
                f"The tool result for {result.call_id!r} has no call. Put the assistant message "
                "that made the call (`response.message`) before it."
            )
        why = "A tool result in the history has no call before it, so it is sent as quoted text"
        self._note("messages", "repaired", why)
        # Its start and end are marked, so that the model does not take it for the user's words.
        what = "error" if result.is_error else "result"
        opening = (
            f"[The {what} of an earlier call to {result.name or 'a tool'} ({result.call_id}):]"
        )
        parts = [part for part in result.parts if not isinstance(part, Text) or part.text]
        return [Text(opening), *parts, Text("[End of the tool's output.]", cache=result.cache)]

    def _true_form(self, media: Any) -> Any:
        """Providers reject an image whose declared type is not its own, as after a rename."""
        found = media.media_type or ""
        kind: type[Media]
        if isinstance(media, Image):
            seen = sniff(media.data or b"") or ""
            found = seen if seen.startswith(("image/", "application/pdf")) else found
            kind = Document if found == "application/pdf" else Image
        elif isinstance(media, Document):
            found = found or _guessed_type(media.url)
            kind = media_class(found)
        else:
            return media
        if kind is type(media) and (kind is Document or found == (media.media_type or "")):
            return media
        fields = {k: v for k, v in asdict(media).items() if k in kind.__struct_fields__}
        why = f"the {media.kind} of type {media.media_type} is sent as the {kind.kind} {found}"
        self._note("media_type", "translated", why)
        fields["media_type"] = found
        return kind(**fields)

    def _note(self, need: str, strategy: str, why: str) -> None:
        self.repairs[Step(need=need, strategy=strategy, why=why)] = None


def _guessed_type(url: str | None) -> str:
    import mimetypes

    return mimetypes.guess_type((url or "").partition("?")[0])[0] or ""


def holding(message: Message, parts: list[Part]) -> Message:
    """Return the message with these parts, or the same object if it already has them."""
    content = tuple(parts)
    return message if content == message.content else replace(message, content=content)


def joined(messages: list[Message]) -> list[Message]:
    """Return the messages, with consecutive assistant messages merged into one."""
    if ("assistant", "assistant") not in pairwise(map(_role_of, messages)):
        return messages
    result: list[Message] = []
    for role, group in groupby(messages, _role_of):
        run = list(group)
        if role == "assistant":
            run = [holding(run[-1], [part for message in run for part in message.content])]
        result += run
    return result
