"""Calls a gateway, checks every answer, and reads the gateway's own CPU time and memory."""

import asyncio
import json
import re
import time
from collections.abc import Awaitable, Callable
from statistics import median
from typing import Any, TypeVar

import aiohttp
import uvloop

from .gateways import Gateway
from .scenarios import scenario

T = TypeVar("T")

_HELLO = [{"role": "user", "content": "Hello"}]
DOORS: dict[str, tuple[dict[str, Any], Callable[[Any], Any]]] = {
    "chat/completions": (
        {"messages": _HELLO, "max_tokens": 1024, "stream": True},
        lambda event: event["choices"] and event["choices"][0]["delta"].get("content"),
    ),
    "messages": (
        {"messages": _HELLO, "max_tokens": 1024, "stream": True},
        lambda event: event.get("delta", {}).get("text"),
    ),
    "responses": (
        {"input": "Hello", "max_output_tokens": 1024, "stream": True},
        lambda event: event.get("delta"),
    ),
    "stream": (
        {"messages": _HELLO, "max_tokens": 1024},
        lambda event: event["event_type"] == "content_delta" and event["text"],
    ),
}


class Load:
    def __init__(self, gateway: Gateway, door: str = "chat/completions") -> None:
        self._gateway, self._door = gateway, door

    def crowd(self, streams: int = 200) -> float:
        """CPU microseconds for each delta."""
        seconds = self._cpu(lambda session: self._together(session, "paced", streams, 0.05))
        return seconds / streams / len(scenario("paced").text) * 1e6

    def short(self, requests: int = 200) -> float:
        """CPU microseconds for each request."""
        return self._cpu(lambda session: self._in_turn(session, requests)) / requests * 1e6

    def first_token(self, requests: int = 200) -> float:
        """Milliseconds on the wall."""
        return median(self._run(lambda session: self._in_turn(session, requests))) * 1e3

    def memory(self, streams: int) -> float:
        """The most MiB that are resident while the streams are open."""

        async def watch(session: aiohttp.ClientSession) -> float:
            work = asyncio.ensure_future(self._together(session, "held", streams, streams / 1000))
            most = 0
            while not (await asyncio.wait([work], timeout=0.2))[0]:
                most = max(most, self._gateway.process.memory_info().rss)
            await work
            return most / 2**20

        return self._run(watch)

    def _cpu(self, work: Callable[[aiohttp.ClientSession], Awaitable[object]]) -> float:
        async def timed(session: aiohttp.ClientSession) -> float:
            clock = ~self._gateway.process.pid << 3 | 2  # Linux's CPU clock of another process.
            start = time.clock_gettime(clock)
            await work(session)
            return time.clock_gettime(clock) - start

        return self._run(timed)

    def _run(self, work: Callable[[aiohttp.ClientSession], Awaitable[T]]) -> T:
        async def main() -> T:
            async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
                await self._in_turn(session, 3)
                return await work(session)

        return uvloop.run(main())

    async def _in_turn(self, session: aiohttp.ClientSession, requests: int) -> list[float]:
        return [await self._call(session, "short") for _ in range(requests)]

    async def _together(
        self, session: aiohttp.ClientSession, name: str, streams: int, spread: float
    ) -> None:
        async def one(number: int) -> None:
            await asyncio.sleep(spread * number / streams)
            await self._call(session, name)

        await asyncio.gather(*map(one, range(streams)))

    async def _call(self, session: aiohttp.ClientSession, name: str) -> float:
        """Seconds to the first word."""
        gateway, (fields, text_of) = self._gateway, DOORS[self._door]
        start, first, body = time.perf_counter(), None, bytearray()
        async with session.post(
            f"{gateway.url}/{self._door}",
            json={"model": gateway.prefix + name, **fields},
            headers={"authorization": f"Bearer {gateway.key}"},
        ) as reply:
            async for chunk in reply.content.iter_any():
                body += chunk
                if first is None and b" word0" in body:
                    first = time.perf_counter() - start
        events = map(json.loads, re.findall(rb"^data: ?(\{.*)", body, re.M))
        if (
            first is None
            or "".join(filter(None, map(text_of, events))) != scenario(name).outcome[0]
        ):
            raise AssertionError(f"{gateway.name} gave a wrong answer: {bytes(body[-500:])!r}")
        return first
