import pytest
from hypothesis import given
from hypothesis import strategies as st

import deltaic
from tests import wire
from tests.cohere.helpers import ANSWER, MODEL, client_of, end, piece
from tests.support import CannedServer
from tests.wire import sse

TEXT = piece("content-delta", content={"text": "Half"})
CALL = piece(
    "tool-call-start", tool_calls={"id": "a", "function": {"name": "f", "arguments": "{}"}}
)


def ending(body, status=200):
    return wire.ending("cohere-chat", body, status=status)


def test_a_stream_and_a_plain_reply_give_the_same_response():
    usage = {"tokens": {"input_tokens": 9.0, "output_tokens": 4.0}, "cached_tokens": 2.0}
    calls = [{"id": id_, "function": {"name": "f", "arguments": '{"n":1}'}} for id_ in "ab"]
    citation = {"start": 0, "end": 4}
    streamed = sse(
        {"type": "message-start", "id": "r1", "delta": {"message": {"content": []}}},
        piece("tool-plan-delta", tool_plan="Plan"),
        piece("content-start", content={"type": "text", "text": ""}),
        TEXT,
        piece("citation-start", citations=citation),
        {"type": "debug", "prompt": "x"},
        *(
            piece("tool-call-start", at, tool_calls={"id": id_, "function": {"name": "f"}})
            for at, id_ in enumerate("ab")
        ),
        *(
            piece("tool-call-delta", at, tool_calls={"function": {"arguments": '{"n":1}'}})
            for at in (1, 0)
        ),
        end("TOOL_CALL", usage=usage),
    )
    message = {
        "tool_plan": "Plan",
        "content": [{"text": "Half"}],
        "tool_calls": calls,
        "citations": [citation],
    }
    plain = {"id": "r1", "message": message, "finish_reason": "TOOL_CALL", "usage": usage}
    response = ending(streamed).response
    assert response == ending(plain).response
    assert [part.kind for part in response.parts] == ["reasoning", "text", "call", "call"]
    assert response.usage == deltaic.Usage(input_tokens=9, output_tokens=4, cache_read_tokens=2)
    assert response.extensions == {"request_id": "r1", "citations": [citation]}


@pytest.mark.parametrize(
    ("raw", "reason"),
    [("MAX_TOKENS", "length"), ("ERROR_TOXIC", "content_filter"), ("NEW", "other")],
)
def test_a_bad_or_unknown_reason_voids_calls(raw, reason):
    last = ending(sse(CALL, end(raw)))
    assert (last.finish_reason, last.raw_finish_reason) == (reason, raw)
    assert not last.response.tool_calls


@pytest.mark.parametrize(
    ("event", "kind"),
    [
        (end("ERROR", error="Broke."), "server_error"),
        (end("COMPLETE", error="Broke."), "server_error"),
        (end("TIMEOUT"), "timeout"),
        ({"message": "Broke."}, "server_error"),
    ],
)
def test_a_failure_in_the_stream_is_the_providers_error(event, kind):
    last = ending(sse(TEXT, event))
    assert (last.error.origin, last.error.type, last.response.text) == ("provider", kind, "Half")


@pytest.mark.parametrize(
    ("status", "fields", "kind"),
    [
        (400, {"error_type": "TOO_MANY_TOKENS"}, "context_length"),
        (498, {}, "authentication"),
        (429, {}, "rate_limit"),
        (200, {}, "server_error"),
    ],
)
def test_an_error_body_is_typed(status, fields, kind):
    error = ending({"id": "e1", "message": "No.", **fields}, status).error
    assert (error.type, error.message, error.provider_request_id) == (kind, "No.", "e1")


def test_other_json_is_not_an_empty_answer():
    assert ending({"status": "ok"}).error.type == "malformed"
    assert ending(ANSWER).response.text == "Mild."


def test_the_end_marker_without_message_end_is_a_cut():
    with CannedServer(sse(TEXT) + b"data: [DONE]\n\n") as server, client_of(server) as client:
        with pytest.raises(deltaic.StreamError) as caught:
            client.complete(f"cohere/{MODEL}", "Hi")
        assert caught.value.error.type == "cut"


ANYTHING = st.recursive(
    st.none()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=2),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(
                ["text", "thinking", "function", "arguments", "tokens", "input_tokens"]
            ),
            inner,
        )
    ),
    max_leaves=4,
)


@given(st.sampled_from(["content", "tool_plan", "tool_calls", "citations"]), ANYTHING, ANYTHING)
def test_no_value_makes_the_decoder_itself_fail(field, value, usage):
    last = ending(sse(piece("content-delta", **{field: value}), end("COMPLETE", usage=usage)))
    assert last.event_type == "finish" or last.error.origin == "protocol"
