import pytest

import deltaic
from tests.real.helpers import CAPITAL, Capital, command, count, show

pytestmark = pytest.mark.real

MODEL = "ollama/smol"


@pytest.fixture
def settings(ollama, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", ollama)
    return ""


def test_text_streams(client):
    stream = client.stream(MODEL, CAPITAL, temperature=0, max_tokens=60)
    assert count(show(stream), deltaic.ContentDelta) > 1
    assert ("Paris" in stream.response.text, stream.response.finish_reason) == (True, "stop")
    assert "Paris" in command("chat", MODEL, CAPITAL, "--temperature", "0")


def test_a_schema_answer_streams(client):
    stream = client.stream(MODEL, CAPITAL, schema=Capital, strict=True, temperature=0)
    assert count(show(stream), deltaic.ContentDelta) > 1
    print(f"  parsed: {stream.response.parsed!r}")
    assert stream.response.parsed == Capital(country="France", capital="Paris")


def test_the_capability_endpoint_feeds_the_registry(client):
    assert client.capabilities(MODEL)["tools"].value == "unknown"
    profile = client.describe(MODEL)
    for name in ("chat", "tools", "reasoning", "image_input", "context_tokens"):
        print(f"{name}: {profile[name].value} ({profile[name].source})")
    assert (profile["tools"].value, profile.value("context_tokens")) == ("unsupported", 8192)
    with pytest.raises(deltaic.Refusal, match="tools is unsupported"):
        client.plan(MODEL, CAPITAL, tools=[deltaic.Tool("ping")])


def test_an_overflowing_prompt_is_an_error_and_is_not_shortened(client):
    with pytest.raises(deltaic.StreamError) as caught:
        client.complete(MODEL, "word " * 1000)
    print(caught.value)
    assert caught.value.error.type == "context_length"
