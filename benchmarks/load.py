"""Calls a gateway, checks every answer, and reads the gateway's own CPU time and memory."""

import asyncio
import json
import re
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from itertools import count
from statistics import median, quantiles
from typing import Any, TypeVar

import aiohttp
import uvloop

from . import agent
from .gateways import Gateway
from .scenarios import scenario

T = TypeVar("T")
Session = aiohttp.ClientSession

_HELLO = [{"role": "user", "content": "Hello"}]
_FLUSH_SECONDS = 1.1
"""Long enough for a gateway to write the records that it has put off, so that they count."""
_turns = count()


@dataclass(frozen=True)
class Api:
    """Where a request to one API goes, what it holds, and where an event's text is."""

    path: str
    fields: dict[str, Any]
    text_of: Callable[[Any], Any]


APIS = {
    "Chat Completions": Api(
        "/v1/chat/completions",
        {"messages": _HELLO, "max_tokens": 1024, "stream": True},
        lambda event: event["choices"] and event["choices"][0]["delta"].get("content"),
    ),
    "Messages": Api(
        "/v1/messages",
        {"messages": _HELLO, "max_tokens": 1024, "stream": True},
        lambda event: event.get("delta", {}).get("text"),
    ),
    "Responses": Api(
        "/v1/responses",
        {"input": "Hello", "max_output_tokens": 1024, "stream": True},
        lambda event: event["type"] == "response.output_text.delta" and event["delta"],
    ),
    "native": Api(
        "/v1/stream",
        {"messages": _HELLO, "max_tokens": 1024},
        lambda event: event["event_type"] == "content_delta" and event["text"],
    ),
    "Gemini": Api(
        "/v1beta/models/{model}:streamGenerateContent?alt=sse",
        {"contents": [{"role": "user", "parts": [{"text": "Hello"}]}]},
        lambda event: "".join(
            part.get("text", "")
            for part in event["candidates"][0].get("content", {}).get("parts", ())
        ),
    ),
    "Ollama": Api(
        "/api/chat", {"messages": _HELLO}, lambda event: event.get("message", {}).get("content")
    ),
    "Cohere": Api(
        "/v2/chat",
        {"messages": _HELLO, "stream": True},
        lambda event: (
            event["type"] == "content-delta" and event["delta"]["message"]["content"]["text"]
        ),
    ),
}


class Load:
    def __init__(self, gateway: Gateway, api: str = "Chat Completions") -> None:
        self._gateway, self._api = gateway, APIS[api]

    def crowd(self, streams: int = 200) -> float:
        """CPU microseconds for each delta."""
        seconds = self._cpu(lambda session: self._together(session, "paced", streams, 0.05))
        return seconds / streams / len(scenario("paced").text) * 1e6

    def short(self, requests: int = 200) -> float:
        """CPU microseconds for each streamed request, made one at a time."""
        return self._cpu(lambda session: self._in_turn(session, requests)) / requests * 1e6

    def plain(self, requests: int = 2000) -> float:
        """CPU microseconds for each request that is not streamed, with 32 at once."""
        return self._cpu(lambda session: self._plain(session, requests)) / requests * 1e6

    def agent(self, requests: int = 160) -> float:
        """CPU microseconds for each turn of a coding agent, with 8 at once."""
        return self.streams("agent", [agent.turn(next(_turns)) for _ in range(requests)])

    def streams(self, name: str, bodies: list[dict[str, Any]]) -> float:
        """CPU microseconds for each of some streamed requests, with 8 at once."""
        turns, requests = [self._body(name, each) for each in bodies], len(bodies)

        async def work(session: Session) -> None:
            await _at_once(8, (self._stream(session, name, turn) for turn in turns))

        return self._cpu(work) / requests * 1e6

    def p99(self, requests: int = 3000) -> float:
        """Milliseconds on the wall, for plain requests with 32 at once."""
        return quantiles(self._run(lambda session: self._plain(session, requests)), n=100)[-1] * 1e3

    def rate(self, requests: int = 4000) -> float:
        """Plain requests a second, with 32 at once."""

        async def timed(session: Session) -> float:
            start = time.perf_counter()
            await self._plain(session, requests)
            return requests / (time.perf_counter() - start)

        return self._run(timed)

    def first_token(self, requests: int = 200) -> float:
        """Milliseconds on the wall."""
        return median(self._run(lambda session: self._in_turn(session, requests))) * 1e3

    def memory(self, streams: int) -> float:
        """The most MiB that are resident while the streams are open."""

        async def watch(session: Session) -> float:
            work = asyncio.ensure_future(self._together(session, "held", streams, streams / 1000))
            most = 0
            while not (await asyncio.wait([work], timeout=0.2))[0]:
                most = max(most, sum(each.memory_info().rss for each in self._gateway.processes))
            await work
            return most / 2**20

        return self._run(watch)

    def post(
        self, path: str, body: dict[str, Any], check: Callable[[Any], bool], requests: int
    ) -> float:
        """CPU microseconds for each request to any endpoint, made one at a time."""

        async def work(session: Session) -> None:
            for _ in range(requests):
                async with session.post(self._gateway.url + path, json=body) as reply:
                    if not (reply.ok and check(await reply.json())):
                        raise AssertionError(f"{path} gave {await reply.text():.500}")

        return self._cpu(work) / requests * 1e6

    def _cpu(self, work: Callable[[Session], Awaitable[object]]) -> float:
        # These are Linux's CPU clocks of other processes.
        clocks = [~process.pid << 3 | 2 for process in self._gateway.processes]

        async def timed(session: Session) -> float:
            await asyncio.sleep(_FLUSH_SECONDS)
            start = sum(map(time.clock_gettime, clocks))
            await work(session)
            await asyncio.sleep(_FLUSH_SECONDS)
            return sum(map(time.clock_gettime, clocks)) - start

        return self._run(timed)

    def _run(self, work: Callable[[Session], Awaitable[T]]) -> T:
        async def main() -> T:
            headers = {
                "authorization": f"Bearer {self._gateway.key}",
                "content-type": "application/json",
            }
            async with Session(connector=aiohttp.TCPConnector(limit=0), headers=headers) as session:
                await self._in_turn(session, 3)
                return await work(session)

        return uvloop.run(main())

    async def _in_turn(self, session: Session, requests: int) -> list[float]:
        return [await self._stream(session, "short") for _ in range(requests)]

    async def _together(self, session: Session, name: str, streams: int, spread: float) -> None:
        async def one(number: int) -> None:
            await asyncio.sleep(spread * number / streams)
            await self._stream(session, name)

        await asyncio.gather(*map(one, range(streams)))

    async def _plain(self, session: Session, requests: int) -> list[float]:
        body = self._body("short", self._api.fields | {"stream": False})

        async def one() -> float:
            start = time.perf_counter()
            async with session.post(self._url("short"), data=body) as reply:
                answer = await reply.read()
            self._check(
                "short", reply.ok and json.loads(answer)["choices"][0]["message"]["content"], answer
            )
            return time.perf_counter() - start

        return await _at_once(32, (one() for _ in range(requests)))

    async def _stream(self, session: Session, name: str, body: bytes | None = None) -> float:
        """Seconds to the first word."""
        start, first, answer = time.perf_counter(), 0.0, bytearray()
        body = body or self._body(name, self._api.fields)
        async with session.post(self._url(name), data=body) as reply:
            async for chunk in reply.content.iter_any():
                answer += chunk
                if not first and b" word0" in answer:
                    first = time.perf_counter() - start
        events = map(json.loads, re.findall(rb"^(?:data: ?)?(\{.*)", answer, re.M))
        called = not scenario(name).calls or b"tool_0" in answer
        text = reply.ok and called and "".join(filter(None, map(self._api.text_of, events)))
        self._check(name, text, answer)
        return first

    def _url(self, name: str) -> str:
        return self._gateway.url + self._api.path.format(model=name)

    def _body(self, name: str, fields: dict[str, Any]) -> bytes:
        model = {} if "{model}" in self._api.path else {"model": self._gateway.prefix + name}
        return json.dumps(fields | model, ensure_ascii=False).encode()

    def _check(self, name: str, text: object, answer: bytes | bytearray) -> None:
        if text != scenario(name).outcome[0]:
            raise AssertionError(f"{self._gateway.name} gave a wrong answer: {answer[-500:]!r}")


async def _at_once(most: int, work: Iterator[Awaitable[T]]) -> list[T]:
    async def lane() -> list[T]:
        return [await each for each in work]

    return [each for done in await asyncio.gather(*(lane() for _ in range(most))) for each in done]
