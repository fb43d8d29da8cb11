"""Leaving, cancelling and forwarding a stream."""

import asyncio
import gc
import json
import os
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

import deltaic
from deltaic.plugin import hookimpl
from deltaic.testing import Fake, Reply, ScriptedCall
from tests.core.helpers import (
    MODEL,
    answer,
    call_chunk,
    chunk,
    collect,
    endless,
    every_client,
    serving,
)
from tests.support import Canned

backends = pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
SLOW = endless(b": waiting\n\n", first=chunk(content="Half"), pause=0.01)


def test_a_loop_that_only_prints_text_cannot_miss_an_error():
    client = deltaic.Client(providers={"fake": Fake(Reply("Half an answer", finish=None))})
    events = []
    with pytest.raises(deltaic.StreamError) as raised:
        events.extend(client.stream("fake/echo", "Hi"))
    assert events[-1].error == raised.value.error
    assert raised.value.response.text == "Half an answer"
    assert raised.value.response.finish_reason is None
    with pytest.raises(deltaic.StreamError):
        client.complete("fake/echo", "Hi", raise_on_error=False)


@every_client
def test_cancelling_voids_calls_even_when_the_whole_body_has_arrived(kind):
    body = call_chunk("{}", "ping") + chunk("tool_calls") + b"data: [DONE]\n\n"

    def cancel(stream, event):
        if isinstance(event, deltaic.ToolDelta):
            stream.cancel()

    with serving(body) as (_, settings):
        events = collect(kind, settings, MODEL, "Hi", tools=[deltaic.Tool("ping")], each=cancel)
    assert [event.event_type for event in events[-2:]] == ["tool_invalid", "finish"]
    assert events[-1].finish_reason == "cancelled"
    assert events[-1].response.message.content == ()


@backends
@pytest.mark.anyio
@pytest.mark.parametrize(
    "how", ["cancel", "awaited cancel", "other task", "task cancelled", "break"]
)
async def test_every_way_to_leave_closes_the_upstream_and_frees_a_pool_of_one(how):
    with serving(SLOW, answer(), limits={"connections": 1}) as (server, settings):
        async with deltaic.AsyncClient(**settings) as client:
            stream = client.stream(MODEL, "Hi")
            await anext(stream)
            if how == "cancel":
                stream.cancel()
            elif how == "awaited cancel":
                await stream.cancel()
            elif how == "other task":
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(stream.result)
                    await anyio.wait_all_tasks_blocked()
                    stream.cancel()
            elif how == "task cancelled":
                with anyio.move_on_after(0.05):
                    await stream.result()
            else:
                async with stream:
                    pass
            assert (stream.response.finish_reason, stream.response.text) == ("cancelled", "Half")
            assert await anyio.to_thread.run_sync(server.hung_up.wait, 10)
            assert (await client.complete(MODEL, "Hi")).text == "Hello"


def test_another_thread_can_cancel_a_blocked_sync_stream():
    with serving(endless(b":\n\n", first=chunk(content="Half"), pause=30)) as (_, settings):
        stream = deltaic.Client(**settings).stream(MODEL, "Hi")
        next(stream)
        threading.Timer(0.05, stream.cancel).start()
        assert list(stream)[-1].finish_reason == "cancelled"


def test_threads_can_share_a_client():
    def reply(seen):
        return answer(seen.json["messages"][0]["content"])

    with serving(reply) as (_, settings), deltaic.Client(**settings) as client:
        prompts = [str(n) for n in range(40)]
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(lambda p: client.complete(MODEL, p).text, prompts)) == prompts


def test_the_sync_client_works_inside_a_running_loop():
    async def main(settings):
        client = deltaic.Client(**settings)
        return client.complete(MODEL, "Hi").text, client.complete("fake/echo", "Hi").finish_reason

    with serving(answer()) as (_, settings):
        assert asyncio.run(main(settings)) == ("Hello", "stop")


def test_a_client_without_with_serves_several_loops_and_exits_quietly():
    with serving(answer()) as (_, settings):
        program = (
            f"import asyncio, deltaic\nclient = deltaic.AsyncClient(**{settings})\n"
            f"for _ in range(2): print(asyncio.run(client.complete({MODEL!r}, 'Hi')).text)"
        )
        run = subprocess.run(
            [sys.executable, "-Wdefault", "-c", program], capture_output=True, text=True
        )
    assert (run.stdout, run.stderr) == ("Hello\nHello\n", "")


def test_the_response_of_an_open_stream_is_not_given_out():
    stream = deltaic.Client().stream("fake/echo", "Hi")
    with pytest.raises(deltaic.UsageError, match="still open"):
        _ = stream.response


def test_an_observer_hears_of_every_ending_once_and_cannot_break_a_stream():
    endings = []

    class Observer:
        @hookimpl
        def deltaic_observe(self):
            return lambda ending: (endings.append(ending.response.finish_reason), 1 / 0)

    with serving(answer(), chunk(content="Half"), SLOW) as (server, settings):
        client = deltaic.Client(**settings, plugins=[Observer()])
        assert client.complete(MODEL, "Hi").text == "Hello"
        list(client.stream(MODEL, "Hi", raise_on_error=False))
        next(client.stream(MODEL, "Hi"))
        gc.collect()
        assert server.hung_up.wait(10)
    assert endings == ["stop", None, "cancelled"]


def frames(body):
    blocks = body.decode().removesuffix("\n\n").split("\n\n")
    return [json.loads(block.split("\n")[2].removeprefix("data: ")) for block in blocks]


def test_sse_holds_no_state_and_text_cannot_forge_an_event():
    text = "a\n\nevent: finish\r\ndata: {}\n\n"
    reply = Reply(text, [ScriptedCall("ping")], reasoning="Hm", signature="SIGNATURE")
    client = deltaic.Client(providers={"fake": Fake(reply)})
    body = b"".join(client.stream("fake/echo", "Hi", tools=[deltaic.Tool("ping")]).sse())
    events = frames(body)
    assert b"SIGNATURE" not in body
    assert [event["sequence_index"] for event in events] == list(range(len(events)))
    assert events[-1]["response"]["text"] == text


@pytest.mark.anyio
async def test_sse_forwards_an_error_without_the_upstreams_words():
    body = chunk(content="Half") + b'data: {"error":{"message":"org-42 is over quota"}}\n\n'
    with serving(Canned(body, headers={"x-request-id": "upstream-7"})) as (_, settings):
        stream = deltaic.AsyncClient(**settings).stream(MODEL, "Hi", include_raw=True)
        sent = b"".join([piece async for piece in stream.sse()])
    assert frames(sent)[-1]["error"]["origin"] == "provider"
    assert not [word for word in (b"org-42", b"upstream-7", b"raw_payload") if word in sent]


def test_raw_payloads_are_there_only_when_asked_for():
    with serving(answer()) as (_, settings):
        plain, raw = (collect("sync", settings, MODEL, "Hi", include_raw=b) for b in (False, True))
    assert not any("raw_payload" in event.to_dict() for event in plain)
    delta = next(event for event in raw if isinstance(event, deltaic.ContentDelta))
    assert delta.raw_payload["choices"][0]["delta"] == {"content": "Hello"}


@backends
@pytest.mark.anyio
async def test_a_slow_reader_still_gets_what_arrived_before_a_cut():
    first_read = threading.Event()

    def reply(seen):
        yield chunk(content="One")
        first_read.wait(10)
        yield chunk(content=" two")
        raise ConnectionResetError

    with serving(reply) as (server, settings):
        async with deltaic.AsyncClient(**settings) as client:
            stream = client.stream(MODEL, "Hi", raise_on_error=False)
            await anext(stream)
            first_read.set()
            await anyio.to_thread.run_sync(server.hung_up.wait, 10)
            await anyio.sleep(0.1)
            *_, ending = [event async for event in stream]
    assert (ending.error.type, ending.response.text) == ("cut", "One two")


@pytest.mark.parametrize("kept", [False, True])
def test_another_thread_can_cancel_before_the_headers_and_have_the_response(kept):
    asked, over = threading.Event(), threading.Event()
    replies = [answer()] * kept + [lambda seen: (asked.set(), over.wait(30))]
    with serving(*replies) as (server, settings), ThreadPoolExecutor() as pool:
        client = deltaic.Client(**settings)
        if kept:
            client.complete(MODEL, "Hi")
        stream = client.stream(MODEL, "Hi")
        reading = pool.submit(list, stream)
        asked.wait(10)
        stream.cancel()
        assert stream.response.finish_reason == "cancelled"
        assert [event.event_type for event in reading.result(10)] == ["start", "finish"]
        assert len(server.requests) == len(replies)
        over.set()


@pytest.mark.parametrize("kind", ["sync", "asyncio", "trio"])
@pytest.mark.parametrize("first", [b"", chunk(content="Half")], ids=["before", "after"])
def test_closing_the_client_fails_its_open_streams_and_sends_nothing_again(kind, first):
    asked = threading.Event()

    def stall(seen):
        yield first
        asked.set()
        yield from endless(b":\n\n", pause=0.01)(seen)

    async def main():
        async with anyio.create_task_group() as tasks, deltaic.AsyncClient(**settings) as client:
            stream = client.stream(MODEL, "Hi", **options)

            async def read():
                events.extend([event async for event in stream])

            tasks.start_soon(read)
            await anyio.to_thread.run_sync(asked.wait, 10)

    events, options = [], {"fallbacks": ["fake/echo"], "raise_on_error": False}
    with serving(stall, answer()) as (server, settings):
        if kind == "sync":
            with ThreadPoolExecutor() as pool, deltaic.Client(**settings) as client:
                pool.submit(events.extend, client.stream(MODEL, "Hi", **options))
                asked.wait(10)
            assert client.complete("fake/echo", "Hi").finish_reason == "stop"
        else:
            anyio.run(main, backend=kind)
        assert "client was closed" in events[-1].error.message
        assert server.hung_up.wait(10)
        assert len(server.requests) == 1


@pytest.mark.anyio
async def test_a_timeout_is_an_error_even_in_the_clean_up_of_a_cancelled_task():
    async def work():
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            async with deltaic.AsyncClient(**settings) as client:
                return [event async for event in client.stream(MODEL, "Hi", raise_on_error=False)]

    with serving(SLOW, limits={"idle_seconds": 0.05}) as (_, settings):
        task = asyncio.create_task(work())
        await asyncio.sleep(0)
        task.cancel()
        assert (await task)[-1].error.type == "timeout"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_forked_child_has_connections_and_timeouts_of_its_own():
    handlers = []

    def reply(seen):
        handlers.append(threading.current_thread())  # One thread serves each connection.
        return SLOW(seen) if len(handlers) == 2 else answer()

    with serving(reply, limits={"idle_seconds": 0.2}) as (_, settings):
        client = deltaic.Client(**settings)
        client.complete(MODEL, "Hi")
        with warnings.catch_warnings(action="ignore"):  # Python warns of forking with threads.
            child = os.fork()
        if not child:
            try:
                client.complete(MODEL, "Hi")
            except deltaic.StreamError as failed:
                os._exit(failed.error.type != "timeout")
            finally:
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0
        assert client.complete(MODEL, "Hi").text == "Hello"
    assert handlers[0] is not handlers[1]
