"""The mix of streams that both soaks send, and what it means to stay flat."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import psutil

from ..figures import Figure

Habit = Literal["reads", "dawdles", "cancels", "leaves early"]

ROUNDS = 10
WARM_ROUNDS = 2
"""Caches and pools fill during these."""
LANES = 64
_MIX: dict[tuple[str, Habit], int] = {
    ("short", "reads"): 83,
    ("cut", "reads"): 5,
    ("held", "cancels"): 8,
    ("held", "leaves early"): 3,
    ("burst", "dawdles"): 1,
}
SCENARIOS = sorted({name for name, _ in _MIX})


async def send(streams: int, seed: int, one: Callable[[int, str, Habit], Awaitable[None]]) -> None:
    """Call `one` with each stream's number, scenario and reader, many at a time."""
    draws = enumerate(random.Random(seed).choices(list(_MIX), list(_MIX.values()), k=streams))

    async def lane() -> None:
        for number, (name, habit) in draws:
            await one(number, name, habit)

    async with asyncio.timeout(300), asyncio.TaskGroup() as lanes:
        for _ in range(LANES):
            lanes.create_task(lane())


@dataclass(frozen=True)
class Vitals:
    """What some processes hold between rounds."""

    mib: float
    sockets: int
    tasks: int

    @classmethod
    def of(cls, processes: Sequence[psutil.Process], tasks: int) -> "Vitals":
        """Memory and sockets are those of the process that has the most."""
        return cls(
            max(each.memory_info().rss for each in processes) / 2**20,
            max(len(each.net_connections()) for each in processes),
            tasks,
        )


def flat(subject: str, rounds: Sequence[Vitals], pooled: int) -> Iterator[Figure]:
    """Compare the last round with the first warm one. Idle pools may keep `pooled` sockets."""
    warm, last = rounds[WARM_ROUNDS - 1], rounds[-1]
    for name, unit, before, after, most in (
        ("memory", "MiB", warm.mib, last.mib, warm.mib + 8),
        ("sockets", "sockets", warm.sockets, last.sockets, pooled),
        ("tasks", "tasks", warm.tasks, last.tasks, warm.tasks),
    ):
        yield Figure(f"{subject}: {name} at the end", unit, after, before, "once warm,")
        assert after <= most, f"{subject}: {name} grew: {rounds}"
