"""Messages in the conventions' JSON. Media and opaque state are never in it."""

from collections.abc import Iterable
from typing import Any

from deltaic import Call, CallResult, Part, Reasoning, Response, Text
from deltaic.plugin import Request, encode_json


def attributes(request: Request, response: Response) -> dict[str, str]:
    answer = {
        "role": "assistant",
        "parts": _parts(response.parts),
        "finish_reason": response.finish_reason or "error",
    }
    values = {
        "gen_ai.system_instructions": _parts(request.system),
        "gen_ai.input.messages": [
            {"role": message.role, "parts": _parts(message.content)} for message in request.messages
        ],
        "gen_ai.output.messages": [answer],
    }
    return {name: encode_json(value).decode() for name, value in values.items() if value}


def _parts(parts: Iterable[Part]) -> list[dict[str, Any]]:
    return [_part(part) for part in parts]


def _part(part: Part) -> dict[str, Any]:
    match part:
        case Text(text) | Reasoning(text):
            return {"type": part.kind, "content": text}
        case Call(id_, name, arguments):
            return {"type": "tool_call", "id": id_, "name": name, "arguments": arguments}
        case CallResult(call_id):
            return {"type": "tool_call_response", "id": call_id, "response": part.text}
    return {"type": part.kind}
