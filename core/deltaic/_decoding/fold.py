"""Builds a turn's response from its parts."""

from collections.abc import Sequence
from typing import Any

from .._contract.messages import Message
from .._contract.parts import Call, HostedTool, InvalidCall, Part, Reasoning, Text
from .._contract.response import FinishReason, Response, RunManifest
from .._contract.sources import Citation, TokenLogprob
from .._contract.usage import Usage


def _is_sendable(part: Part, *, whole: bool) -> bool:
    """Whether a part may go back to a provider. `whole` says that the turn ended well."""
    match part:
        case Text():
            return bool(part.text or part.state)
        case Reasoning():  # If it has no state after a bad ending, its signature was cut off.
            return whole or part.state is not None
        case HostedTool():  # After a bad ending, a use may lack its output.
            return whole and part.state is not None
    return not isinstance(part, InvalidCall)


def build_response(
    parts: Sequence[Part],
    run: RunManifest,
    *,
    whole: bool,
    parsed: Any,
    usage: Usage,
    finish_reason: FinishReason | None,
    extensions: dict[str, Any],
    citations: tuple[Citation, ...] = (),
    logprobs: tuple[TokenLogprob, ...] = (),
) -> Response:
    texts, thoughts, calls, invalid_calls, sendable = [], [], [], [], []
    for part in parts:
        if type(part) is Text:
            texts.append(part.text)
        elif type(part) is Reasoning:
            thoughts.append(part.text)
        elif type(part) is Call:
            calls.append(part)
        elif type(part) is InvalidCall:
            invalid_calls.append(part)
        if _is_sendable(part, whole=whole):
            sendable.append(part)
    message = Message("assistant", tuple(sendable))
    return Response(
        parts=tuple(parts),
        text="".join(texts),
        reasoning="".join(thoughts),
        tool_calls=tuple(calls),
        invalid_calls=tuple(invalid_calls),
        parsed=parsed,
        message=message,
        messages=(message,),
        usage=usage,
        finish_reason=finish_reason,
        requested_model=run.requested_model,
        resolved_model=run.resolved_model,
        extensions=extensions,
        run=run,
        citations=citations,
        logprobs=logprobs,
    )
