"""Makes the requests of one side of a comparison, in a process of its own, and times them."""

import asyncio
import base64
import inspect
import json
import random
import time
import warnings
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import anyio

import deltaic
from deltaic.plugin import ANY_JSON, HttpRequest, encode_json, hookimpl
from deltaic.testing import Fake, Reply

from .mock import base_url, frames, server_of
from .scenarios import scenario
from .sdks import KEY, SDKS, Collector

STEPS = 50
MODELS = {
    "openai-chat": "openai/gpt-4.1",
    "openai-responses": "openai/gpt-4.1",
    "anthropic-messages": "anthropic/claude-sonnet-5-6",
    "gemini": "google/gemini-3.8-flash",
    "gemini-interactions": "google/gemini-3.8-flash",
    "bedrock-converse": "bedrock/amazon.nova-pro-v1:0",
    "cohere-chat": "cohere/command-a-03-2025",
    "ollama-chat": "ollama/llama3",
}


@dataclass(frozen=True)
class Job:
    protocol: str
    scenario: str
    request: str = "small"
    mode: str = "asyncio"
    """`asyncio`, `trio` or `sync`."""
    repeat: int = 1
    streams: int = 1


def tools(count: int) -> list[deltaic.Tool]:
    text = {"type": "string", "description": "What to write, in full."}
    fields = {
        "content": text,
        "path": text,
        "lines": {"type": "array", "items": {"type": "integer"}},
    }
    schema = {"type": "object", "properties": fields, "required": ["content"]}
    return [deltaic.Tool(f"tool_{n}", "Writes a file. " * 8, schema) for n in range(count)]


def varied_tools(count: int, seed: int = 0) -> list[deltaic.Tool]:
    """Tools as MCP servers list them: no two schemas alike, and some names that need fitting."""
    chance = random.Random(seed)
    kinds = (
        {"type": "string", "pattern": "^[a-z0-9-]+$"},
        {"type": "string", "enum": ["open", "closed", "all"]},
        {"type": "integer", "minimum": 1, "default": 20},
        {"anyOf": [{"type": "string", "format": "uri"}, {"type": "null"}]},
        {"type": "array", "items": {"$ref": "#/$defs/label"}},
    )
    label = {"type": "object", "properties": {"name": {"type": "string"}}}

    def schema() -> dict[str, Any]:
        names = [f"field_{chance.getrandbits(32):x}" for _ in range(chance.randint(2, 9))]
        fields = {name: chance.choice(kinds) | {"description": f"The {name}."} for name in names}
        return {
            "type": "object",
            "properties": fields,
            "required": names[:1],
            "$defs": {"label": label},
        }

    return [
        deltaic.Tool(f"server{'_.'[n % 5 == 0]}tool_{n}", "Finds issues. " * 10, schema())
        for n in range(count)
    ]


@cache
def arguments(request: str) -> dict[str, Any]:
    """What deltaic is called with."""
    if request == "long":
        roles = ("assistant", "user") * 100
        history = [{"role": r, "content": f"Message {n}. " * 30} for n, r in enumerate(roles)]
        return {"messages": history, "tools": tools(50)}
    if request == "500 tools":
        return {"messages": "Hello", "tools": varied_tools(500)}
    if request == "image":
        image = deltaic.Image(data=random.Random(0).randbytes(5_000_000), media_type="image/png")
        return {"messages": [deltaic.Message.user("Describe this.", image)]}
    return {"messages": "Hello", **({"tools": tools(1)} if request == "tool" else {})}


def settings(job: Job, mock: str, **more: str) -> dict[str, Any]:
    table = {"base_url": base_url(mock, job.scenario, job.protocol), "api_key": KEY, **more}
    if job.protocol == "bedrock-converse":
        table["region"] = "us-east-1"
    return {"providers": {MODELS[job.protocol].split("/")[0]: table | {"protocol": job.protocol}}}


def wire_body(job: Job, mock: str, given: dict[str, Any] | None = None) -> dict[str, Any]:
    """The body that deltaic sends for a job, or for `given` arguments. The SDK is given it."""
    bodies = []

    class Tap:
        @hookimpl(wrapper=True)
        def deltaic_build_request(self) -> Any:
            request: HttpRequest = yield
            bodies.append(ANY_JSON.decode(encode_json(request.body)))
            return request

    with (
        deltaic.Client(**settings(job, mock), plugins=[Tap()]) as client,
        client.stream(MODELS[job.protocol], **given or arguments(job.request)) as stream,
    ):
        next(stream)
    return dict(bodies[0])


def _client(job: Job, mock: str, middleware: Sequence[Any] = (), **more: str) -> Any:
    kind = deltaic.Client if job.mode == "sync" else deltaic.AsyncClient
    return kind(**settings(job, mock, **more), middleware=middleware)


def ours(job: Job, mock: str, **more: Any) -> Callable[[], Any]:
    client = _client(job, mock, **more)
    model, given = MODELS[job.protocol], arguments(job.request)

    def call() -> Any:
        with client.stream(model, **given) as stream:
            text = [event.text for event in stream if type(event) is deltaic.ContentDelta]
        return "".join(text), [each.arguments for each in stream.response.tool_calls]

    async def call_async() -> Any:
        async with client.stream(model, **given) as stream:
            text = [event.text async for event in stream if type(event) is deltaic.ContentDelta]
        return "".join(text), [each.arguments for each in stream.response.tool_calls]

    return call if job.mode == "sync" else call_async


def _opener(job: Job, mock: str, body: dict[str, Any]) -> Callable[[], Any]:
    url = base_url(mock, job.scenario, job.protocol)
    open_stream = SDKS[job.protocol].opener(url, job.mode != "sync")
    model = MODELS[job.protocol].split("/")[1]
    return lambda: open_stream(model, body)


def official(job: Job, mock: str) -> Callable[[], Any]:
    body = wire_body(job, mock)
    open_stream = _opener(job, mock, body)

    def with_image() -> Any:
        """Both sides start from the image's bytes."""
        data = base64.b64encode(arguments("image")["messages"][0].content[1].data).decode()
        body["messages"][0]["content"][1]["image_url"]["url"] = f"data:image/png;base64,{data}"
        return open_stream()

    return _official(job, with_image if job.request == "image" else open_stream)


def _official(job: Job, open_stream: Callable[[], Any]) -> Callable[[], Any]:
    take = SDKS[job.protocol].take

    def call() -> Any:
        out = Collector()
        for item in open_stream():
            take(out, item)
        return out.outcome()

    async def call_async() -> Any:
        out, stream = Collector(), open_stream()
        async for item in await stream if inspect.isawaitable(stream) else stream:
            take(out, item)
        return out.outcome()

    return call if job.mode == "sync" else call_async


def wrapped(job: Job, mock: str) -> Callable[[], Any]:
    """The SDK's stream, read as deltaic's events."""
    open_stream = _opener(job, mock, wire_body(job, mock))
    return lambda: (deltaic.wrap(open_stream(), protocol=job.protocol).result().text, [])


def replayed(job: Job, mock: str) -> Callable[[], Any]:
    body = b"".join(frames(scenario(job.scenario), server_of(job.protocol)))
    return lambda: (deque(deltaic.replay(body, protocol=job.protocol), 1)[0].response.text, [])


def in_process(job: Job, mock: str) -> Callable[[], Any]:
    """A provider with no wire, which gives its signals one at a time."""
    client = deltaic.AsyncClient(providers={"fake": Fake(Reply(scenario(job.scenario).text))})

    async def call() -> Any:
        return (await client.complete("fake/echo", "Hello")).text, []

    return call


def planning(job: Job, mock: str) -> Callable[[], Any]:
    """Only what comes before a request is built, for one with a tool and an option."""
    client, outcome = deltaic.Client(**settings(job, mock)), scenario(job.scenario).outcome
    given = {**arguments("tool"), "temperature": 0}
    return lambda: client.plan(MODELS[job.protocol], **given).strategy("tools") and outcome


def our_loop(job: Job, mock: str) -> Callable[[], Any]:
    client = _client(job, mock)

    async def write(content: str) -> str:
        return "Written"

    handler = (lambda content: "Written") if job.mode == "sync" else write
    given = {"tools": [deltaic.tool(tools(1)[0], handler=handler)], "max_steps": STEPS}

    def outcome(response: deltaic.Response) -> Any:
        return "", [call.arguments for call in response.tool_calls[STEPS - 1 :]]

    async def call_async() -> Any:
        return outcome(await client.run(MODELS[job.protocol], "Hello", **given).result())

    def call() -> Any:
        return outcome(client.run(MODELS[job.protocol], "Hello", **given).result())

    return call if job.mode == "sync" else call_async


def official_loop(job: Job, mock: str) -> Callable[[], Any]:
    """The loop that the openai SDK's users write for Chat Completions."""
    body = wire_body(job, mock)
    step = _official(job, _opener(job, mock, body))

    def add(outcome: Any) -> Any:
        id_ = f"call_{len(body['messages'])}"
        function = {"name": "tool_0", "arguments": json.dumps(outcome[1][0])}
        body["messages"] += [
            {
                "role": "assistant",
                "tool_calls": [{"id": id_, "type": "function", "function": function}],
            },
            {"role": "tool", "tool_call_id": id_, "content": "Written"},
        ]
        return outcome

    async def call_async() -> Any:
        del body["messages"][1:]
        return [add(await step()) for _ in range(STEPS)][-1]

    def call() -> Any:
        del body["messages"][1:]
        return [add(step()) for _ in range(STEPS)][-1]

    return call if job.mode == "sync" else call_async


def our_socket(job: Job, mock: str) -> Callable[[], Any]:
    return ours(job, mock, transport="websocket")


def official_socket(job: Job, mock: str) -> Callable[[], Any]:
    import openai

    url = base_url(mock, job.scenario, job.protocol).replace("http", "ws")
    connection = openai.OpenAI(websocket_base_url=url, api_key=KEY).responses.connect().enter()

    def events() -> Iterator[Any]:
        connection.response.create(model="gpt-4.1", input="Hello")
        while (event := connection.recv()).type != "response.completed":
            yield event

    return _official(job, events)


def measure(side: Callable[[Job, str], Callable[[], Any]], job: Job, mock: str) -> float:
    """CPU seconds for one request, after a first that warms the connection and the caches."""
    warnings.simplefilter("ignore", deltaic.DeltaicWarning)
    expected = scenario(job.scenario).outcome
    outcomes: list[Any] = []

    async def crowd(call: Callable[[], Awaitable[Any]]) -> None:
        async def one(number: int) -> None:
            await asyncio.sleep(number * 0.05 / job.streams)  # Real streams are not in step.
            outcomes.append(await call())

        await asyncio.gather(*map(one, range(job.streams)))

    async def time_async() -> float:
        call = side(job, mock)
        await call()
        start = time.process_time()
        if job.streams > 1:
            await crowd(call)
        else:
            outcomes.extend([await call() for _ in range(job.repeat)])
        return time.process_time() - start

    def time_sync() -> float:
        call = side(job, mock)
        call()
        start = time.process_time()
        outcomes.extend([call() for _ in range(job.repeat)])
        return time.process_time() - start

    seconds = time_sync() if job.mode == "sync" else anyio.run(time_async, backend=job.mode)
    if not outcomes or any(outcome != expected for outcome in outcomes):
        raise AssertionError(f"{side.__name__} got a wrong answer in {job}")
    return seconds / len(outcomes)
