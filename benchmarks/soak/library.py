"""The async client, over three protocols."""

import asyncio
import gc
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

import psutil

import deltaic

from ..figures import Figure
from ..mock import base_url
from ..scenarios import scenario
from .traffic import LANES, ROUNDS, SCENARIOS, Habit, Vitals, flat, send

_MODELS = {
    "anthropic-messages": ("anthropic", "claude-sonnet-5-6"),
    "openai-chat": ("openai", "gpt-4.1"),
    "openai-responses": ("openai", "gpt-4.1"),
}


def soak(mock: str, streams: int) -> Iterator[Figure]:
    endings, rounds = asyncio.run(_rounds(mock, streams // ROUNDS))
    yield Figure("Library: streams, each with one ending", "streams", endings.total())
    for ending, count in endings.most_common():
        yield Figure(f"Library: ended in `{ending}`", "streams", count)
    assert endings.total() == streams // ROUNDS * ROUNDS
    yield from flat("Library", rounds, pooled=LANES)


async def _rounds(mock: str, streams: int) -> tuple[Counter[str], list[Vitals]]:
    providers = {
        f"{name}-{protocol}": {
            "type": kind,
            "protocol": protocol,
            "api_key": "dummy",
            "base_url": base_url(mock, name, protocol),
        }
        for name in SCENARIOS
        for protocol, (kind, _) in _MODELS.items()
    }
    models = [f"{protocol}/{model}" for protocol, (_, model) in _MODELS.items()]
    endings: Counter[str] = Counter()
    rounds = []

    async def one(number: int, name: str, habit: Habit) -> None:
        model = f"{name}-{models[number % len(models)]}"
        endings[await _follow(client.stream(model, "Hi", raise_on_error=False), name, habit)] += 1

    async with deltaic.AsyncClient(providers=providers) as client:
        for seed in range(ROUNDS):
            await send(streams, seed, one)
            await asyncio.sleep(0.2)
            gc.collect()
            rounds.append(Vitals.of([psutil.Process()], len(asyncio.all_tasks())))
    return endings, rounds


async def _follow(stream: deltaic.AsyncStream, name: str, habit: Habit) -> str:
    """Read a stream, check it, and say how it ended."""
    events = []
    async with stream:
        with suppress(TimeoutError):
            async with asyncio.timeout(0.001 if habit == "leaves early" else None):
                async for event in stream:
                    events.append(event)
                    if habit == "cancels" and isinstance(event, deltaic.ContentDelta):
                        stream.cancel()
                    elif habit == "dawdles" and len(events) % 200 == 0:
                        await asyncio.sleep(0.02)
    events += [event async for event in stream]
    assert [event.sequence_index for event in events] == list(range(len(events)))
    [last] = [event for event in events if isinstance(event, deltaic.Finish | deltaic.Error)]
    ending = last.error.type if isinstance(last, deltaic.Error) else last.finish_reason
    assert last is events[-1]
    assert ending == {"held": "cancelled", "cut": "cut"}.get(name, "stop"), last
    assert ending != "stop" or last.response.text == scenario(name).outcome[0]
    return ending
