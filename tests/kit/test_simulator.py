import sys

import anyio
import httpx
import pytest

import deltaic
from deltaic.plugin import Request, provider_failure
from deltaic.testing import FAULTS, Answer, Fake, Reply, ScriptedCall, Simulator, check_events
from tests.kit.helpers import LISBON, PROTOCOLS, WEATHER, run

pytestmark = pytest.mark.filterwarnings("ignore::deltaic.DeltaicWarning")

TEXT = "one two three four"
RIGHT = {
    # The ending, the text, and the numbers of committed and of invalid calls.
    None: ("tool_calls", TEXT, 1, 0),
    "cut": ("transport", "one two", 0, 0),
    "no_finish_in_text": ("transport", "one two", 0, 0),
    "no_finish_in_call": ("transport", TEXT, 0, 1),
    "error_event": ("provider", "one two", 0, 0),
    "length_in_call": ("length", TEXT, 0, 1),
    "garbled_frame": ("protocol", "one two", 0, 0),
    "line_separator": ("tool_calls", TEXT + "\u2028", 1, 0),
    "crlf_bytewise": ("tool_calls", TEXT, 1, 0),
    "html": ("protocol", "", 0, 0),
    "split_surrogate": ("tool_calls", TEXT + "😀", 1, 0),
}
SCRIPT = [Reply(TEXT, [LISBON], fault=fault) for fault in RIGHT]
ASK = {"tools": [WEATHER], "raise_on_error": False}
PLAIN = Request(messages=(deltaic.Message.user("Hi"),), stream=False)


def outcome(events):
    response = check_events(events)
    ending = response.finish_reason or events[-1].error.origin
    return ending, response.text, len(response.tool_calls), len(response.invalid_calls)


def settings(simulator, protocol="anthropic-messages"):
    return {"providers": {"p": simulator.settings(PROTOCOLS[protocol], protocol)}, "retries": 0}


def test_the_table_here_covers_all_eleven_faults():
    assert len(FAULTS) == 11
    assert {*RIGHT, "stall"} == {None, *FAULTS}


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_every_fault_comes_out_right_under_the_sync_client(protocol):
    with Simulator(*SCRIPT) as simulator, deltaic.Client(**settings(simulator, protocol)) as client:
        found = {fault: outcome(list(client.stream("p/m", "Hi", **ASK))) for fault in RIGHT}
    assert found == RIGHT
    assert {each.protocol for each in simulator.requests} == {protocol}


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_every_fault_comes_out_right_under_the_async_client(protocol, backend):
    async def main():
        async with deltaic.AsyncClient(**settings(simulator, protocol)) as client:
            return {
                fault: outcome([event async for event in client.stream("p/m", "Hi", **ASK)])
                for fault in RIGHT
            }

    with Simulator(*SCRIPT) as simulator:
        assert anyio.run(main, backend=backend) == RIGHT


def test_the_fake_provider_ends_each_fault_as_the_simulator_does():
    with deltaic.Client(providers={"p": Fake(*SCRIPT)}, retries=0) as client:
        found = {fault: outcome(list(client.stream("p/m", "Hi", **ASK))) for fault in RIGHT}
    assert found == RIGHT


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_plain_reply_with_a_fault_never_commits_a_call(protocol):
    faults = [None, "cut", "no_finish_in_call", "error_event", "garbled_frame", "html"]
    script = [Reply(TEXT, [LISBON], fault=fault) for fault in faults]
    with Simulator(*script) as simulator, deltaic.Client(**settings(simulator, protocol)) as client:
        whole, *broken = [outcome(list(client.stream("p/m", PLAIN, **ASK))) for _ in faults]
    assert whole == RIGHT[None]
    assert {each[0] for each in broken} == {"transport", "provider", "protocol"}
    assert not any(each[2] for each in broken)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_sync_caller_who_leaves_closes_the_upstream(protocol):
    with (
        Simulator(Reply(TEXT, fault="stall")) as simulator,
        deltaic.Client(**settings(simulator, protocol)) as client,
    ):
        with client.stream("p/m", "Hi") as stream:
            next(event for event in stream if isinstance(event, deltaic.ContentDelta))
            assert not simulator.wait_for_hang_up(0)
        assert simulator.wait_for_hang_up()
    assert stream.response.finish_reason == "cancelled"


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_an_async_caller_who_leaves_closes_the_upstream(protocol, backend):
    async def main():
        async with deltaic.AsyncClient(**settings(simulator, protocol)) as client:
            async with client.stream("p/m", "Hi") as stream:
                async for event in stream:
                    if isinstance(event, deltaic.ContentDelta):
                        break
            return await anyio.to_thread.run_sync(simulator.wait_for_hang_up)

    with Simulator(Reply(TEXT, fault="stall")) as simulator:
        assert anyio.run(main, backend=backend)


def test_a_hang_up_is_noticed_in_the_middle_of_a_long_pause():
    with Simulator(Reply(TEXT, delay=600)) as simulator:
        body = {"model": "m", "stream": True, "messages": [{"role": "user", "content": "Hi"}]}
        with httpx.stream(
            "POST", simulator.base_url("openai-chat") + "/chat/completions", json=body
        ) as reply:
            assert reply.status_code == 200
        assert simulator.wait_for_hang_up()
        assert simulator.requests[0].hung_up.is_set()


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_an_error_before_any_content_is_an_http_error(protocol):
    limited = Reply(error=provider_failure("Slow down.", status=429, retry_after=2))
    with Simulator(limited) as simulator, deltaic.Client(**settings(simulator, protocol)) as client:
        error = list(client.stream("p/m", "Hi", **ASK))[-1].error
    assert "Slow down." in error.message
    assert (error.status, error.type, error.retry_after) == (429, "rate_limit", 2)


def test_requests_are_kept_raw_and_parsed_and_share_a_connection():
    with Simulator("A", "B") as simulator, deltaic.Client(**settings(simulator)) as client:
        texts = [client.complete("p/m", "Hi", system="Be brief.").text for _ in range(3)]
        assert not simulator.wait_for_hang_up(0)
    first = simulator.requests[0]
    assert texts == ["A", "B", "B"]
    assert (first.path, first.json["model"], first.inbound.model) == ("/v1/messages", "m", "m")
    assert first.request.system[0].text == "Be brief."
    assert len({each.connection for each in simulator.requests}) == 1


@pytest.mark.anyio
async def test_three_hundred_streams_are_open_at_once_and_each_gets_its_own_answer():
    begun, everyone = [], anyio.Event()

    async def one(number):
        async with client.stream("p/m", str(number)) as stream:
            async for event in stream:
                if isinstance(event, deltaic.ContentDelta):
                    begun.append(event.text == str(number))
                    if len(begun) == 300:
                        everyone.set()
                    await everyone.wait()
                    break

    with Simulator(lambda request: Reply([request.messages[-1].text], fault="stall")) as simulator:
        async with (
            deltaic.AsyncClient(**settings(simulator)) as client,
            anyio.create_task_group() as tasks,
        ):
            for number in range(300):
                tasks.start_soon(one, number)
    assert begun == [True] * 300


def test_a_megabyte_call_arrives_in_twenty_byte_fragments():
    call = ScriptedCall("get_weather", {"city": "x" * 1_000_000})
    with (
        Simulator(Reply(calls=[call])) as simulator,
        deltaic.Client(**settings(simulator)) as client,
    ):
        events = list(client.stream("p/m", "Hi", tools=[WEATHER]))
    assert sum(isinstance(event, deltaic.ToolDelta) for event in events) == 50_001
    assert events[-1].response.tool_calls[0].arguments == call.arguments


def test_a_mounted_handler_answers_its_paths_and_strangers_get_errors():
    with Simulator() as simulator:
        simulator.mount(r"/jobs/\d+", lambda received: Answer(received.query.encode(), 202))
        job = httpx.get(f"{simulator.url}/v1/jobs/7?logs=1")
        stranger = httpx.post(f"{simulator.url}/nowhere")
        unreadable = httpx.post(f"{simulator.url}/v1/messages", content=b"{")
    assert (job.status_code, job.text) == (202, "logs=1")
    assert (stranger.status_code, unreadable.status_code) == (404, 400)


def test_an_assertion_in_a_script_fails_the_test():
    def script(request):
        raise AssertionError("wrong prompt")

    with pytest.raises(AssertionError, match="wrong prompt"), Simulator(script) as simulator:
        list(deltaic.Client(**settings(simulator)).stream("p/m", "Hi", raise_on_error=False))


def test_a_misspelt_fault_is_named():
    with pytest.raises(deltaic.UsageError, match="'stall'"):
        Reply("Hi", fault="stal")


def test_importing_the_testing_package_loads_no_server():
    code = "import sys, deltaic.testing; print({'aiohttp', 'httpx', 'pydantic'} & {*sys.modules})"
    assert run("-c", code, python=[sys.executable]).stdout == "set()\n"
