"""What many tools and middleware add to a call."""

from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

import deltaic
from deltaic_cache import Cache

from . import worker
from .figures import Figure
from .library import CHAT, MESSAGES, RESPONSES, Library
from .worker import Job

_unseen = count(1)


class _Observer(deltaic.Middleware):
    def before(self, call: deltaic.CallContext) -> None:
        call.state["seen"] = call.model

    def after(self, call: deltaic.CallContext, ending: deltaic.Ending) -> None:
        del call.state["seen"]


class _Filter(deltaic.Middleware):
    def on_event(self, call: deltaic.CallContext, event: deltaic.Event) -> list[deltaic.Event]:
        return [event]


def observed(job: Job, mock: str) -> Callable[[], Any]:
    return worker.ours(job, mock, middleware=[_Observer(), _Observer(), _Observer()])


def filtered(job: Job, mock: str) -> Callable[[], Any]:
    return worker.ours(job, mock, middleware=[_Filter()])


def cached(job: Job, mock: str) -> Callable[[], Any]:
    return worker.ours(job, mock, middleware=[Cache()])


def unseen_tools(job: Job, mock: str) -> Callable[[], Any]:
    """Each call has tools that the process has never met, so nothing remembered can serve."""
    client = deltaic.Client(**worker.settings(job, mock))
    sets = [worker.varied_tools(500, next(_unseen)) for _ in range(job.repeat + 1)]
    return lambda: (
        client.complete(worker.MODELS[job.protocol], "Hello", tools=sets.pop()).text,
        [],
    )


def figures(library: Library) -> Iterator[Figure]:
    # OpenAI takes no more than 128 tools on Chat Completions.
    for protocol, mode in ((RESPONSES, "asyncio"), (MESSAGES, "asyncio"), (MESSAGES, "sync")):
        job = Job(protocol, "short", "500 tools", mode, repeat=10)
        yield library.compare(f"500 tools, {protocol}, {mode}", "ms", job, 1)
    job = Job(MESSAGES, "short", "500 tools", "sync", repeat=3)
    yield library.compare(
        "500 tools, the first time", "ms", job, None, (unseen_tools, worker.official)
    )
    for mode in ("asyncio", "sync"):
        short, burst = (
            Job(CHAT, "short", mode=mode, repeat=200),
            Job(CHAT, "burst", mode=mode, repeat=10),
        )
        for name, unit, job, side in (
            ("Short, with three middleware", "µs", short, observed),
            ("Burst, with `on_event`", "µs a delta", burst, filtered),
            ("Short, from the cache", "µs", short, cached),
        ):
            yield library.compare(f"{name}, {mode}", unit, job, 1, (side, worker.official))
