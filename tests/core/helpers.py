"""Chat Completions bodies written by hand, and one way to drive every kind of client."""

import json
import time
from contextlib import contextmanager

import anyio
import pytest

import deltaic
from tests.support import CannedServer

KEY = "sk-dummy-0123456789"
MODEL = "openai/gpt-4.1"
DONE = b"data: [DONE]\n\n"

every_client = pytest.mark.parametrize("kind", ["sync", "asyncio", "trio"])


def chunk(finish=None, **delta):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return b"data: %b\n\n" % json.dumps({"choices": [choice]}).encode()


def call_chunk(arguments, name=None, index=0):
    call = {"index": index, "function": {"name": name, "arguments": arguments}}
    return chunk(tool_calls=[call])


def answer(text="Hello"):
    return chunk(content=text) + chunk("stop") + DONE


def endless(filler, first=b"", pause=0.0):
    """A reply that goes on until the caller hangs up, or for a minute."""

    def reply(seen):
        yield first
        until = time.monotonic() + 60
        while time.monotonic() < until:
            yield filler
            time.sleep(pause)

    return reply


def table(server, **more):
    return {"base_url": server.url, "api_key": KEY, "protocol": "openai-chat", **more}


@contextmanager
def serving(*replies, **settings):
    """A server, and the arguments of a client whose `openai` it is."""
    with CannedServer(*replies) as server:
        yield server, {"providers": {"openai": table(server)}, **settings}


def collect(kind, settings, *args, method="stream", each=None, **options):
    """A call's events, through one kind of client. `each` sees the stream and every event."""
    options.setdefault("raise_on_error", False)
    events = []

    def take(stream, event):
        events.append(event)
        if each:
            each(stream, event)

    async def main():
        async with (
            deltaic.AsyncClient(**settings) as client,
            getattr(client, method)(*args, **options) as stream,
        ):
            async for event in stream:
                take(stream, event)

    if kind == "sync":
        with (
            deltaic.Client(**settings) as client,
            getattr(client, method)(*args, **options) as stream,
        ):
            for event in stream:
                take(stream, event)
    else:
        anyio.run(main, backend=kind)
    assert [event.sequence_index for event in events] == list(range(len(events)))
    assert [event for event in events if isinstance(event, deltaic.Start)] == events[:1]
    assert [event for event in events if isinstance(event, deltaic.Ending)] == events[-1:]
    return events
