"""Starts each gateway with one worker, in front of the mock's Anthropic protocol."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from .mock import base_url

SCENARIOS = ("short", "paced", "held", "agent")
MODEL = "claude-sonnet-5-6"
OWNER = "sk-dummy-owner-key-for-the-benchmark"

_TENSORZERO = """
import sys, time
from tensorzero.tensorzero import _start_http_gateway as start
gateway = start(
    config_file=sys.argv[1], clickhouse_url=None, postgres_url=None, valkey_url=None,
    async_setup=False,
)
print(gateway.base_url, flush=True)
time.sleep(86400)
"""


@dataclass(frozen=True)
class Gateway:
    name: str
    process: psutil.Process
    url: str
    """What goes before /v1."""
    key: str = OWNER
    prefix: str = ""
    """What goes before a scenario's name to make a model's."""

    @property
    def age(self) -> float:
        """Seconds since the process started. Linux counts them in hundredths."""
        ticks = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()[19]
        return time.clock_gettime(time.CLOCK_BOOTTIME) - int(ticks) / os.sysconf("SC_CLK_TCK")

    @property
    def processes(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def started(
    command: list[str], port: int | None, **variables: str
) -> Iterator[subprocess.Popen[str]]:
    output = subprocess.DEVNULL if port else subprocess.PIPE
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            command, env=os.environ | variables, stdout=output, stderr=log, text=True
        ) as run,
    ):
        try:
            deadline = time.monotonic() + 180
            while port and not _listening(port):
                if run.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"{command[0]} did not start: {log.read()[-2000:]!r}")
                time.sleep(0.01)
            yield run
        finally:
            for process in (*psutil.Process(run.pid).children(recursive=True), run):
                process.kill()


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _upstream(mock: str, name: str) -> str:
    return base_url(mock, name, "anthropic-messages")


@contextmanager
def tensorzero(mock: str, peers: Path, folder: Path) -> Iterator[Gateway]:
    config = (
        "[gateway]\ndisable_pseudonymous_usage_analytics = true\nobservability.enabled = false\n"
    )
    for name in SCENARIOS:
        config += (
            f'[models.{name}]\nrouting = ["a"]\n[models.{name}.providers.a]\ntype = "anthropic"\n'
            f'model_name = "{MODEL}"\napi_base = "{_upstream(mock, name)}/v1/"\n'
        )
    (folder / "tensorzero.toml").write_text(config)
    command = [str(peers / "bin/python"), "-c", _TENSORZERO, str(folder / "tensorzero.toml")]
    with started(command, None, ANTHROPIC_API_KEY="dummy") as run:
        url = (
            next(line for line in run.stdout or () if line.startswith("http"))
            .strip()
            .removesuffix("/v1")
        )
        yield Gateway("TensorZero", psutil.Process(run.pid), url, prefix="tensorzero::model_name::")


@contextmanager
def litellm(mock: str, peers: Path, folder: Path) -> Iterator[Gateway]:
    def route(name: str) -> dict[str, object]:
        target = {
            "model": f"anthropic/{MODEL}",
            "api_base": _upstream(mock, name),
            "api_key": "dummy",
        }
        return {"model_name": name, "litellm_params": target}

    config, port = folder / "litellm.yaml", free_port()
    config.write_text(json.dumps({"model_list": list(map(route, SCENARIOS))}))
    command = [f"{peers}/bin/litellm", f"--config={config}", "--host=127.0.0.1", f"--port={port}"]
    with started(
        command, port, LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_MASTER_KEY=OWNER
    ) as run:
        yield Gateway("LiteLLM", psutil.Process(run.pid), f"http://127.0.0.1:{port}")


@contextmanager
def deltaic(
    mock: str,
    folder: Path,
    store: str | None = None,
    *,
    limited: bool = False,
    workers: int = 1,
    more: str = "",
) -> Iterator[Gateway]:
    """Callers use a key from the store. A `limited` one has both rate limits and a budget.

    `more` is added to the settings, in the table of routes.
    """
    port = free_port()
    lines = [f'[gateway]\nstore = "{store or folder / str(port)}"\n[gateway.routes]']
    lines += [f'{name} = "{name}/{MODEL}"' for name in SCENARIOS]
    lines += [more] + [
        f'[providers.{name}]\ntype = "anthropic"\napi_key = "dummy"\n'
        f'base_url = "{_upstream(mock, name)}"'
        for name in SCENARIOS
    ]
    config = folder / f"deltaic-{port}.toml"
    config.write_text("\n".join(lines))
    command = [sys.executable, "-m", "deltaic"]
    limits = ["--rpm=1000000", "--tpm=1000000000000", "--budget=1000000"] if limited else []
    create = [*command, "keys", "create", *limits, f"--config={config}", "--json"]
    key = json.loads(subprocess.check_output(create))["key"]
    serve = [*command, "serve", f"--config={config}", f"--port={port}", f"--workers={workers}"]
    trust = {"SSL_CERT_FILE": str(folder / "ca.pem")} if mock.startswith("https") else {}
    with started(serve, port, DELTAIC_GATEWAY_KEY=OWNER, **trust) as run:
        yield Gateway("deltaic", psutil.Process(run.pid), f"http://127.0.0.1:{port}", key)


@contextmanager
def valkey() -> Iterator[str]:
    port = free_port()
    with started(["valkey-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""], port):
        yield f"redis://127.0.0.1:{port}"


@contextmanager
def floor(mock: str) -> Iterator[Gateway]:
    port = free_port()
    with started([sys.executable, "-m", "benchmarks.floor", mock, str(port)], port) as run:
        yield Gateway("a byte relay", psutil.Process(run.pid), f"http://127.0.0.1:{port}")
