"""Writes a conversation as Responses input items."""

import base64
from collections.abc import Iterator, Sequence

from deltaic import (
    Audio,
    Call,
    CallResult,
    ClientAction,
    Document,
    Image,
    Part,
    Reasoning,
    Text,
    UsageError,
)
from deltaic.plugin import Json, Request, encode_json, present, state_of

from .._building import content, input_audio, result_parts
from ._actions import action_output


class History:
    def __init__(self, cache_marker: str) -> None:
        self._cache_marker = cache_marker
        self._calls: dict[str, Json] = {}

    def write(self, request: Request) -> Iterator[Json]:
        # Not `instructions`, which some models put after the input, outside the cached prefix.
        if request.system:
            yield {"role": "system", "content": self._content(request.system)}
        for message in request.messages:
            if message.role == "assistant":
                yield from self._assistant(message.content)
            elif message.role == "tool":
                results = (part for part in message.content if isinstance(part, CallResult))
                yield from map(self._result, results)
            else:
                yield {"role": message.role, "content": self._content(message.content)}

    def _assistant(self, parts: Sequence[Part]) -> Iterator[Json]:
        """The API rejects reasoning without the item after it, and that item's id without it."""
        waiting: list[Json] = []
        reasoned = False
        for part in parts:
            kept: Json = state_of(part).get("item", {})
            if isinstance(part, Reasoning):
                waiting += [kept] if kept else []
                continue
            if isinstance(part, Text | Call) and not (reasoned or waiting):
                kept = {name: value for name, value in kept.items() if name != "id"}
            if item := _item(part, kept):
                if isinstance(part, Call | ClientAction):
                    self._calls[part.id] = item
                yield from waiting
                yield item
                reasoned, waiting = reasoned or bool(waiting), []

    def _result(self, result: CallResult) -> Json:
        call = self._calls[result.call_id]
        if call["type"] in ("function_call", "custom_tool_call"):
            output = self._content(result_parts(result))
            item = {"type": f"{call['type']}_output", "call_id": result.call_id, "output": output}
        else:
            item = action_output(call, result)
        return item | present(caller=call.get("caller"))

    def _content(self, parts: Sequence[Part]) -> str | list[Json]:
        return content(parts, _input_part, self._cache_marker)


def _item(part: Part, kept: Json) -> Json:
    """The item that a part came from. `kept` is what the part itself does not hold of it."""
    match part:
        case Text(""):
            return {}
        case Text():
            said: Json = {"type": "output_text", "text": part.text, "annotations": []}
            if part.channel == "refusal":
                said = {"type": "refusal", "refusal": part.text}
            message = {"type": "message", "role": "assistant", "content": [said], **kept}
            return message | {"status": "completed"} if "id" in kept else message
        case Call():
            call = {"type": "function_call", "call_id": part.id, "name": part.name}
            return call | {"arguments": encode_json(part.arguments).decode(), **kept}
        case ClientAction() if "call_id" in kept:
            return kept | {"call_id": part.id}
        case Image(data=bytes(data)) if kept:
            return kept | {"result": base64.b64encode(data).decode()}
    return kept


def _input_part(part: Part) -> Json:
    match part:
        case Text():
            return {"type": "input_text", "text": part.text}
        case Image():
            return {"type": "input_image", "image_url": part.as_url(), "detail": "auto"}
        case Audio():
            return input_audio(part)
        case Document(url=str(url)):
            return {"type": "input_file", "file_url": url}
        case Document():
            name = part.name or "document.pdf"
            return {"type": "input_file", "filename": name, "file_data": part.as_url()}
    raise UsageError(f"The Responses protocol cannot carry a part of the kind {part.kind!r}.")
