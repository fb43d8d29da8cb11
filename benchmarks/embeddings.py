"""The CPU that embedding a large batch takes, beside OpenAI's SDK."""

import base64
import json
import multiprocessing
import random
import struct
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from . import gateways
from .figures import Figure, alternate
from .load import Load

_MODEL, _DIMENSIONS = "text-embedding-3-small", 1536
_TEXTS = [f"Passage {n} is about the tides, and how the moon moves them." for n in range(2048)]

Embed = Callable[[], Sequence[Sequence[float]]]


@cache
def _reply(count: int) -> bytes:
    """A reply as OpenAI writes it: indented, with each vector in base64."""
    numbers = [random.gauss(0, 0.03) for _ in range(_DIMENSIONS)]
    vector = base64.b64encode(struct.pack(f"<{_DIMENSIONS}f", *numbers)).decode()
    data = [{"object": "embedding", "index": n, "embedding": vector} for n in range(count)]
    usage = {"prompt_tokens": 15 * count, "total_tokens": 15 * count}
    reply = {"object": "list", "data": data, "model": _MODEL, "usage": usage}
    return json.dumps(reply, indent=2).encode()


class _Provider(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
        body = _reply(len(asked["input"]))
        self.send_response(200 if asked["encoding_format"] == "base64" else 400)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments: object) -> None:
        pass


@cache
def _ours(url: str) -> Embed:
    import deltaic

    client = deltaic.Client(providers={"openai": {"base_url": url, "api_key": "dummy"}})
    return lambda: client.embed(f"openai/{_MODEL}", _TEXTS).vectors


@cache
def _official(url: str) -> Embed:
    import openai

    create = openai.OpenAI(base_url=url, api_key="dummy").embeddings.create
    return lambda: [each.embedding for each in create(model=_MODEL, input=_TEXTS).data]


def _measure(side: Callable[[str], Embed], url: str, read: bool) -> float:
    """Milliseconds of CPU in all of the process's threads, after a call that warms it up."""
    embed = side(url)
    embed()
    began = time.process_time()
    vectors = list(embed()) if read else embed()
    spent = time.process_time() - began
    if (len(vectors), len(vectors[-1])) != (len(_TEXTS), _DIMENSIONS):
        raise AssertionError("Some vectors were lost")
    return spent * 1e3


@contextmanager
def _provider() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), _Provider) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


def _through_the_gateway(url: str, upstream: str, rounds: int, folder: Path) -> Iterator[Figure]:
    more = f'vectors = "openai/{_MODEL}"\n[providers.openai]\napi_key = "dummy"\nbase_url = "{url}"'
    with gateways.deltaic(upstream, folder, more=more) as gateway:

        def measure(texts: int, form: str, requests: int) -> float:
            body = {"model": "vectors", "input": _TEXTS[:texts], "encoding_format": form}
            post = Load(gateway).post
            return (
                post("/v1/embeddings", body, lambda got: len(got["data"]) == texts, requests) / 1e3
            )

        for name, *load in (
            ("one text", 1, "base64", 50),
            ("2,048 texts, in base64", 2048, "base64", 2),
            ("2,048 texts, as numbers", 2048, "float", 2),
        ):
            yield Figure(
                f"Through the gateway: {name}", "ms", *alternate(rounds, partial(measure, *load))
            )


def embedding(upstream: str, rounds: int, folder: Path) -> Iterator[Figure]:
    spawn = multiprocessing.get_context("spawn")
    with (
        _provider() as url,
        ProcessPoolExecutor(1, spawn) as first,
        ProcessPoolExecutor(1, spawn) as second,
    ):

        def run(process: ProcessPoolExecutor, side: Callable[[str], Embed], read: bool) -> float:
            return process.submit(_measure, side, url, read).result()

        for name, read, target in (
            ("Embed 2,048 texts at 1,536 dimensions", False, 3),
            ("The same, with every vector read as a list", True, None),
        ):
            sides = partial(run, first, _ours, read), partial(run, second, _official, read)
            ours, theirs = alternate(rounds, *sides)
            yield Figure(name, "ms", ours, theirs, "SDK", target)
        yield from _through_the_gateway(url, upstream, rounds, folder)
