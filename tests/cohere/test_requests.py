import pytest

import deltaic
from deltaic import Call, Image, Message
from tests.cohere.helpers import ANSWER, MODEL, SDK_WEATHER, client_of, end, piece, sdk_of
from tests.support import Canned, CannedServer
from tests.wire import CITY, WEATHER, sse

pytestmark = pytest.mark.filterwarnings("ignore::deltaic.DeltaicWarning")

THINKER = "command-a-reasoning-08-2025"
CALL = {
    "id": "w_1",
    "type": "function",
    "function": {"name": "weather", "arguments": '{"city":"Oslo"}'},
}


def sent(messages="Hi", model=MODEL, **options):
    with CannedServer(ANSWER) as server, client_of(server) as client:
        list(client.stream(f"cohere/{model}", messages, raise_on_error=False, **options))
    return server.requests[0].json


def sent_by_sdk(**fields):
    with CannedServer(sse(end("COMPLETE"))) as server:
        list(sdk_of(server).chat_stream(**fields))
    return server.requests[0].json


def test_options_are_written_as_the_sdk_writes_them():
    same = {"max_tokens": 9, "temperature": 0, "seed": 0, "presence_penalty": 0.1}
    assert sent(
        system="Be brief.", top_p=0.5, top_k=3, stop="END", schema=CITY, **same
    ) == sent_by_sdk(
        model=MODEL,
        messages=[{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}],
        response_format={
            "type": "json_object",
            "json_schema": CITY | {"additionalProperties": False},
        },
        stop_sequences=["END"],
        p=0.5,
        k=3,
        **same,
    )


@pytest.mark.parametrize(
    ("model", "thought", "next_model", "replayed"),
    [
        (MODEL, {"tool_plan": "Look."}, MODEL, {"tool_plan": "Look."}),
        (
            THINKER,
            {"content": {"thinking": "Look."}},
            THINKER,
            {"content": [{"type": "thinking", "thinking": "Look."}]},
        ),
        (MODEL, {"tool_plan": "Look."}, THINKER, {}),
        (THINKER, {"content": {"thinking": "Look."}}, MODEL, {}),
    ],
)
def test_turn_two_holds_the_reasoning_that_the_model_takes(model, thought, next_model, replayed):
    kind = "tool-plan-delta" if "tool_plan" in thought else "content-delta"
    first = sse(piece(kind, **thought), piece("tool-call-start", tool_calls=CALL), end("TOOL_CALL"))
    with CannedServer(first) as server, client_of(server) as client:
        answer = client.complete(f"cohere/{model}", "Oslo?", tools=[WEATHER])
    history = [Message.user("Oslo?"), answer.message, Message.tool("w_1", "Mild")]
    assert sent(history, next_model, tools=[WEATHER]) == sent_by_sdk(
        model=next_model,
        tools=[SDK_WEATHER],
        messages=[
            {"role": "user", "content": "Oslo?"},
            {"role": "assistant", "tool_calls": [CALL], **replayed},
            {"role": "tool", "tool_call_id": "w_1", "content": "Mild"},
        ],
    )


def test_text_beside_calls_and_a_results_image_get_messages_of_their_own():
    calls = Message.assistant("One moment.", Call("a", "weather", {}), Call("b", "weather", {}))
    chart = Image(data=b"png", media_type="image/png")
    results = [Message.tool("a", chart), Message.tool("b", "No city", is_error=True)]
    _, said, called, first, second, shown = sent(
        [Message.user("Hi"), calls, *results], "unlisted", tools=[WEATHER]
    )["messages"]
    assert said == {"role": "assistant", "content": [{"type": "text", "text": "One moment."}]}
    assert called.keys() == {"role", "tool_calls"}
    assert called["tool_calls"][0]["function"]["arguments"] == "{}"
    assert (first["tool_call_id"], second["content"]) == ("a", "Error: No city")
    assert shown["content"][1] == {"type": "image_url", "image_url": {"url": chart.as_url()}}


@pytest.mark.parametrize(
    ("choice", "word", "names"),
    [
        ("auto", None, ["weather", "time"]),
        ("none", "NONE", ["weather", "time"]),
        ("required", "REQUIRED", ["weather", "time"]),
        ("time", "REQUIRED", ["time"]),
    ],
)
def test_tool_choice(choice, word, names):
    body = sent(tools=[WEATHER, deltaic.Tool("time")], tool_choice=choice)
    assert body.get("tool_choice") == word
    assert [tool["function"]["name"] for tool in body["tools"]] == names


@pytest.mark.parametrize(
    ("reasoning", "thinking"),
    [
        (False, {"type": "disabled"}),
        (True, {"type": "enabled"}),
        ("high", {"type": "enabled"}),
        ("low", {"type": "enabled", "token_budget": 2048}),
        (1, {"type": "enabled", "token_budget": 1}),
    ],
)
def test_reasoning(reasoning, thinking):
    assert sent(model=THINKER, reasoning=reasoning)["thinking"] == thinking


def test_strict_tools_are_asked_for_request_wide():
    assert sent(tools=[WEATHER], strict=True)["strict_tools"] is True
    assert "strict_tools" not in sent(tools=[WEATHER])


def test_a_schema_leaves_the_callers_tools_callable():
    body = sent(tools=[WEATHER], schema=CITY)
    assert "response_format" not in body
    assert SDK_WEATHER in body["tools"]


def test_the_sdks_variables_give_the_address_and_the_key(monkeypatch):
    with CannedServer(ANSWER) as server:
        monkeypatch.setenv("CO_API_URL", server.url)
        monkeypatch.setenv("CO_API_KEY", "dummy-key")
        assert deltaic.Client().complete(f"cohere/{MODEL}", "Hi").text == "Mild."
    (seen,) = server.requests
    assert (seen.path, seen.headers["authorization"]) == ("/v2/chat", "Bearer dummy-key")


def test_the_models_endpoint_feeds_the_registry():
    model = {"endpoints": ["chat"], "features": ["tools", "vision"], "context_length": 4096.0}
    missing = Canned({"message": "model not found"}, 404)
    with CannedServer(model, missing) as server, client_of(server) as client:
        profile = client.describe("cohere/my/tuned")
        with pytest.raises(deltaic.StreamError, match="model not found"):
            client.describe("cohere/absent")
    assert server.requests[0].path == "/v1/models/my%2Ftuned"
    assert profile.supports("tools")
    assert profile.supports("image_input")
    assert (profile["reasoning"].value, profile.value("context_tokens")) == ("unsupported", 4096)
