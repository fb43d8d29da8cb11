"""The gateway beside TensorZero and LiteLLM's proxy."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from . import gateways, mock
from .figures import Figure, alternate
from .load import APIS, Load


def targets(upstream: str, rounds: int, peers: Path, folder: Path) -> Iterator[Figure]:
    with (
        gateways.deltaic(upstream, folder) as gateway,
        gateways.tensorzero(upstream, peers, folder) as peer,
    ):
        ours, rust = Load(gateway), Load(peer)
        ours.agent(8), rust.agent(8)  # A gateway that has met tools holds more.
        yield Figure("Memory, 500 streams", "MiB", ours.memory(500), rust.memory(500), peer.name, 1)
        for name, unit, load, target in (
            ("An agent's turn, 8 at once", "µs", Load.agent, 2),
            ("A plain request, 32 at once", "µs", Load.plain, 1 / 1.5),
            ("A crowd of 200 streams", "µs a delta", Load.crowd, 1 / 1.15),
            ("A short stream, one at a time", "µs", Load.short, None),
            ("p99 of plain requests, 32 at once", "ms, wall", Load.p99, None),
        ):
            sides = partial(load, ours), partial(load, rust)
            yield Figure(name, unit, *alternate(rounds, *sides), peer.name, target)


def others(upstream: str, rounds: int, peers: Path, folder: Path) -> Iterator[Figure]:
    with gateways.deltaic(upstream, folder) as gateway:
        ours = Load(gateway)
        with gateways.floor(upstream) as floor:
            crowds = alternate(rounds, ours.crowd, Load(floor, "Messages").crowd)
        yield Figure("A crowd of 200 streams", "µs a delta", *crowds, floor.name)
        direct = replace(gateway, url=mock.base_url(upstream, "short", "anthropic-messages"))
        through, base = alternate(rounds, ours.first_token, Load(direct, "Messages").first_token)
        yield Figure("Added time to the first token", "ms, wall", through - base)
        with gateways.litellm(upstream, peers, folder) as peer:
            plain = alternate(rounds, ours.plain, partial(Load(peer).plain, 100))
        yield Figure("A plain request, 32 at once", "µs", *plain, peer.name)
        for streams in (1000, 5000):
            yield Figure(f"Memory, {streams:,} streams", "MiB", ours.memory(streams))
    for workers in (1, 2):
        with gateways.deltaic(upstream, folder, workers=workers) as gateway:
            [rate] = alternate(rounds, Load(gateway).rate)
        yield Figure(f"Plain requests, {workers} worker{'s' * (workers - 1)}", "a second", rate)


def variants(upstream: str, rounds: int, folder: Path) -> Iterator[Figure]:
    with (
        gateways.valkey() as url,
        mock.running(tls_in=folder) as secure,
        gateways.deltaic(upstream, folder) as usual,
        gateways.deltaic(upstream, folder, limited=True) as on_sqlite,
        gateways.deltaic(upstream, folder, url, limited=True) as on_valkey,
        gateways.deltaic(secure, folder) as over_tls,
    ):
        loads = {f"{api} API": Load(usual, api) for api in APIS}
        settings = {
            "a limited key on SQLite": Load(on_sqlite),
            "a limited key on Valkey": Load(on_valkey),
            "a TLS upstream": Load(over_tls),
        }
        for title, load, sides in (
            ("A short stream", Load.short, loads),
            ("A plain request", Load.plain, {"": Load(usual)} | settings),
            ("An agent's turn", Load.agent, {"": Load(usual)} | settings),
        ):
            base, *values = alternate(rounds, *(partial(load, each) for each in sides.values()))
            for name, value in zip(list(sides)[1:], values, strict=True):
                yield Figure(f"{title}, {name}", "µs", value, base, "the usual")
