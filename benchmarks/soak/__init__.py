"""Long mixed traffic, after which nothing may have grown and nothing may be unaccounted for."""

from collections.abc import Iterator
from pathlib import Path

from ..figures import Figure
from . import gateway, library


def run(mock: str, folder: Path, streams: int = 100_000) -> Iterator[Figure]:
    yield from library.soak(mock, streams)
    yield from gateway.soak(mock, streams, folder)
