"""Reading Interactions replies."""

import pytest

from tests.google import helpers
from tests.google.helpers import assert_never_breaks, completed, said, sse, step

CALL = {"type": "function_call", "id": "c1", "name": "weather", "arguments": {}}
OSLO = {"type": "arguments_delta", "arguments": '{"city": "Oslo"}'}
SEARCH = [
    *step(
        0,
        {"type": "google_search_call", "id": "s1", "signature": ""},
        {"type": "google_search_call", "arguments": {"queries": ["q"]}, "signature": "c2ln"},
    ),
    *step(1, {"type": "google_search_result", "call_id": "s1"}, {"result": [{"a": 1}]}),
]


def ending(*events):
    return helpers.replay(sse(*events), "gemini-interactions")[-1]


def update(status):
    return {"event_type": "interaction.status_update", "status": status}


@pytest.mark.parametrize(
    ("status", "reason", "calls"),
    [
        ("requires_action", "tool_calls", 1),
        ("completed", "tool_calls", 1),
        ("incomplete", "length", 0),
        ("budget_exceeded", "length", 0),
        ("requires_continuation", "length", 0),
        ("cancelled", "other", 0),
        ("in_progress", "other", 0),
    ],
)
def test_the_status_decides_whether_calls_commit(status, reason, calls):
    end = ending(*step(0, CALL, OSLO), completed(status))
    assert (end.finish_reason, len(end.response.tool_calls)) == (reason, calls)


@pytest.mark.parametrize(
    "events",
    [
        [*step(0, CALL | {"arguments": {"city": "Oslo"}}), completed()],
        [*step(0, CALL | {"arguments": {"city": "Oslo"}}, OSLO), completed()],
        [step(0, CALL | {"arguments": {"city": "Oslo"}})[0], completed()],
        [completed(steps=[CALL | {"arguments": {"city": "Oslo"}}])],
        [*step(0, CALL, OSLO), completed(steps=[CALL | {"arguments": {"city": "Oslo"}}])],
        [*step(0, CALL, OSLO), update("requires_action")],
        [{"event_type": "new.kind", "delta": "text"}, *step(0, CALL, OSLO), completed()],
    ],
)
def test_a_call_is_read_once_wherever_its_arguments_come(events):
    assert [call.arguments for call in ending(*events).response.tool_calls] == [{"city": "Oslo"}]


@pytest.mark.parametrize(
    ("events", "kind"),
    [
        ([*said("Hi"), completed("failed")], "server_error"),
        ([*said("Hi"), update("failed")], "server_error"),
        ([completed("failed", errors=[{"code": "resource_exhausted"}])], "rate_limit"),
        ([*step(0, {"type": "model_output", "error": {"code": 14}}), completed()], "overloaded"),
        ([completed(), {"event_type": "error", "error": {"code": "not_found"}}], "not_found"),
        ([*said("Hi"), update("in_progress")], "cut"),
        ([update("requires_action"), *step(0, CALL, OSLO)], "cut"),
    ],
)
def test_failures_are_errors(events, kind):
    assert ending(*events).error.type == kind


def test_a_search_is_a_hosted_tool_and_annotations_are_citations():
    note = {"type": "url_citation", "url": "https://a.example"}
    text = step(
        2, {"type": "model_output"}, {"type": "text_annotation_delta", "annotations": [note]}
    )
    response = ending(*SEARCH, *text, *step(3, {"type": "novelty"}), completed()).response
    call, result, novelty = response.parts
    assert (call.name, call.id, call.input) == ("google_search", "s1", {"queries": ["q"]})
    assert (result.id, result.output, novelty.kind) == ("s1", [{"a": 1}], "extension")
    assert response.extensions["citations"] == [note]


def test_media_keeps_its_place_among_the_text():
    deltas = [
        {"type": "text", "text": "Look"},
        {"type": "image", "mime_type": "image/png", "data": "cG5n"},
        {"type": "text", "text": "Listen"},
        {"type": "audio", "mime_type": "audio/l16", "sample_rate": 24000, "data": "AAA="},
        {"type": "video", "uri": "https://files.example/v"},
    ]
    parts = ending(*step(0, {"type": "model_output"}, *deltas), completed()).response.parts
    assert [part.kind for part in parts] == ["text", "image", "text", "audio", "video"]
    assert (parts[1].data, parts[3].media_type) == (b"png", "audio/l16;rate=24000")


def test_hosted_tools_prompts_count_as_input():
    counts = {"total_input_tokens": 5, "total_tool_use_tokens": 7, "total_thought_tokens": 2}
    usage = ending(completed(usage=counts)).response.usage
    assert (usage.input_tokens, usage.output_tokens, usage.cache_read_tokens) == (12, 2, None)


def test_no_wrong_value_breaks_the_decoder():
    summary = {"type": "thought_summary", "content": {"type": "text", "text": "Hm"}}
    thought = step(2, {"type": "thought"}, summary, {"type": "thought_signature", "signature": "s"})
    sample = [*SEARCH[:3], *thought, *step(3, CALL, OSLO), *said("Hi", 4), completed(errors=[{}])]
    assert_never_breaks("gemini-interactions", sample)
