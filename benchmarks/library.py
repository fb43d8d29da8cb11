"""The library beside the official SDK of the same protocol."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from deltaic.plugin import encode_json

from . import worker
from .figures import Figure, alternate
from .mock import base_url
from .scenarios import scenario
from .worker import MODELS, Job

CHAT, RESPONSES, MESSAGES = "openai-chat", "openai-responses", "anthropic-messages"
_SCALES = {"µs a delta": 1e6, "µs": 1e6, "ms": 1e3}

Side = Callable[[Job, str], Any]


class Library:
    """Each side has a process of its own, so that neither pays for the other's heap."""

    def __init__(self, mock: str, rounds: int) -> None:
        self._mock, self._rounds = mock, rounds
        spawn = multiprocessing.get_context("spawn")
        self._processes = ProcessPoolExecutor(1, spawn), ProcessPoolExecutor(1, spawn)

    def compare(
        self,
        name: str,
        unit: str,
        job: Job,
        target: float | None = None,
        sides: tuple[Side, Side] = (worker.ours, worker.official),
    ) -> Figure:
        def run(process: ProcessPoolExecutor, side: Side) -> float:
            return process.submit(worker.measure, side, job, self._mock).result()

        answer = scenario(job.scenario)
        scale = _SCALES[unit] / (len(answer.text + answer.reasoning) if "delta" in unit else 1)
        runs = map(partial, (run, run), self._processes, sides)
        ours, theirs = alternate(self._rounds, *runs)
        return Figure(name, unit, ours * scale, theirs * scale, "SDK", target)

    def targets(self) -> Iterator[Figure]:
        for protocol in MODELS:
            job = Job(protocol, "burst", mode=_usual_mode(protocol), repeat=_repeats(protocol, 10))
            target = 5 if protocol == CHAT else None
            yield self.compare(f"Burst, {protocol}", "µs a delta", job, target)
        for protocol in (CHAT, MESSAGES):
            job = Job(protocol, "paced", streams=200)
            yield self.compare(f"Crowd, {protocol}", "µs a delta", job)
        for protocol in MODELS:
            for mode in dict.fromkeys((_usual_mode(protocol), "sync")):
                job = Job(protocol, "short", mode=mode, repeat=_repeats(protocol, 200))
                aimed = protocol in (CHAT, RESPONSES, MESSAGES)
                target = (2.5 if mode == "sync" else 3.5) if aimed else None
                yield self.compare(f"Short, {protocol}, {mode}", "µs", job, target)
        yield self.compare("5 MB image", "ms", Job(CHAT, "short", "image", repeat=5), 1)
        for protocol in (CHAT, MESSAGES):
            yield self.compare(
                f"1 MB call, {protocol}", "ms", Job(protocol, "call-1mb", "tool"), 2.5
            )
        yield self.compare(f"10 MB call, {CHAT}", "ms", Job(CHAT, "call-10mb", "tool"), 2.5)
        for protocol in (CHAT, RESPONSES, MESSAGES):
            job = Job(protocol, "short", "long", repeat=30)
            yield self.compare(f"200 messages and 50 tools, {protocol}", "µs", job, 2)
        for mode in _FIRST_REPLY:
            yield self.first_reply(mode)
        job, sides = Job(CHAT, "short", mode="sync", repeat=500), (worker.planning, worker.official)
        yield self.compare("Planning, beside a short request", "µs", job, 20, sides)

    def wide(self) -> Iterator[Figure]:
        delta = "µs a delta"
        yield self.compare("Burst, sync", delta, Job(CHAT, "burst", mode="sync", repeat=10), 1)
        yield self.compare("Non-ASCII burst", delta, Job(CHAT, "non-ascii", repeat=10), 1)
        for protocol in (RESPONSES, MESSAGES):
            yield self.compare(f"Long reasoning, {protocol}", delta, Job(protocol, "reasoning"), 1)
        yield self.compare("100 parallel calls", "ms", Job(CHAT, "many-calls", "tool", repeat=5), 1)
        for mode in ("asyncio", "sync"):
            job, sides = Job(CHAT, "call", "tool", mode), (worker.our_loop, worker.official_loop)
            yield self.compare(f"50-step tool loop, {mode}", "ms", job, 1, sides)
        job = Job(RESPONSES, "burst", mode="sync", repeat=10)
        sides = worker.our_socket, worker.official_socket
        yield self.compare("Burst over WebSocket", delta, job, 1, sides)
        job = Job(CHAT, "burst", mode="sync", repeat=10)
        yield self.compare(
            "Burst through `replay`", delta, job, 1, (worker.replayed, worker.official)
        )
        yield self.compare(
            "Burst through `wrap`", delta, job, None, (worker.wrapped, worker.official)
        )
        job, sides = Job(CHAT, "burst", repeat=10), (worker.in_process, worker.official)
        yield self.compare("Burst from an in-process provider", delta, job, None, sides)
        yield self.compare("Burst, trio", delta, Job(CHAT, "burst", mode="trio", repeat=10))
        yield self.compare("Short, trio", "µs", Job(CHAT, "short", mode="trio", repeat=200))

    def commands(self, folder: Path) -> Iterator[Figure]:
        chat = ["chat", MODELS[MESSAGES], "Hello"]
        tools, rows = folder / "tools.json", folder / "rows.jsonl"
        tools.write_bytes(encode_json(worker.varied_tools(500)))
        rows.write_text("".join(f'{{"text": "Row {n}"}}\n' for n in range(2000)))

        def wall(arguments: list[str]) -> float:
            return self._wall(["-m", "deltaic", *arguments]) * 1e3

        def map_() -> float:
            results = Path(tempfile.mkdtemp(dir=folder), "results.jsonl")
            took = wall(["map", MODELS[MESSAGES], str(rows), str(results), "--prompt={text}"])
            if results.read_text().count("word4") != 2000:
                raise AssertionError("Some rows have no answer")
            return took

        for name, run in {
            "`deltaic --help`": partial(wall, ["--help"]),
            "`deltaic models`": partial(wall, ["models"]),
            "`deltaic plan`": partial(wall, ["plan", MODELS[MESSAGES]]),
            "`deltaic chat`": partial(wall, chat),
            "`deltaic chat`, with 500 tools": partial(wall, [*chat, f"--tools={tools}"]),
            "`deltaic map`, with 2,000 rows": map_,
            "`deltaic demo`": partial(wall, ["demo"]),
        }.items():
            yield Figure(name, "ms, wall", *alternate(self._rounds, run))

    def first_reply(self, mode: str) -> Figure:
        text = "".join(scenario("short").text)
        runs = (partial(self._wall, ["-c", program], text) for program in _FIRST_REPLY[mode])
        ours, theirs = alternate(self._rounds * 2, *runs)
        return Figure(
            f"Import to first reply, {mode}", "ms, wall", ours * 1e3, theirs * 1e3, "SDK", 2
        )

    def _wall(self, arguments: list[str], expected: str = "") -> float:
        variables = {
            "OPENAI_BASE_URL": base_url(self._mock, "short", CHAT),
            "OPENAI_API_KEY": "dummy",
            "ANTHROPIC_BASE_URL": base_url(self._mock, "short", MESSAGES),
            "ANTHROPIC_API_KEY": "dummy",
        }
        start = time.perf_counter()
        output = subprocess.check_output(
            [sys.executable, *arguments], env=os.environ | variables, stderr=subprocess.STDOUT
        )
        seconds = time.perf_counter() - start
        if not output or expected not in output.decode():
            raise AssertionError(f"{arguments} printed {output!r:.200}")
        return seconds


def _repeats(protocol: str, usual: int) -> int:
    """Google's SDK is so slow on its Interactions API that the usual number would take minutes."""
    return usual // 10 if protocol == "gemini-interactions" else usual


def _usual_mode(protocol: str) -> str:
    return "sync" if protocol == "bedrock-converse" else "asyncio"  # botocore has no async form.


_OURS = f"complete({MODELS[CHAT]!r}, 'Hello', protocol={CHAT!r})"
_THEIRS = (
    "chat.completions.create(model='gpt-4.1', messages=[{'role': 'user', 'content': 'Hello'}], "
    "stream=True)"
)
_JOIN = "print(''.join([c.choices[0].delta.content or '' {} if c.choices]))"
_FIRST_REPLY = {
    "sync": (
        f"import deltaic; print(deltaic.Client().{_OURS}.text)",
        "import openai; " + _JOIN.format(f"for c in openai.OpenAI().{_THEIRS}"),
    ),
    "asyncio": (
        f"import asyncio, deltaic; print(asyncio.run(deltaic.AsyncClient().{_OURS}).text)",
        "import asyncio, openai\nasync def main(): "
        + _JOIN.format(f"async for c in await openai.AsyncOpenAI().{_THEIRS}")
        + "\nasyncio.run(main())",
    ),
}
