"""Whatever value stands in any place, only typed errors come out."""

import json
from contextlib import suppress

import msgspec
import pytest

import deltaic
from tests.openai.helpers import (
    CHAT,
    PROTOCOLS,
    RESPONSES,
    chunk,
    completed,
    event,
    function_call,
    message,
    parse,
)
from tests.openai.test_sdk import SDK_REQUESTS
from tests.openai.test_servers import CODEX
from tests.support import SHARED, needs_corpus
from tests.wire import ending, mutations, sse

ODD_VALUES = [None, True, -1, 1e300, "", "x", "\ud83d", [], [None], [[]], {}, {"type": {}}]
THINKING = {"type": "thinking", "thinking": [{"text": "Hm"}]}
CALL = {"index": 0, "id": "a", "function": {"name": "f", "arguments": "{}"}}
STREAMS = {
    CHAT: [
        chunk(reasoning="Hm", reasoning_details=[{"type": "reasoning.text", "text": "Hm"}] * 2),
        chunk(content=[THINKING], images=[{"image_url": {"url": "data:image/png;base64,aGk="}}]),
        chunk("stop", tool_calls=[CALL]) | {"id": "c", "model": "m", "citations": ["u"]},
        {"usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 3, "cost": 1}},
        {"error": {"message": "Down", "code": 500, "type": "t", "headers": {"retry-after": "1"}}},
    ],
    RESPONSES: [
        event("output_item.added", output_index=0, item=function_call(id="fc")),
        event("function_call_arguments.delta", output_index=0, delta="{"),
        event("output_text.delta", item_id="m", delta="H"),
        event("image_generation_call.partial_image", partial_image_b64="aGk="),
        completed(
            message("Hi", status="completed"),
            function_call(status="completed"),
            {"type": "reasoning", "summary": [{"text": "Hm"}], "encrypted_content": "e"},
            {"type": "shell_call", "call_id": "s", "environment": {"type": "local"}},
            {"type": "image_generation_call", "result": "aGk=", "output_format": "png"},
            {"type": "web_search_call", "id": "w"},
            usage={"output_tokens": 1},
            max_output_tokens=2,
        ),
    ],
}


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_no_reply_breaks_the_decoder(protocol):
    for frames in mutations(STREAMS[protocol], ODD_VALUES):
        last = ending(protocol, sse(*map(json.dumps, frames)))
        assert last.event_type == "finish" or last.error.origin != "plugin", frames


@pytest.mark.parametrize(("protocol", "body"), [*SDK_REQUESTS.items(), (RESPONSES, CODEX)])
def test_no_request_breaks_the_server(protocol, body):
    accepted = 0
    for changed in (*ODD_VALUES, *mutations({"model": "m", **body}, ODD_VALUES)):
        with suppress(deltaic.UsageError, msgspec.DecodeError):
            accepted += bool(parse(protocol, json.dumps(changed).encode()))
    assert accepted


@needs_corpus
def test_recorded_requests_parse_or_are_refused_by_name():
    accepted, refusals = 0, []
    for path in (SHARED / "corpus").glob("openai-*/*.json"):
        case = json.loads(path.read_bytes())
        if case["request"] and case["status"] == 200 and case["vendor"] in ("openai", "azure"):
            try:
                accepted += bool(parse(case["protocol"], case["request"]))
            except deltaic.UsageError as error:
                refusals.append(str(error))
    assert accepted > 5 * len(refusals)
    assert all(each.startswith("`") for each in refusals), refusals
