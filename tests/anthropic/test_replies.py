import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import deltaic
from tests.anthropic.helpers import (
    HELLO,
    MODEL,
    begin,
    call,
    delta,
    end,
    ending,
    sdk,
    sse,
    start,
    stop,
    text,
    thinking,
)
from tests.support import CannedServer

PARIS = '{"city": "Paris"}'


def plain(body, status=200):
    return ending(json.dumps(body).encode(), status=status, content_type="application/json")


@pytest.mark.parametrize(
    ("raw", "reason"),
    [
        ("max_tokens", "length"),
        ("model_context_window_exceeded", "length"),
        ("refusal", "refusal"),
        ("pause_turn", "pause"),
        ("schema_enforcement_failed", "other"),
        ("not_invented_yet", "other"),
    ],
)
def test_a_closed_call_is_voided_by_a_bad_stop_reason(raw, reason):
    last = ending(sse(begin(), *call(0, PARIS), *end(raw)))
    assert (last.finish_reason, last.raw_finish_reason) == (reason, raw)
    assert (len(last.response.tool_calls), len(last.response.invalid_calls)) == (0, 1)


def test_a_server_timeout_is_an_error():
    assert ending(sse(begin(), *text(0, "Half"), *end("server_timeout"))).error.origin == "provider"


def test_llama_cpp_may_overlap_blocks_and_leave_out_the_input():
    opened, *fragments, _ = call(1, PARIS)
    del opened["content_block"]["input"]
    events = *text(0, "Checking")[:2], opened, *fragments, stop(0), stop(1)
    response = ending(sse(begin(), *events, *end("tool_use"))).response
    assert (response.text, response.tool_calls[0].arguments) == ("Checking", {"city": "Paris"})


@pytest.mark.parametrize(
    ("fragments", "city"), [((), "Oslo"), (("",), "Oslo"), ((PARIS,), "Paris")]
)
def test_an_opening_input_stands_unless_deltas_replace_it(fragments, city):
    opened, *rest = call(0, *fragments)
    opened["content_block"]["input"] = {"city": "Oslo"}
    response = ending(sse(begin(), opened, *rest, *end("tool_use"))).response
    assert response.tool_calls[0].arguments == {"city": city}


def test_a_fragment_after_its_blocks_stop_is_not_lost():
    late = delta(0, "input_json_delta", partial_json=PARIS)
    response = ending(sse(begin(), *call(0), late, *end("tool_use"))).response
    assert [each.arguments for each in response.tool_calls] == [{"city": "Paris"}]


def test_calls_that_share_an_index_stay_apart():
    events = *call(0, PARIS), *call(0, "{}", id="toolu_2")
    response = ending(sse(begin(), *events, *end("tool_use"))).response
    assert [each.id for each in response.tool_calls] == ["toolu_1", "toolu_2"]


def test_a_fallback_voids_the_first_models_calls_and_names_the_second():
    events = (
        *call(0, PARIS),
        *call(1, "{}", id="toolu_2")[:-1],
        stop(1, incomplete=True),
        start(1, "fallback", to={"model": "claude-other"}),
        stop(1),
        *call(2, "{}", id="toolu_3"),
    )
    response = ending(sse(begin(), *events, *end("tool_use"))).response
    assert [each.id for each in response.tool_calls] == ["toolu_3"]
    assert response.resolved_model == "claude-other"


def test_thinking_that_was_cut_before_its_signature_is_not_kept():
    events = *thinking(0, "Whole", "c2ln"), *thinking(1, "Cut", "")
    kept = ending(sse(begin(), *events, *end("max_tokens"))).response.message.content
    assert [part.text for part in kept] == ["Whole"]


def test_a_server_tool_that_was_cut_does_not_spoil_the_answer():
    search = call(1, '{"query": "li', kind="server_tool_use", name="web_search")
    last = ending(sse(begin(), *text(0, "Looking"), *search, *end("max_tokens")))
    assert last.finish_reason == "length"
    assert last.response.message.content == (deltaic.Text("Looking"),)


def test_usage_counts_the_cache_and_compaction_and_skips_nulls():
    opening = {"input_tokens": 10, "cache_read_input_tokens": 100, "output_tokens": 1}
    compaction = {"type": "compaction", "input_tokens": 1000, "output_tokens": 50}
    closing = {"input_tokens": None, "output_tokens": 7, "iterations": [compaction]}
    usage = ending(sse(begin(usage=opening), *end(usage=closing))).response.usage
    assert usage == deltaic.Usage(input_tokens=1110, output_tokens=57, cache_read_tokens=100)


def test_unknown_events_blocks_and_deltas_are_tolerated():
    news = {"type": "news", "index": "first", "delta": "text", "message": 3}
    events = news, start(0, "hologram", id=5), delta(0, "light_delta"), stop(0), *text(1, "Hi")
    response = ending(sse(begin(), *events, *end())).response
    assert [part.kind for part in response.parts] == ["extension", "text"]


@pytest.mark.parametrize(
    ("body", "origin"),
    [
        (sse(begin(), *text(0, "Half")) + b"data: [DONE]\n\n", "transport"),
        (sse(begin(stop_reason="end_turn"), *text(0, "Half")), "transport"),
        (sse(begin(), *text(0, "Half"), begin(id="msg_2"), *text(0, "All"), *end()), "protocol"),
        (sse(begin(), delta(0, "text_delta", text=5), *end()), "protocol"),
        (sse(begin(), {"type": "content_block_delta", "index": 0}, *end()), "protocol"),
        (b'data: {"choices": [{"delta": {"content": "Hi"}}]}\n\ndata: [DONE]\n\n', "protocol"),
        (b'{"choices": []}', "protocol"),
        (sse(begin(), end()[0], {"type": "error", "error": {"type": "api_error"}}), "provider"),
        (sse(begin()) + b"event: error\ndata: upstream died\n\n", "provider"),
        (sse(begin()) + b'event: error\ndata: {"code": 500, "message": "No slot"}\n\n', "provider"),
        (sse(begin()) + b'[{"error": {"code": 429, "message": "Quota"}}]', "provider"),
    ],
)
def test_a_broken_reply_is_never_a_finish(body, origin):
    assert ending(body).error.origin == origin


def test_an_error_event_is_classified_by_its_type():
    event = {"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}
    error = ending(sse(begin(), event)).error
    assert (error.type, error.retryable, error.status) == ("overloaded", True, None)
    assert (error.message, error.code) == ("Busy", "overloaded_error")


@pytest.mark.parametrize(
    ("status", "fields", "kind"),
    [
        (429, {"type": "rate_limit_error"}, "rate_limit"),
        (429, {"details": {"error_code": "enforced_spend_limit_reached"}}, "billing"),
        (429, {"details": {"error_code": "contract_spend_limit_reached"}}, "billing"),
        (400, {"type": "billing_error"}, "billing"),
        (400, {"message": "Your credit balance is too low."}, "billing"),
        (400, {"message": "prompt is too long: 9 tokens > 8 maximum"}, "context_length"),
        (400, {"type": "exceed_context_size_error", "code": 400}, "context_length"),
        (401, {"type": "invalid_request_error"}, "authentication"),
        (529, {"type": "overloaded_error"}, "overloaded"),
    ],
)
def test_http_errors_are_classified(status, fields, kind):
    error = plain({"error": {"message": "No"} | fields, "request_id": "req_1"}, status).error
    assert (error.type, error.retryable) == (kind, kind in ("rate_limit", "overloaded"))
    assert error.provider_request_id == "req_1"


def test_a_plain_reply_gives_the_same_parts_as_its_stream():
    citation = {"type": "char_location", "cited_text": "Rain", "document_index": 0}
    opened, *said = text(3, "It rains")
    events = (
        *thinking(0, "Hmm", "c2ln"),
        *call(1, '{"query":', '"rain"}', kind="server_tool_use", name="web_search", id="srv_1"),
        start(2, "web_search_tool_result", tool_use_id="srv_1", content=[]),
        stop(2),
        opened,
        delta(3, "citations_delta", citation=citation),
        *said,
        *call(4, PARIS),
    )
    body = sse(begin(), *events, *end("tool_use"))
    with (
        CannedServer(body) as server,
        sdk(server).messages.stream(model=MODEL, max_tokens=9, messages=[]) as stream,
    ):
        whole = plain(stream.get_final_message().to_dict()).response
    streamed = ending(body).response
    assert len(streamed.parts) == 5
    assert (whole.parts, whole.usage) == (streamed.parts, streamed.usage)
    assert whole.extensions["citations"] == streamed.extensions["citations"] == [citation]


def test_the_sdks_stream_helper_can_be_wrapped():
    with (
        CannedServer(HELLO) as server,
        sdk(server).messages.stream(model=MODEL, max_tokens=9, messages=[]) as theirs,
    ):
        assert list(deltaic.wrap(theirs))[-1].response.text == "Hello"


def _places(value, path=()):
    items = value.items() if isinstance(value, dict) else ()
    return [path, *(place for key, item in items for place in _places(item, (*path, key)))]


@given(st.data())
def test_any_wrong_field_gives_a_finish_or_a_typed_error(data):
    hosted = call(2, "{}", kind="server_tool_use")
    events = [begin(), *thinking(0, "a", "b"), *text(1, "c"), *hosted, *call(3, "{}"), *end()]
    junk = st.sampled_from([None, True, -1, 1.5, "", "x", "\ud83d", [], [1], {}, {"type": []}])
    for event in data.draw(st.lists(st.sampled_from(events), min_size=1, max_size=3)):
        *parents, name = data.draw(st.sampled_from(_places(event)[1:]))
        for parent in parents:
            event = event[parent]
        event[name] = data.draw(junk)
    last = ending(sse(*events))
    assert last.event_type == "finish" or last.error.origin != "plugin"
