"""Reading generateContent replies."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import deltaic
from tests.google.helpers import MODEL, assert_never_breaks, chunk, client, replay, sse
from tests.support import CannedServer

CALL = {"functionCall": {"name": "weather", "args": {"city": "Oslo"}}}
CODE = {"executableCode": {"language": "PYTHON", "code": "print(1)", "id": "run-1"}}
OUTPUT = {"codeExecutionResult": {"outcome": "OUTCOME_OK", "output": "1", "id": "run-1"}}


def streamed_call(*arguments, closed=True):
    calls = [{"name": "f", "willContinue": True}]
    calls += [{"partialArgs": [each], "willContinue": True} for each in arguments]
    chunks = [chunk({"functionCall": call}) for call in calls + [{}] * closed]
    return replay(sse(*chunks, chunk(finish="STOP")))


@pytest.mark.parametrize(
    ("raw", "reason"),
    [
        ("MAX_TOKENS", "length"),
        ("SAFETY", "content_filter"),
        ("IMAGE_RECITATION", "content_filter"),
        ("MALFORMED_FUNCTION_CALL", "other"),
        ("UNEXPECTED_TOOL_CALL", "other"),
        ("A_NEW_REASON", "other"),
        ("CONTINUATION", "length"),
    ],
)
def test_a_bad_reason_voids_calls_even_if_stop_follows(raw, reason):
    end = replay(sse(chunk(CALL, finish=raw), chunk(finish="STOP")))[-1]
    assert (end.finish_reason, end.raw_finish_reason) == (reason, raw)
    assert (len(end.response.tool_calls), len(end.response.invalid_calls)) == (0, 1)


@pytest.mark.parametrize(
    "body",
    [
        sse(chunk(CODE, finish="STOP"), chunk(OUTPUT)),
        sse(chunk(CALL, finish="STOP"), chunk({"text": "And"})),
        sse(chunk(CALL, finish="STOP")) + b'data: {"candi',
        sse(chunk({"text": "Half"}, finish="FINISH_REASON_UNSPECIFIED")),
        sse(chunk({"text": "Half"})) + b'{"usageMetadata": {"promptTokenCount": 1}}\n',
        [chunk({"text": "Half"})],
    ],
)
def test_a_body_that_does_not_end_on_its_reason_is_cut(body):
    end = replay(body)[-1]
    assert (end.error.type, end.response.tool_calls) == ("cut", ())


def test_a_connection_lost_after_stop_is_a_cut():
    def body():
        yield sse(chunk({"text": "First I run"}, CODE, finish="STOP"))
        raise OSError

    with CannedServer(body()) as server, pytest.raises(deltaic.StreamError) as caught:
        client(server).complete(f"google/{MODEL}", "Hi")
    assert caught.value.error.type == "cut"


@pytest.mark.parametrize(
    "body",
    [
        sse(chunk({"text": "Hi"}, finish="STOP"), chunk({"text": ""}), {"usageMetadata": {}}),
        sse(chunk({"text": "Hi"}, finish="STOP")) + b"data: [DONE]\n\n",
        [chunk({"text": "H"}), chunk({"text": "i"}, finish="STOP")],
        sse(chunk({"text": "No"}, index=1, finish="SAFETY"), chunk({"text": "Hi"}, finish="STOP")),
        sse(chunk({"text": "Hi", "thought": None}, {"newKind": {}}, finish="STOP", index=None)),
    ],
)
def test_harmless_variations_finish(body):
    end = replay(body)[-1]
    assert (end.finish_reason, end.response.text) == ("stop", "Hi")


@pytest.mark.parametrize("body", [{}, [], {"choices": [{"text": "Hi"}]}])
def test_json_of_another_protocol_is_no_answer(body):
    assert replay(body)[-1].error.origin == "protocol"


def test_a_blocked_prompt_reports_why():
    feedback = {"blockReason": "OTHER", "safetyRatings": [{"blocked": True}]}
    end = replay({"promptFeedback": feedback})[-1]
    assert (end.finish_reason, end.response.extensions["safety"]) == ("content_filter", feedback)


def test_media_arrives_whole_and_a_draft_is_only_a_preview():
    draft = {"inlineData": {"mimeType": "image/png", "data": "ZHJhZnQ="}, "thought": True}
    events = replay(
        sse(
            chunk(draft, {"text": "Here"}),
            chunk({"inlineData": {"mimeType": "image/png", "data": "-_8"}}),
            chunk({"inlineData": {"mimeType": "audio/L16;rate=24000", "data": "AAA="}}),
            chunk({"fileData": {"mimeType": "video/mp4", "fileUri": "gs://b/v"}}, finish="STOP"),
        )
    )
    text, image, audio, video = events[-1].response.parts
    assert [part.kind for part in (text, image, audio, video)] == [
        "text",
        "image",
        "audio",
        "video",
    ]
    assert (image.data, audio.data, video.url) == (b"\xfb\xff", b"\0\0", "gs://b/v")
    assert [e.preview.data for e in events if isinstance(e, deltaic.Progress)] == [b"draft"]


def test_damaged_media_is_an_error():
    damaged = {"inlineData": {"mimeType": "image/png", "data": "not base64!"}}
    assert replay(sse(chunk(damaged, finish="STOP")))[-1].error.type == "malformed"


def test_code_that_google_ran_is_a_hosted_tool():
    code, output = replay(chunk(CODE, OUTPUT, finish="STOP"))[-1].response.parts
    assert (code.name, code.id, code.input["code"]) == ("code_execution", "run-1", "print(1)")
    assert (output.id, output.output["output"]) == ("run-1", "1")


@pytest.mark.parametrize("repeats", [True, False])
def test_grounding_is_cited_once_whether_or_not_sources_repeat(repeats):
    a, b, c = ({"web": {"uri": f"https://{name}.example", "title": name}} for name in "abc")
    one = {"segment": {"endIndex": 2, "text": "Hi"}, "groundingChunkIndices": [0]}
    two = {"segment": {"startIndex": 2, "endIndex": 3}, "groundingChunkIndices": [1, 9]}
    first = {"groundingChunks": [a], "groundingSupports": [one], "webSearchQueries": ["q"]}
    second = first | {"groundingChunks": [a] * repeats + [b, c], "groundingSupports": [one, two]}
    response = replay(
        sse(
            chunk({"text": "Hi"}, groundingMetadata=first),
            chunk({"text": "!"}, groundingMetadata=second, finish="STOP"),
        )
    )[-1].response
    cited = [(each["title"], each.get("start_index")) for each in response.extensions["citations"]]
    assert cited == [("a", 0), ("b", 2), ("c", None)]
    text, search = response.parts
    assert (text.text, search.name, search.input) == ("Hi!", "google_search", {"queries": ["q"]})


def leaves(value, path="$"):
    if isinstance(value, dict):
        for key, child in value.items():
            yield from leaves(child, f"{path}[{json.dumps(key)}]")
    elif isinstance(value, list):
        for index, child in enumerate(value):
            yield from leaves(child, f"{path}[{index}]")
    elif isinstance(value, str):
        yield {"jsonPath": path, "stringValue": value[:2], "willContinue": True}
        yield {"jsonPath": path, "stringValue": value[2:]}
    else:
        field = {bool: "boolValue", int: "numberValue"}.get(type(value), "nullValue")
        yield {"jsonPath": path, field: value}


def objects(values):
    return st.dictionaries(st.text(max_size=3), values, min_size=1, max_size=3)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.text(max_size=4),
    lambda values: objects(values) | st.lists(values, min_size=1, max_size=3),
    max_leaves=6,
)


@settings(max_examples=60)
@given(objects(VALUES))
def test_streamed_arguments_add_up_to_the_call(arguments):
    events = streamed_call(*leaves(arguments))
    shown = "".join(event.text for event in events if isinstance(event, deltaic.ToolDelta))
    assert json.loads(shown) == events[-1].response.tool_calls[0].arguments == arguments


def test_streamed_arguments_may_come_in_any_order_and_split_a_character():
    events = streamed_call(
        {"jsonPath": "$.a.x", "stringValue": "\ud83c", "willContinue": True},
        {"jsonPath": "$['it\\'s \"so\"']", "numberValue": 0.5},
        {"jsonPath": "$.a.x", "stringValue": "\udf27"},
        {"jsonPath": "$.a.y", "boolValue": False},
    )
    expected = {"a": {"x": "🌧", "y": False}, 'it\'s "so"': 0.5}
    assert events[-1].response.tool_calls[0].arguments == expected


@pytest.mark.parametrize(
    "path", ["$.a", "$.a.b", "$.b[7]", "$[0]", "$", "b", "$.b[*]", "$.b" * 200]
)
def test_a_streamed_value_with_no_place_voids_the_call(path):
    events = streamed_call(*({"jsonPath": each, "numberValue": 1} for each in ("$.a", path)))
    assert "no place for the path" in events[-1].response.invalid_calls[0].reason


def test_a_streamed_call_that_was_never_closed_is_not_run():
    assert "unfinished" in streamed_call(closed=False)[-1].response.invalid_calls[0].reason


def test_no_wrong_value_breaks_the_decoder():
    partial = {"name": "f", "partialArgs": [{"jsonPath": "$.a", "stringValue": "b"}], "args": {}}
    grounding = {
        "groundingChunks": [{"web": {"uri": "u"}}],
        "groundingSupports": [{"segment": {"endIndex": 1}, "groundingChunkIndices": [0]}],
    }
    error = {"code": 429, "status": "X", "details": [{"retryDelay": "1s"}, {"violations": []}]}
    parts = ({"functionCall": partial}, CODE, {"toolCall": {"toolType": "T", "id": "1"}})
    sample = chunk(*parts, groundingMetadata=grounding, citationMetadata={"citations": [{}]})
    assert_never_breaks(
        "gemini", [sample, {"promptFeedback": {"blockReason": "X"}, "error": error}]
    )
