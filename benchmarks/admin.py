"""The admin API, on a store that has been in use for a while."""

import asyncio
import datetime
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import httpx

from deltaic_gateway.settings import read_settings
from deltaic_gateway.store import make_store
from deltaic_gateway.store.records import LABELLED_SPEND, SPEND, Batch, Total, merge_totals

from . import gateways
from .figures import Figure, alternate
from .load import Load

_KEYS, _USERS, _DAYS, _REQUESTS = 1000, 5000, 90, 20_000
_READS = {
    f"List {_KEYS:,} keys": ("/admin/keys", _KEYS),
    "A page of the history": ("/admin/requests?limit=100", 100),
    "The last hour's series": ("/admin/series", 1),
    "Spend by day": ("/admin/spend?by=day", _DAYS),
    "Spend by key": ("/admin/spend?by=key", _KEYS),
    "Spend by user": ("/admin/spend?by=user", _USERS),
}


async def _add_past_spend(place: str, keys: list[str]) -> None:
    """Every user has spent something on every day."""
    async with make_store(read_settings({"store": place}), None) as store:
        for back in range(1, _DAYS + 1):
            day = (datetime.date.today() - datetime.timedelta(back)).isoformat()
            labelled = [
                Total(
                    LABELLED_SPEND,
                    day,
                    (keys[n % _KEYS], "", "a/model", "chat", f"user-{n}", ""),
                    [9, 0, 0, 0, 9000, 900, 10**7 + n],
                )
                for n in range(_USERS)
            ]
            every = merge_totals(Total(SPEND, day, each.labels[:4], each.sums) for each in labelled)
            await store.append(Batch("benchmark", back, [], every + labelled, []))


def _read(client: httpx.Client, path: str, rows: int) -> float:
    start = time.perf_counter()
    reply = client.get(path).raise_for_status()
    took = time.perf_counter() - start
    if len(reply.json()["data"]) < rows:
        raise AssertionError(f"{path} gave fewer than {rows} rows")
    return took * 1e3


def _on(name: str, place: str, upstream: str, rounds: int, folder: Path) -> Iterator[Figure]:
    owner = {"authorization": f"Bearer {gateways.OWNER}"}
    with (
        gateways.deltaic(upstream, folder, place) as gateway,
        httpx.Client(base_url=gateway.url, headers=owner, timeout=60) as client,
    ):
        start = time.perf_counter()
        keys = [client.post("/admin/keys", json={"budget": 10}).json()["id"] for _ in range(_KEYS)]
        yield Figure(f"Make a key, {name}", "ms, wall", (time.perf_counter() - start) / _KEYS * 1e3)
        asyncio.run(_add_past_spend(place, keys))
        Load(gateway).rate(_REQUESTS)
        for title, read in _READS.items():
            yield Figure(
                f"{title}, {name}", "ms, wall", *alternate(rounds, partial(_read, client, *read))
            )


def figures(upstream: str, rounds: int, folder: Path) -> Iterator[Figure]:
    yield from _on("SQLite", str(folder / "admin.db"), upstream, rounds, folder)
    with gateways.valkey() as url:
        yield from _on("Valkey", url, upstream, rounds, folder)
