"""The official SDK against the server half."""

import cohere
import msgspec
import pytest

import deltaic
from deltaic import Call, CallResult, Image, Message, Reasoning, Text, Usage
from deltaic.plugin import Request, Schema, load_protocol, provider_failure
from deltaic.testing import Reply, ScriptedCall, Simulator
from tests.cohere.helpers import MODEL, SDK_WEATHER, sdk_of
from tests.support import CannedServer
from tests.wire import CITY, WEATHER

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:cohere")

SERVER = load_protocol("cohere-chat").server()
ASK = {"model": MODEL, "messages": [{"role": "user", "content": "Hi"}]}
REPLY = Reply(
    "Let me look.",
    [ScriptedCall("weather", {"city": city}, city) for city in ("Oslo", "Lima")],
    reasoning="Two cities.",
    usage=Usage(input_tokens=9, output_tokens=4, cache_read_tokens=2),
)


def serving(*script):
    return Simulator(*script, protocols=["cohere-chat"])


def test_the_sdk_reads_a_stream():
    with serving(REPLY) as simulator:
        events = list(sdk_of(simulator).chat_stream(**ASK))

    def pieces(kind):
        return [(event.index, event.delta.message) for event in events if event.type == kind]

    contents, fragments = pieces("content-delta"), pieces("tool-call-delta")
    assert "".join(m.content.thinking for at, m in contents if at == 0) == "Two cities."
    assert "".join(m.content.text for at, m in contents if at == 1) == "Let me look."
    assert [(at, m.tool_calls.id) for at, m in pieces("tool-call-start")] == [
        (0, "Oslo"),
        (1, "Lima"),
    ]
    assert (
        "".join(m.tool_calls.function.arguments for at, m in fragments if at) == '{"city":"Lima"}'
    )
    last = events[-1].delta
    assert (last.finish_reason, last.usage.tokens.input_tokens) == ("TOOL_CALL", 9)


def test_the_sdk_reads_a_plain_reply_and_its_echo_is_parsed():
    with serving(REPLY) as simulator:
        sdk = sdk_of(simulator)
        reply = sdk.chat(**ASK)
        document = [{"type": "document", "document": {"data": {"sky": "grey"}}}]
        results = [
            {"role": "tool", "tool_call_id": "Oslo", "content": "Mild"},
            {"role": "tool", "tool_call_id": "Lima", "content": document},
        ]
        sdk.chat(model=MODEL, messages=[*ASK["messages"], reply.message, *results])
    assert (reply.finish_reason, reply.usage.cached_tokens) == ("TOOL_CALL", 2)
    _, said, first, second = simulator.requests[1].request.messages
    calls = [Call(city, "weather", {"city": city}) for city in ("Oslo", "Lima")]
    assert said == Message.assistant(Reasoning("Two cities."), "Let me look.", *calls)
    assert first.content + second.content == (
        CallResult("Oslo", "Mild"),
        CallResult("Lima", '{"sky":"grey"}'),
    )


def test_the_sdks_options_are_parsed():
    picture = Image(data=b"png", media_type="image/png")
    content = [
        {"type": "text", "text": "Hi"},
        {"type": "image_url", "image_url": {"url": picture.as_url()}},
    ]
    with serving("Hello") as simulator:
        sdk_of(simulator).chat(
            model=MODEL,
            messages=[
                {"role": "system", "content": "Be brief."},
                {"role": "user", "content": content},
            ],
            tools=[SDK_WEATHER],
            strict_tools=True,
            tool_choice="REQUIRED",
            response_format={"type": "json_object", "json_schema": CITY},
            thinking={"type": "enabled", "token_budget": 64},
            stop_sequences=["END"],
            p=0.5,
            k=3,
            safety_mode="STRICT",
        )
    inbound = simulator.requests[0].inbound
    assert (inbound.model, inbound.unknown) == (MODEL, {"safety_mode": "STRICT"})
    assert inbound.request == Request(
        messages=(Message("system", (Text("Be brief."),)), Message.user("Hi", picture)),
        tools=(msgspec.structs.replace(WEATHER, strict=True),),
        tool_choice="required",
        schema=Schema(CITY),
        reasoning=64,
        stop=("END",),
        top_p=0.5,
        top_k=3,
        stream=False,
    )


def test_the_sdk_sees_failures_before_and_after_content():
    failure = provider_failure("Slow down.", status=429)
    with serving(Reply(error=failure), Reply("Half", error=failure)) as simulator:
        with pytest.raises(cohere.TooManyRequestsError, match="Slow down"):
            sdk_of(simulator).chat(**ASK)
        *_, last = sdk_of(simulator).chat_stream(**ASK)
    assert (last.delta.finish_reason, last.delta.error) == ("ERROR", "Slow down.")


def test_the_sdk_passes_over_a_keepalive():
    encoder = SERVER.encoder(SERVER.parse("/v2/chat", msgspec.json.encode(ASK)), "r1", MODEL)
    body = encoder.begin(Usage()) + encoder.keepalive() + encoder.finish([], "length", Usage())
    with CannedServer(body) as server:
        first, last = sdk_of(server).chat_stream(**ASK)
    assert (first.id, last.delta.finish_reason, last.delta.usage) == ("r1", "MAX_TOKENS", None)


@pytest.mark.parametrize(
    ("message", "named"),
    [
        ({"role": "robot"}, r"messages\[0\]\.role"),
        ({"role": "tool", "content": "x"}, "tool_call_id"),
        (
            {
                "role": "assistant",
                "tool_calls": [{"id": "a", "function": {"name": "f", "arguments": "{"}}],
            },
            "call 'a'",
        ),
    ],
)
def test_a_bad_request_names_its_fault(message, named):
    with pytest.raises((deltaic.UsageError, msgspec.DecodeError), match=named):
        SERVER.parse("/v2/chat", msgspec.json.encode({"model": MODEL, "messages": [message]}))
