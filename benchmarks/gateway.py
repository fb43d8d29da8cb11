"""The gateway beside TensorZero and LiteLLM's proxy."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from . import gateways
from .figures import Figure, alternate
from .load import DOORS, Load
from .mock import base_url


def targets(mock: str, rounds: int, peers: Path, folder: Path) -> Iterator[Figure]:
    with (
        gateways.deltaic(mock, folder) as gateway,
        gateways.tensorzero(mock, peers, folder) as peer,
    ):
        ours, rust = Load(gateway), Load(peer)
        yield Figure("Memory, 500 streams", "MiB", ours.memory(500), rust.memory(500), peer.name, 1)
        with gateways.floor(mock) as floor:
            a, b, least = alternate(rounds, ours.crowd, rust.crowd, Load(floor, "messages").crowd)
        yield Figure("Crowd", "µs a delta", a, b, peer.name, 1 / 1.5)
        yield Figure("Crowd", "µs a delta", a, least, floor.name)
        yield Figure("Short", "µs", *alternate(rounds, ours.short, rust.short), peer.name)
        upstream = base_url(mock, "short", "anthropic-messages")
        direct = Load(replace(gateway, url=f"{upstream}/v1"), "messages")
        a, b, base = alternate(rounds, ours.first_token, rust.first_token, direct.first_token)
        yield Figure(
            "Added time to the first token", "ms, wall", a - base, b - base, peer.name, 0.5
        )
        with gateways.litellm(mock, peers, folder) as peer:
            short = alternate(rounds, ours.short, partial(Load(peer).short, 50))
            yield Figure("Short", "µs", *short, peer.name, 10)
        for streams in (1000, 2500, 5000):
            yield Figure(f"Memory, {streams:,} streams", "MiB", ours.memory(streams))


def variants(mock: str, rounds: int, folder: Path) -> Iterator[Figure]:
    with (
        gateways.valkey() as url,
        gateways.deltaic(mock, folder) as plain,
        gateways.deltaic(mock, folder, str(folder / "limited.db")) as on_sqlite,
        gateways.deltaic(mock, folder, url) as on_valkey,
    ):
        loads = {f"/v1/{door}": Load(plain, door) for door in DOORS}
        loads["limited key, SQLite"], loads["limited key, Valkey"] = (
            Load(on_sqlite),
            Load(on_valkey),
        )
        for workload, unit in ((Load.crowd, "µs a delta"), (Load.short, "µs")):
            base, *others = alternate(rounds, *(partial(workload, each) for each in loads.values()))
            for name, value in zip(list(loads)[1:], others, strict=True):
                title = f"{workload.__name__.title()}, {name}"
                yield Figure(title, unit, value, base, "the Chat door", 1 / 1.5)
