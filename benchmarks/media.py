"""The memory that saving a large result takes."""

import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import anyio
import psutil

import deltaic
from deltaic.testing import ScriptedJob, Simulator

from .figures import Figure

_SIZE = 10**9


def _save(table: dict[str, Any], path: Path, mode: str) -> float:
    """MB from just before the save to the process's peak."""
    client, twin = (
        kind(providers={"fal": table}) for kind in (deltaic.Client, deltaic.AsyncClient)
    )
    [video] = client.generate("fal/fal-ai/veo3.1", "A long film").result().media
    before = psutil.Process().memory_info().rss
    if mode == "sync":
        client.save(video, path)
    else:
        anyio.run(twin.save, video, path)
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    if (size := path.stat().st_size) != _SIZE:
        raise AssertionError(f"{size} bytes were saved")
    path.unlink()
    return (peak - before) / 1e6


def saving(folder: Path) -> Iterator[Figure]:
    with Simulator(ScriptedJob(polls=0, size=_SIZE)) as simulator:
        for mode in ("asyncio", "sync"):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                added = fresh.submit(
                    _save, simulator.settings("fal"), folder / "a.mp4", mode
                ).result()
            yield Figure(f"Memory added by saving 1 GB, {mode}", "MB", added)
