"""Runs the application on uvicorn, in one process or several."""

import asyncio
import gc
import logging
import multiprocessing
import os
import shutil
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from types import FrameType

import uvicorn
from prometheus_client.multiprocess import mark_process_dead
from starlette.types import ASGIApp
from uvicorn.supervisors import Multiprocess

from deltaic import AsyncClient, DeltaicError

from .api.conventions import ANTHROPIC, OPENAI, RESPONSES
from .app import Application
from .keys import KEY_VARIABLE, new_secret
from .rejections import Rejection
from .services.inference import Gateway
from .services.lifecycle import Lifecycle, load_client
from .services.log import JsonLines
from .store import Store

log = logging.getLogger("deltaic.gateway")

_BACKLOG = 4096
_IDLE_CONNECTION_SECONDS = 75
"""Longer than load balancers keep one, so that they never reuse a connection as it closes."""
_HUNG_WORKER_SECONDS = 30
_GIL_TURN_SECONDS = 0.0005
"""The event loop waits this long for the GIL, each time, while a thread reads a large request."""
_SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
_LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"stderr": {"()": JsonLines}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"deltaic.gateway": {"level": "INFO"}},
}


class _Config(uvicorn.Config):
    def configure_logging(self) -> None:
        """The one call that uvicorn makes in every process before it takes over the signals."""
        super().configure_logging()
        # Once it has drained, uvicorn raises the signal again. A clean stop should exit with 0, and
        # run the exit handlers, by which a tracer exports its last spans.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        if hasattr(signal, "SIGHUP"):  # A worker that is still starting has nothing to reload.
            signal.signal(signal.SIGHUP, signal.SIG_IGN)


class _Workers(Multiprocess):
    def keep_subprocess_alive(self) -> None:
        """Replace the workers that died, log each death, and take their gauges out."""
        before = list(self.processes)
        # With the worker's end of the pipe open here too, a health check would not see it die.
        for process in before:
            process.child_conn.close()
        super().keep_subprocess_alive()
        for dead in (each for each in before if each not in self.processes):
            mark_process_dead(dead.pid)  # type: ignore[no-untyped-call]
            code = dead.exitcode or 0
            log.error(
                "The worker %d died %s, and its open streams were lost. Another replaces it.",
                dead.pid,
                f"of {signal.Signals(-code).name}" if code < 0 else f"with exit status {code}",
            )

    def handle_hup(self) -> None:
        """Have each worker reload in place. uvicorn would restart them, and end long streams."""
        for process in self.processes:
            with suppress(ProcessLookupError):
                os.kill(process.process.pid or os.getpid(), signal.SIGHUP)


def run(config: Path | None, host: str, port: int, workers: int) -> int:
    given = os.environ.get(KEY_VARIABLE, "").strip()
    secret = given or new_secret()
    trial = Lifecycle(load_client(config), secret, None, time.time).worker
    asyncio.run(_try_store(trial.store))
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    _allow_many_sockets()

    # Workers are new processes, which find their settings in the environment.
    os.environ[KEY_VARIABLE] = secret
    if config:
        os.environ["DELTAIC_CONFIG"] = str(config)
    settings = _Config(
        f"{__name__}:worker",
        factory=True,
        workers=workers,
        http="httptools",
        ws="none",
        lifespan="on",
        backlog=_BACKLOG,
        timeout_keep_alive=_IDLE_CONNECTION_SECONDS,
        timeout_lame_duck=trial.settings.shutdown_delay_seconds,
        timeout_graceful_shutdown=trial.settings.drain_seconds,
        timeout_worker_healthcheck=_HUNG_WORKER_SECONDS,
        log_config=_LOGGING,
        access_log=False,
        proxy_headers=False,
        server_header=False,
    )
    if not given:
        print(f"The owner's key for this run, since {KEY_VARIABLE} is not set: {secret}")
    shown = f"[{host}]" if family == socket.AF_INET6 else host
    address = f"http://{shown}:{listener.getsockname()[1]}"
    print(f"Listening on {address}\nThe console is at {address}/inspector")
    print(f"Keys, spend and history are kept in {trial.store.place}", flush=True)
    if workers > 1:
        with TemporaryDirectory() as os.environ[_SHARED_FOLDER]:
            _Workers(settings, sockets=[listener]).run()
        return 0
    server = uvicorn.Server(settings)
    server.run([listener])
    return 0 if server.started else 1


def worker() -> ASGIApp:
    """Make the application. uvicorn calls this on its event loop, with its signal handlers set."""
    logging.captureWarnings(True)
    # httpx does without its command line if that cannot be imported, which saves 3 MB.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    lifecycle = _first_lifecycle()
    app = Application(lifecycle)
    _load_ahead(lifecycle.gateway)
    _handle_signals(lifecycle)
    if parent := multiprocessing.parent_process():
        threading.Thread(target=_stop_after, args=(parent,), daemon=True).start()
    sys.setswitchinterval(_GIL_TURN_SECONDS)
    gc.freeze()  # Modules, manifests and prices live for good, so no collection need visit them.
    gc.set_threshold(20_000)  # Open streams would otherwise trigger one every few requests.
    return app


def _first_lifecycle() -> Lifecycle:
    """A worker that replaces a dead one starts from the last good settings if the file is bad."""
    secret, folder = os.environ[KEY_VARIABLE], os.environ.get(_SHARED_FOLDER)
    last_good = (
        Path(folder, "settings.toml") if folder and multiprocessing.parent_process() else None
    )
    try:
        lifecycle = Lifecycle(load_client(), secret, load_client, time.time)
    except DeltaicError as error:
        if not (last_good and last_good.exists()):
            raise
        log.error("A new worker starts from the last settings that were good. %s", error)
        client = load_client(last_good)
        client.config = Path(last_good.with_suffix(".origin").read_text())
        lifecycle = Lifecycle(client, secret, load_client, time.time)
    else:
        _keep_copy(lifecycle.gateway.client, last_good)
    lifecycle.after_reload.append(lambda: _keep_copy(lifecycle.gateway.client, last_good))
    return lifecycle


def _load_ahead(gateway: Gateway) -> None:
    """Import now what the first requests would otherwise hold up every other stream for."""
    for api in (OPENAI, RESPONSES, ANTHROPIC):
        api.error(Rejection(400, ""))
    for provider in gateway.router.providers:
        with suppress(DeltaicError):
            gateway.client.plan(gateway.router.target(f"{provider}/any").name)


def _keep_copy(client: AsyncClient, last_good: Path | None) -> None:
    if client.config and last_good:
        last_good.with_suffix(".origin").write_text(str(client.config))
        os.replace(shutil.copy(client.config, last_good.with_suffix(f".{os.getpid()}")), last_good)


def _handle_signals(lifecycle: Lifecycle) -> None:
    drain = signal.getsignal(signal.SIGTERM)

    def stop(number: int, frame: FrameType | None) -> None:
        lifecycle.worker.stopping = True
        assert callable(drain)
        drain(number, frame)

    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGINT, stop)
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, lambda *_: lifecycle.ask_to_reload())


def _stop_after(parent: multiprocessing.process.BaseProcess) -> None:
    parent.join()
    log.error("The gateway's main process is gone, so this worker drains and stops.")
    signal.raise_signal(signal.SIGTERM)


async def _try_store(store: Store) -> None:
    async with store:
        pass


def _allow_many_sockets() -> None:
    """Each stream takes two, and the usual soft limit is 1,024."""
    with suppress(ImportError, ValueError):
        import resource

        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
