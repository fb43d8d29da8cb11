"""Streams that the official SDKs opened, read as deltaic's events."""

from contextlib import AsyncExitStack, closing

import anthropic
import openai
import pytest
from google import genai

import deltaic
from deltaic.plugin import provider_failure
from deltaic.testing import Reply, ScriptedCall, Simulator, check_events
from tests.core.helpers import KEY, chunk
from tests.support import CannedServer

HELLO = [{"role": "user", "content": "Hello"}]
REPLY = Reply("It is 😀.", [ScriptedCall("weather", {"city": "Oslo"})], "Hm.", "signed")


def open_stream(protocol, url, is_async):
    settings = {"base_url": url, "api_key": KEY, "max_retries": 0}
    if protocol == "anthropic-messages":
        client = (anthropic.AsyncAnthropic if is_async else anthropic.Anthropic)(**settings)
        return client, client.messages.create(model="m", messages=HELLO, max_tokens=9, stream=True)
    if protocol.startswith("openai"):
        client = (openai.AsyncOpenAI if is_async else openai.OpenAI)(**settings)
        if protocol == "openai-chat":
            return client, client.chat.completions.create(model="m", messages=HELLO, stream=True)
        return client, client.responses.create(model="m", input="Hello", stream=True)
    client = genai.Client(api_key=KEY, http_options={"base_url": url})
    api = client.aio if is_async else client
    if protocol == "gemini":
        return client, api.models.generate_content_stream(model="m", contents="Hello")
    return client, api.interactions.create(model="m", input="Hello", stream=True)


async def wrapped(protocol, url, is_async, **options):
    client, stream = open_stream(protocol, url, is_async)
    if is_async:
        async with AsyncExitStack() as stack:
            stack.push_async_callback(client.aio.aclose if "gemini" in protocol else client.close)
            return [e async for e in deltaic.wrap(await stream, raise_on_error=False, **options)]
    with closing(client):
        return list(deltaic.wrap(stream, raise_on_error=False, **options))


pytestmark = pytest.mark.anyio
every_sdk = pytest.mark.parametrize(
    "protocol",
    ["openai-chat", "openai-responses", "anthropic-messages", "gemini", "gemini-interactions"],
)
both = pytest.mark.parametrize("is_async", [False, True])


@every_sdk
@both
async def test_a_stream_gives_the_same_events_and_its_failures_are_errors(protocol, is_async):
    overloaded = provider_failure("Overloaded", status=503)
    script = REPLY, Reply("Half", finish=None), Reply("Half", error=overloaded)
    with Simulator(*script) as simulator:
        url = simulator.base_url(protocol)
        whole, cut, failed = [await wrapped(protocol, url, is_async) for _ in script]
    response = check_events(whole)
    assert (response.text, response.reasoning) == ("It is 😀.", "Hm.")
    assert [(c.name, c.arguments) for c in response.tool_calls] == [("weather", {"city": "Oslo"})]
    assert (cut[-1].error.origin, check_events(cut).text) == ("transport", "Half")
    assert (failed[-1].error.origin, failed[-1].error.message) == ("provider", "Overloaded")


async def test_calls_are_checked_against_the_tools_if_given():
    with Simulator(REPLY) as simulator:
        url, tools = simulator.base_url("openai-chat"), [deltaic.Tool("other")]
        events = await wrapped("openai-chat", url, False, tools=tools)
    assert [call.name for call in events[-1].response.invalid_calls] == ["weather"]


async def test_the_sdks_key_is_kept_out_of_errors():
    body = chunk(content="Hi") + b'data: {"error":{"message":"Bad %b"}}\n\n' % KEY.encode()
    with CannedServer(body) as server:
        assert (await wrapped("openai-chat", server.url, False))[-1].error.message == "Bad ***"


async def test_leaving_closes_the_sdks_stream():
    with Simulator(Reply("word " * 999, delay=0.01)) as simulator:
        _client, stream = open_stream("openai-chat", simulator.base_url("openai-chat"), False)
        with deltaic.wrap(stream) as events:
            next(events)
        assert simulator.wait_for_hang_up()
    assert events.response.finish_reason == "cancelled"


async def test_what_is_no_sdk_stream_is_named():
    with pytest.raises(deltaic.UsageError, match=r"builtins\.str"):
        list(deltaic.wrap(["text"]))
