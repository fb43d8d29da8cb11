"""One conversation, with signed reasoning and tool calls, moving between protocols."""

import base64
import itertools

import pytest

import deltaic
from deltaic.plugin import load_manifest
from deltaic.testing import Fake, Reply, ScriptedCall, Simulator
from tests.kit.helpers import PROTOCOLS

pytestmark = pytest.mark.filterwarnings("ignore::deltaic.DeltaicWarning")

SIGNATURE = "signed by the first"
CALLS = [ScriptedCall("weather", {"city": city}) for city in ("Oslo", "Rome")]
FIRST = Reply("Looking.", CALLS, "Two cities.", SIGNATURE)


def weather(city: str) -> str:
    """Tell the weather."""
    return f"Sunny in {city}"


def converse(client, first, second):
    """The caller's code, which knows nothing of any provider."""
    messages = [deltaic.Message.user("Oslo or Rome?")]
    response = client.complete(first, messages, tools=[weather])
    messages.append(response.message)
    messages += [deltaic.Message.tool(c.id, weather(**c.arguments)) for c in response.tool_calls]
    return client.complete(second, messages, tools=[weather])


def parts_of(request, kind):
    return [part for message in request.messages for part in message.content if part.kind == kind]


def assert_is_the_second_turn(request):
    calls, results = parts_of(request, "call"), parts_of(request, "call_result")
    assert [part.text for part in parts_of(request, "text")] == ["Oslo or Rome?", "Looking."]
    assert [(call.name, call.arguments) for call in calls] == [(c.name, c.arguments) for c in CALLS]
    assert [result.call_id for result in results] == [call.id for call in calls]
    assert ["Oslo" in results[0].text, "Rome" in results[1].text] == [True, True]


def client_for(simulator):
    tables = {name: simulator.settings(provider, name) for name, provider in PROTOCOLS.items()}
    assert all(name in load_manifest(table["type"]).protocols for name, table in tables.items())
    return deltaic.Client(providers=tables)


@pytest.fixture(scope="module")
def simulator():
    with Simulator(lambda request: FIRST if len(request.messages) == 1 else "Both.") as simulator:
        yield simulator


@pytest.mark.parametrize(("first", "second"), list(itertools.product(PROTOCOLS, repeat=2)))
def test_a_conversation_moves_between_any_two_protocols(simulator, first, second):
    with client_for(simulator) as client:
        assert converse(client, f"{first}/any", f"{second}/any").text == "Both."
    received = simulator.requests[-1]
    assert received.protocol == second
    assert_is_the_second_turn(received.request)
    signs = first not in ("openai-chat", "cohere-chat", "ollama-chat")
    assert (base64.b64encode(SIGNATURE.encode()) in received.body) == (signs and first == second)


def test_the_same_code_runs_against_a_fake():
    fake = Fake(FIRST, "Both.")
    client = deltaic.Client(providers={"anthropic": fake})
    assert converse(client, "anthropic/any", "anthropic/any").text == "Both."
    assert_is_the_second_turn(fake.requests[1])


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_tool_loop_stopped_at_any_event_leaves_messages_that_every_protocol_takes(
    simulator, protocol
):
    def stopped_at(position):
        with deltaic.Client(providers={"fake": Fake(FIRST, Reply("Bo", finish=None))}) as client:
            stream = client.run("fake/any", "Oslo or Rome?", tools=[weather], raise_on_error=False)
            for event in stream:
                if event.sequence_index == position:
                    stream.cancel()
        return stream.response.messages

    histories = {repr(messages): messages for messages in map(stopped_at, range(25))}
    assert len(histories) >= 5
    with client_for(simulator) as client:
        for added in histories.values():
            messages = [deltaic.Message.user("Hi"), *added, deltaic.Message.user("Go on")]
            client.complete(f"{protocol}/any", messages, tools=[weather])
            request = simulator.requests[-1].request
            calls = [part.id for part in parts_of(request, "call")]
            assert calls == [part.call_id for part in parts_of(request, "call_result")]
            assert all(part.text for part in parts_of(request, "text"))
