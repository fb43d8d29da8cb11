"""Arranges a conversation in the order that a provider demands, losing nothing."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import filterfalse, groupby

from msgspec.structs import replace

from ...._contract.messages import Message
from ...._contract.parts import Action, CallResult, Part, Reasoning, Text
from ...._contract.request import Request
from ..history import holding
from .base import Fitting

_OPENING = Message("user", (Text("(The conversation begins.)"),))
_ACKNOWLEDGEMENT = Message("assistant", (Text("I have the results."),))


def fit_order(fitting: Fitting) -> None:
    """Apply each of the provider's rules about which message may follow which."""
    rules = fitting.rules
    if rules.system_as_user:
        why = "the model takes no system messages, so they are sent as the user's"
        _apply(fitting, _with_system_as_user(fitting.request), why)
        fitting.set(system=())
    if rules.calls_last:
        why = "the assistant's calls are moved after its text, to be next to their results"
        _apply(fitting, map(_with_calls_last, fitting.request.messages), why)
    if rules.in_results is not None:
        why = "media that a tool's result cannot hold follows it, in a user's message"
        _apply(fitting, _with_media_moved(fitting.request.messages, rules.in_results), why)
    if rules.after_results is not None:
        why = "a short assistant message goes between tool results and the user's next message"
        _apply(
            fitting, _with_results_acknowledged(fitting.request.messages, rules.after_results), why
        )
    messages = fitting.request.messages
    if not messages or (rules.user_first and not _opens_with_user(messages)):
        _apply(fitting, (_OPENING, *messages), "a short user message opens the conversation")
    if rules.roles_alternate:
        why = "the user's messages that follow each other are joined"
        _apply(fitting, _with_users_joined(fitting.request.messages), why)


def _apply(fitting: Fitting, rewritten: Iterable[Message], why: str) -> None:
    if (messages := tuple(rewritten)) != fitting.request.messages:
        fitting.set_messages(messages)
        fitting.note("message_order", "translated", why)


def _is_blank(message: Message) -> bool:
    """Whether a message says nothing, so that a protocol may leave it out."""
    return all(
        isinstance(part, Reasoning) or (isinstance(part, Text) and not part.text.strip())
        for part in message.content
    )


def _opens_with_user(messages: Sequence[Message]) -> bool:
    first_said = next(filterfalse(_is_blank, messages), messages[0])
    return messages[0].role == first_said.role == "user"


def _with_system_as_user(request: Request) -> Iterator[Message]:
    if request.system:
        yield Message("user", request.system)
    for message in request.messages:
        yield replace(message, role="user") if message.role == "system" else message


def _with_calls_last(message: Message) -> Message:
    return holding(message, sorted(message.content, key=lambda part: isinstance(part, Action)))


def _with_media_moved(messages: Sequence[Message], kinds: Collection[str]) -> Iterator[Message]:
    for message in messages:
        if message.role != "tool":
            yield message
            continue
        results: list[Part] = []
        moved: list[Part] = []
        for result in message.content:
            assert isinstance(result, CallResult), "a tidy tool message holds only results"
            parts = () if isinstance(result.content, str) else result.content
            if media := [part for part in parts if part.kind != "text" and part.kind not in kinds]:
                moved += [Text(f"From the result of {result.name} ({result.call_id}):"), *media]
                kept = [part for part in parts if part.kind == "text" or part.kind in kinds]
                note = Text(f"The {media[0].kind} is in the next user message.")
                result = replace(result, content=(*kept, note))
            results.append(result)
        yield replace(message, content=tuple(results)) if moved else message
        if moved:
            yield Message("user", tuple(moved))


def _with_results_acknowledged(
    messages: Sequence[Message], kinds: Collection[str]
) -> Iterator[Message]:
    spoken = list(messages)
    for at in range(1, len(spoken) - 1):
        if (
            spoken[at - 1].role == "tool"
            and spoken[at].role == "assistant"
            and _is_blank(spoken[at])
        ):
            spoken[at] = holding(spoken[at], [*spoken[at].content, *_ACKNOWLEDGEMENT.content])
    for _, run in groupby(spoken, lambda message: message.role == "assistant"):
        first, *rest = run
        yield first
        if first.role == "tool" and any(p.kind not in kinds for m in rest for p in m.content):
            yield _ACKNOWLEDGEMENT
            # A system message may be moved to the front, which would leave a prefill behind.
            rest = [replace(message, role="user") for message in rest]
        yield from rest


def _with_users_joined(messages: Sequence[Message]) -> Iterator[Message]:
    for role, run in groupby(messages, lambda message: message.role):
        first, *rest = run
        if role == "user" and rest:
            yield replace(first, content=tuple(p for each in (first, *rest) for p in each.content))
        else:
            yield from (first, *rest)
