import json

import pytest
from botocore.eventstream import EventStreamBuffer
from hypothesis import given
from hypothesis import strategies as st

import deltaic
from deltaic.plugin import load_protocol
from tests.bedrock.helpers import (
    CLAUDE,
    EVENTS,
    block,
    call,
    client,
    ending,
    event,
    frame,
    prelude,
    stream,
    thought,
)
from tests.support import SHARED, Canned, CannedServer, needs_corpus

HALF = event("messageStart") + event("contentBlockDelta", delta={"text": "Half"})
TOOL_TURN = stream(block(0, {"text": "On it"}), call(1, '{"city":', '"Oslo"}'), reason="tool_use")


def assert_framed_as_botocore_does(body):
    theirs, ours = EventStreamBuffer(), load_protocol("bedrock-converse").framer()
    theirs.add_data(body)
    frames = [each for at in range(0, len(body), 7) for each in ours.feed(body[at : at + 7])]
    expected = [(each.headers[":event-type"], each.payload) for each in theirs]
    assert [(each.name, each.data) for each in frames] == expected != []


@needs_corpus
def test_recorded_streams_are_framed_as_botocore_frames_them():
    paths = (SHARED / "corpus/bedrock-converse").glob("*.body")
    streams = [body for path in paths if (body := path.read_bytes()).startswith(b"\0")]
    assert streams
    for body in streams:
        assert_framed_as_botocore_does(body)


def test_headers_of_every_type_are_read_past():
    sizes = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 6: 2, 8: 8, 9: 16}
    extra = b"".join(bytes([1, 97 + kind, kind]) + bytes(size) for kind, size in sizes.items())
    assert_framed_as_botocore_does(event("messageStart", extra, role="assistant"))


def test_any_damaged_byte_is_a_protocol_error():
    for at in range(len(TOOL_TURN)):
        last = ending(TOOL_TURN[:at] + bytes([TOOL_TURN[at] ^ 0x40]) + TOOL_TURN[at + 1 :])
        assert (last.error.origin, last.response.tool_calls) == ("protocol", ())


def test_a_cut_anywhere_is_an_error_until_the_stop_reason_has_come():
    stop = event("messageStop", stopReason="tool_use")
    whole_at = TOOL_TURN.index(stop) + len(stop)
    for at in range(len(TOOL_TURN)):
        last = ending(TOOL_TURN[:at])
        assert last.error.type == "cut" if at < whole_at else last.finish_reason == "tool_calls"


@pytest.mark.parametrize(
    ("start", "kind"),
    [
        (prelude(2**31, 0), "limit_exceeded"),
        (b"\0\1\0\0" + prelude(100, 0)[4:], "malformed"),
        (prelude(0, 0), "malformed"),
        (prelude(100, 90), "malformed"),
        (frame({}, b"{}", extra=b"\x01a\x07\xff\xff"), "malformed"),
        (frame({}, b"{}"), "malformed"),
    ],
)
def test_a_false_frame_fails_without_waiting_for_more(start, kind):
    def chunks():
        yield HALF + start
        pytest.fail("More was read")

    last = ending(chunks())
    assert (last.error.type, last.response.text) == (kind, "Half")


@pytest.mark.parametrize(
    ("name", "fields", "kind"),
    [
        ("throttlingException", {}, "rate_limit"),
        ("serviceUnavailableException", {}, "overloaded"),
        ("modelStreamErrorException", {}, "server_error"),
        ("modelStreamErrorException", {"originalStatusCode": 400}, "invalid_request"),
        ("validationException", {"message": "Input is too long."}, "context_length"),
        ("brandNewException", {}, "server_error"),
    ],
)
def test_an_exception_frame_is_classified_by_its_name(name, fields, kind):
    payload = json.dumps({"message": "No"} | fields).encode()
    error = ending(
        HALF + frame({":message-type": "exception", ":exception-type": name}, payload)
    ).error
    assert (error.origin, error.type, error.status) == ("provider", kind, None)


def test_an_error_frame_has_its_message_in_a_header():
    headers = {":message-type": "error", ":error-code": "InternalError", ":error-message": "Oops"}
    error = ending(HALF + frame(headers)).error
    assert (error.code, error.message) == ("InternalError", "Oops")


@pytest.mark.parametrize("content_type", [EVENTS, "application/json"])
def test_json_that_is_no_answer_is_an_error(content_type):
    assert ending(b'{"Message": "Denied"}', content_type).error.message == "Denied"
    assert ending(b'{"Output": {}, "Version": "1.0"}', content_type).error.type == "malformed"


@pytest.mark.parametrize(
    ("status", "name", "kind"),
    [
        (403, "UnrecognizedClientException:http://example.com/", "authentication"),
        (403, "AccessDeniedException", "permission"),
        (429, "ModelNotReadyException", "overloaded"),
        (424, "", "server_error"),
    ],
)
def test_an_http_error_is_classified_by_its_header(status, name, kind):
    headers = {"x-amzn-errortype": name, "x-amzn-requestid": "req-1"}
    with (
        CannedServer(Canned({"message": "No"}, status, headers=headers)) as server,
        client(server) as ours,
        pytest.raises(deltaic.StreamError) as caught,
    ):
        ours.complete(f"bedrock/{CLAUDE}", "Hi")
    error = caught.value.error
    assert (error.type, error.message, error.provider_request_id) == (kind, "No", "req-1")


@pytest.mark.parametrize(
    ("raw", "reason"),
    [
        ("max_tokens", "length"),
        ("guardrail_intervened", "content_filter"),
        ("malformed_tool_use", "other"),
    ],
)
def test_a_bad_stop_reason_voids_calls(raw, reason):
    last = ending(stream(call(0, "{}"), reason=raw))
    assert (last.finish_reason, len(last.response.invalid_calls)) == (reason, 1)


def test_unsigned_reasoning_is_kept_unless_it_was_cut():
    def kept(*blocks):
        message = ending(stream(*blocks, reason="max_tokens")).response.message
        return [part.kind for part in message.content]

    assert kept(thought(0, {"text": "Hmm"})) == []
    assert kept(thought(0, {"text": "Hmm"}), block(1, {"text": "So"})) == ["reasoning", "text"]


def test_a_plain_reply_gives_the_same_parts_as_its_stream():
    use = {"toolUseId": "srv_1", "name": "search", "type": "server_tool_use"}
    result = {"toolUseId": "srv_1", "type": "search_result", "status": "success"}
    body = stream(
        thought(0, {"text": "Hmm"}, {"signature": "c2"}, {"signature": "ln"}),
        thought(1, {"redactedContent": "YQ=="}, {"redactedContent": "Yg=="}),
        call(2, '{"q":', "1}", **use),
        block(3, {"toolResult": [{"text": "Found"}]}, start={"toolResult": result}),
        block(4, {"citation": {"title": "Notes"}}, {"text": "Rain"}),
        block(5, {"image": {"source": {"bytes": "AQ=="}}}, start={"image": {"format": "png"}}),
        call(6),
        reason="tool_use",
    )
    content = [
        {"reasoningContent": {"reasoningText": {"text": "Hmm", "signature": "c2ln"}}},
        {"reasoningContent": {"redactedContent": "YWI="}},
        {"toolUse": use | {"input": {"q": 1}}},
        {"toolResult": result | {"content": [{"text": "Found"}]}},
        {"citationsContent": {"content": [{"text": "Rain"}], "citations": [{"title": "Notes"}]}},
        {"image": {"format": "png", "source": {"bytes": "AQ=="}}},
        {"toolUse": {"toolUseId": "use_1", "name": "weather", "input": {}}},
    ]
    reply = {"output": {"message": {"content": content}}, "stopReason": "tool_use"}
    whole, streamed = ending(json.dumps(reply).encode(), "application/json"), ending(body)
    assert len(streamed.response.parts) == 7
    assert whole.response.parts == streamed.response.parts
    assert whole.response.extensions["citations"] == streamed.response.extensions["citations"]


_NAMES = st.sampled_from([
    "contentBlockIndex", "start", "delta", "text", "toolUse", "toolResult", "input", "name", "type",
    "reasoningContent", "redactedContent", "image", "source", "bytes", "usage", "stopReason",
])  # fmt: skip
_LEAVES = st.sampled_from([None, 0, "", "x", "\ud83d", "server_tool_use", [], [{}]])
_VALUES = st.recursive(
    _LEAVES, lambda inner: st.dictionaries(_NAMES, inner, max_size=3), max_leaves=5
)
_KINDS = st.sampled_from(
    ["contentBlockStart", "contentBlockDelta", "messageStop", "metadata", "new"]
)


@given(st.lists(st.tuples(_KINDS, st.dictionaries(_NAMES, _VALUES, max_size=3)), max_size=4))
def test_any_events_give_a_finish_or_a_typed_error(events):
    payloads = (({":event-type": kind}, json.dumps(fields).encode()) for kind, fields in events)
    last = ending(stream(*(frame(*each) for each in payloads)))
    assert last.event_type == "finish" or last.error.origin != "plugin"
