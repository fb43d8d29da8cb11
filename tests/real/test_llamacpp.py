import json

import pytest

import deltaic
from deltaic import Message
from tests.real.helpers import CAPITAL, Capital, command, count, show

pytestmark = [pytest.mark.real, pytest.mark.filterwarnings("ignore::deltaic.DeltaicWarning")]
over_each_protocol = pytest.mark.parametrize(
    "protocol", ["openai-chat", "openai-responses", "anthropic-messages"]
)

MODEL = "llamacpp/smol"
QUESTION = "What is the weather in Paris? Use the get_weather tool."
WEATHER = {
    "name": "get_weather",
    "description": "Get the weather in a city.",
    "parameters": {
        "type": "object",
        "properties": {"city": {"type": "string"}},
        "required": ["city"],
    },
}


@pytest.fixture
def settings(llamacpp):
    return f"providers.llamacpp.base_url = '{llamacpp}'"


@over_each_protocol
def test_the_library_streams_text(client, protocol):
    stream = client.stream(MODEL, CAPITAL, protocol=protocol, temperature=0, max_tokens=60)
    assert count(show(stream), deltaic.ContentDelta) > 1
    assert "Paris" in stream.response.text
    assert stream.response.finish_reason == "stop"
    assert stream.response.usage.input_tokens > stream.response.usage.output_tokens > 0


@over_each_protocol
def test_the_library_streams_a_tool_call_and_sends_its_result_back(client, protocol):
    options = {"protocol": protocol, "tools": [deltaic.Tool(**WEATHER)], "temperature": 0}
    first = client.stream(MODEL, QUESTION, max_tokens=80, **options)
    assert count(show(first), deltaic.ToolDelta) > 1
    (call,) = first.response.tool_calls
    assert (call.name, call.arguments) == ("get_weather", {"city": "Paris"})

    # So small a model makes nothing of the result, but the server must take it in.
    history = [Message.user(QUESTION), first.response.message, Message.tool(call.id, "Sunny")]
    second = client.complete(MODEL, history, max_tokens=4, **options)
    before = first.response.usage
    assert second.usage.input_tokens > before.input_tokens + before.output_tokens


@over_each_protocol
def test_a_call_that_the_limit_cuts_is_never_committed(client, protocol):
    tools = [deltaic.Tool(**WEATHER)]
    stream = client.stream(
        MODEL, QUESTION, protocol=protocol, tools=tools, temperature=0, max_tokens=23
    )
    show(stream)
    assert (stream.response.finish_reason, stream.response.tool_calls) == ("length", ())
    assert len(stream.response.invalid_calls) == 1


@over_each_protocol
def test_an_overflowing_prompt_is_a_context_length_error(client, protocol):
    with pytest.raises(deltaic.StreamError) as caught:
        client.complete(MODEL, "word " * 3000, protocol=protocol)
    print(caught.value)
    assert caught.value.error.type == "context_length"


@over_each_protocol
@pytest.mark.usefixtures("client")
def test_chat_streams_text_and_a_tool_call(protocol, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tools.json").write_text(json.dumps([WEATHER]))
    flags = ("--protocol", protocol, "--temperature", "0", "--max-tokens", "80")
    assert "Paris" in command("chat", MODEL, CAPITAL, *flags)
    called = command("chat", MODEL, QUESTION, "--tools", "tools.json", *flags)
    assert "get_weather" in called
    assert "Paris" in called
    assert "<tool_call>" not in called


@pytest.mark.anyio
async def test_requests_in_a_row_need_no_retries(client):
    """llama.cpp closes the connection after each stream, though it offers to keep it."""
    options = {"max_tokens": 1, "retries": 0}
    async with deltaic.AsyncClient() as twin:
        responses = [await twin.complete(MODEL, CAPITAL, **options) for _ in range(20)]
    responses += [client.complete(MODEL, CAPITAL, **options) for _ in range(20)]
    assert {response.finish_reason for response in responses} == {"length"}


def test_props_feeds_the_registry(client):
    assert client.capabilities(MODEL)["tools"].value == "unknown"
    profile = client.describe(MODEL)
    assert (profile["tools"].value, profile.value("context_tokens")) == ("supported", 2048)


@pytest.mark.timeout(600)
def test_probe_finds_the_one_protocol_that_enforces_a_schema(client):
    with pytest.raises(deltaic.Refusal, match="strict_schema is unknown"):
        client.plan(MODEL, CAPITAL, schema=Capital, strict=True)

    command("probe", MODEL, "--only", "strict_schema")

    with deltaic.Client() as later:
        assert {each.protocol: each["strict_schema"].value for each in later.profiles(MODEL)} == {
            "openai-chat": "supported",
            "openai-responses": "unsupported",
            "anthropic-messages": "unsupported",
        }
        stream = later.stream(MODEL, CAPITAL, schema=Capital, strict=True, temperature=0)
        show(stream)
    print(f"  parsed: {stream.response.parsed!r}")
    plan = stream.response.run.plan
    assert (plan.protocol, plan.strategy("schema"), plan.warnings) == ("openai-chat", "native", ())
    assert stream.response.parsed == Capital(country="France", capital="Paris")
