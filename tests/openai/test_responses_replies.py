import pytest

import deltaic
from tests.openai.helpers import (
    PICTURE,
    RESPONSES,
    answer_to,
    completed,
    event,
    function_call,
    message,
    second_turn,
)
from tests.wire import ending, sse

THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}


def added(item, **fields):
    return event("output_item.added", item=item, **fields)


def done(item, **fields):
    return event("output_item.done", item=item, **fields)


def streamed(*items):
    steps = [step(item, output_index=n) for n, item in enumerate(items) for step in (added, done)]
    return sse(*steps, completed(*items))


def test_llama_cpp_needs_no_output_index():
    said, first, second = message("Checking.", id="msg_1"), function_call("a"), function_call("b")
    body = sse(
        added(message("", id="msg_1")),
        event("output_text.delta", item_id="msg_1", delta="Checking."),
        added(function_call("a", "")),
        event("function_call_arguments.delta", item_id="fc_a", delta=first["arguments"]),
        added(function_call("b", "")),
        event("function_call_arguments.delta", item_id="fc_b", delta=second["arguments"]),
        *map(done, (said, first, second)),
        completed(said, first, second),
    )
    response = ending(RESPONSES, body).response
    assert [part.kind for part in response.parts] == ["text", "call", "call"]
    assert (response.text, [call.id for call in response.tool_calls]) == ("Checking.", ["a", "b"])


def test_calls_that_share_an_index_stay_apart():
    body = sse(*(done(function_call(each), output_index=0) for each in "aab"), completed())
    assert [call.id for call in ending(RESPONSES, body).response.tool_calls] == ["a", "b"]


def test_calls_that_share_an_id_stay_apart():
    body = sse(*(done(function_call(), output_index=each) for each in (0, 1)), completed())
    assert len({call.id for call in ending(RESPONSES, body).response.tool_calls}) == 2


def test_a_call_that_only_the_final_output_holds_is_not_lost():
    first, second = function_call("a"), function_call("b")
    body = sse(done(second, output_index=1), completed(first, second))
    assert {call.id for call in ending(RESPONSES, body).response.tool_calls} == {"a", "b"}


def test_text_that_a_failure_cut_is_not_whole():
    failed = event("failed", response={"output": [message("Half")]})
    *events, last = deltaic.replay(sse(failed), protocol=RESPONSES)
    assert (last.event_type, last.response.text) == ("error", "Half")
    assert "part_end" not in [each.event_type for each in events]


@pytest.mark.parametrize("deltas", [[], ["Hel"], ["Hel", "lo"]])
def test_the_final_output_supplies_what_the_deltas_lacked(deltas):
    steps = [event("output_text.delta", output_index=0, delta=text) for text in deltas]
    response = ending(RESPONSES, sse(*steps, completed(message("Hello"), function_call()))).response
    assert (response.text, len(response.tool_calls)) == ("Hello", 1)


@pytest.mark.parametrize(
    "steps",
    [
        [added(function_call(arguments=""))],
        [done(function_call(status="incomplete"))],
        [added({"type": "custom_tool_call", "call_id": "c", "name": "run"})],
        [done({"type": "shell_call", "call_id": "c", "action": {}, "status": "incomplete"})],
    ],
)
def test_an_unfinished_call_is_not_committed_by_a_good_ending(steps):
    response = ending(RESPONSES, sse(*steps, completed())).response
    assert [part.kind for part in response.parts] == ["invalid_call"]


@pytest.mark.parametrize(("used", "reason"), [(15, "stop"), (16, "length")])
def test_a_response_that_used_its_whole_limit_was_cut_whatever_it_claims(used, reason):
    body = sse(completed(message("Half"), usage={"input_tokens": 3, "output_tokens": used}))
    assert answer_to(RESPONSES, body, max_tokens=16).finish_reason == reason


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"status": "incomplete", "incomplete_details": {"reason": "steered"}}, "other"),
        ({"status": "incomplete", "incomplete_details": {"reason": "max_messages"}}, "length"),
        ({"status": "incomplete"}, "other"),
        ({"status": "cancelled"}, "other"),
    ],
)
def test_a_bad_status_voids_calls_streamed_or_plain(fields, reason):
    for body in (
        sse(completed(function_call(), **fields)),
        {"output": [function_call()], **fields},
    ):
        last = ending(RESPONSES, body)
        assert (last.finish_reason, last.response.tool_calls) == (reason, ())


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ({"status": "queued", "output": []}, "invalid_request"),
        ({"status": "failed", "output": []}, "server_error"),
        ({"choices": []}, "malformed"),
        (sse({"type": "error", "code": "rate_limit_exceeded", "message": "Slow"}), "rate_limit"),
        (sse({"type": "error", "error": {"type": "insufficient_quota"}}), "billing"),
        (sse(event("output_text.delta", delta={"text": "?"}), completed()), "malformed"),
    ],
)
def test_what_is_no_answer_is_an_error(body, kind):
    assert ending(RESPONSES, body).error.type == kind


def test_a_failed_response_keeps_its_usage():
    failed = {"error": {"code": "server_error"}, "usage": {"input_tokens": 7}}
    last = ending(RESPONSES, sse(event("failed", response=failed)))
    assert (last.error.retryable, last.response.usage.input_tokens) == (True, 7)


def test_reasoning_goes_back_whole_with_the_items_that_it_led_to():
    said = message("Checking.", id="msg_1", phase="commentary", status="completed")
    call = function_call(id="fc_1", namespace="weather")
    body = sse(
        added(THOUGHT | {"encrypted_content": "sea"}, output_index=0), done(THOUGHT, output_index=0)
    ) + sse(done(said, output_index=1), done(call, output_index=2), completed())
    result = {"type": "function_call_output", "call_id": "call_1", "output": "Rain"}
    assert second_turn(RESPONSES, body, "Rain") == [THOUGHT, said, call, result]


def test_reasoning_with_nothing_after_it_is_left_out():
    sent = second_turn(RESPONSES, streamed(message("Well"), THOUGHT))
    assert sent == [message("Well")]


def test_reasoning_that_is_only_an_id_is_left_out_with_the_ids_tied_to_it():
    bare = {"type": "reasoning", "id": "rs_1", "summary": []}
    said = message("Well", id="msg_1", phase="commentary")
    sent = second_turn(RESPONSES, streamed(bare, said, function_call(id="fc_1")), "Rain")
    assert sent[:2] == [
        message("Well", phase="commentary"),
        function_call(),
    ]


def test_a_call_that_a_program_made_is_answered_to_that_program():
    caller = {"type": "program", "caller_id": "p1"}
    call, result = second_turn(RESPONSES, streamed(function_call(caller=caller)), "Rain")
    assert call["caller"] == result["caller"] == caller


RAN = {"stdout": "ok", "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}
TIMED_OUT = {"stdout": "", "stderr": "", "outcome": {"type": "timeout"}}
SCREEN = {"type": "computer_screenshot", "image_url": PICTURE.as_url()}
FOUND = [{"type": "function", "name": "tide"}]


@pytest.mark.parametrize(
    ("item", "result", "answer"),
    [
        ({"type": "custom_tool_call", "name": "run", "input": "1+1"}, "2", {"output": "2"}),
        ({"type": "local_shell_call", "action": {"command": ["ls"]}}, "ok", {"output": "ok"}),
        ({"type": "shell_call", "action": {"commands": ["ls"]}}, "ok", {"output": [RAN]}),
        ({"type": "shell_call", "action": {}}, [TIMED_OUT], {"output": [TIMED_OUT]}),
        ({"type": "apply_patch_call"}, "ok", {"status": "completed", "output": "ok"}),
        ({"type": "computer_call", "action": {"type": "wait"}}, PICTURE, {"output": SCREEN}),
        (
            {"type": "tool_search_call", "execution": "client", "arguments": {}},
            FOUND,
            {"execution": "client", "tools": FOUND},
        ),
    ],
)
def test_an_action_is_the_callers_to_carry_out_and_gets_its_own_kind_of_result(
    item, result, answer
):
    item = item | {"call_id": "c1"}
    last = ending(RESPONSES, streamed(item))
    assert [part.kind for part in last.response.parts] == ["client_action"]
    assert last.finish_reason == "tool_calls"
    output = {"type": f"{item['type']}_output", "call_id": "c1", **answer}
    assert second_turn(RESPONSES, streamed(item), result) == [item, output]


@pytest.mark.parametrize(("result", "approved"), [(True, True), (False, False), ("No", False)])
def test_only_true_approves_an_mcp_call(result, approved):
    item = {"type": "mcp_approval_request", "id": "mcpr_1", "name": "wipe", "arguments": "{}"}
    _, answer = second_turn(RESPONSES, streamed(item), result)
    assert (answer["approval_request_id"], answer["approve"]) == ("mcpr_1", approved)


def test_what_the_provider_ran_or_made_is_a_part_and_goes_back_unchanged():
    items = [
        {"type": "web_search_call", "id": "ws_1", "action": {"query": "tides"}},
        {"type": "shell_call", "call_id": "c", "environment": {"type": "container_reference"}},
        {"type": "image_generation_call", "id": "ig_1", "result": "aGk=", "output_format": "webp"},
        {"type": "compaction", "id": "cmp_1", "encrypted_content": "sealed"},
    ]
    search, shell, image, other = ending(RESPONSES, streamed(*items)).response.parts
    assert (search.name, search.input, shell.kind) == (
        "web_search",
        {"query": "tides"},
        "hosted_tool",
    )
    assert (image.data, image.media_type) == (b"hi", "image/webp")
    assert other.data == {"type": "compaction", "id": "cmp_1"}
    assert second_turn(RESPONSES, streamed(*items)) == items


def test_previews_and_long_patches_show_progress():
    preview = event("image_generation_call.partial_image", partial_image_b64="aGk=")
    patching = [event("apply_patch_call_operation_diff.delta", delta="+")] * 100
    events = deltaic.replay(sse(preview, *patching, completed()), protocol=RESPONSES)
    first, second = (each for each in events if each.event_type == "progress")
    assert (first.preview.data, second.status) == (b"hi", "in_progress")


def test_a_citation_counts_once_streamed_or_plain():
    citation = {"type": "url_citation", "url": "https://example.com"}
    said = message("Yes")
    said["content"][0]["annotations"] = [citation]
    noted = event("output_text.annotation.added", output_index=0, annotation=citation)
    for body in (sse(noted, completed(said)), {"status": "completed", "output": [said]}):
        assert ending(RESPONSES, body).response.extensions["citations"] == [citation]
