"""What many tests share."""

import json
import os
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"

needs_corpus = pytest.mark.skipif(
    not (SHARED / "corpus").is_dir() and not os.environ.get("CI"),
    reason="the recordings in ../shared/corpus are absent",
)


@dataclass
class Seen:
    method: str
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Canned:
    """A reply. `body` is bytes, JSON, or an iterable of chunks to write one by one."""

    body: object = b""
    status: int = 200
    content_type: str | None = None
    headers: dict | None = None


class CannedServer:
    """A loopback server that keeps each request and gives replies in order. The last repeats.

    A reply is a `Canned`, its body, or a function from the `Seen` request to either.
    """

    def __init__(self, *replies, tls=None):
        self.replies, self.requests = list(replies), []
        self.hung_up = threading.Event()
        owner = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def answer(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                headers = {name.lower(): value for name, value in self.headers.items()}
                try:
                    owner._write(self, owner._reply(Seen(self.command, self.path, headers, body)))
                except OSError:
                    owner.hung_up.set()
                    self.close_connection = True

            do_GET = do_POST = do_PUT = do_DELETE = answer

            def log_message(self, *args):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *args: None
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    def _reply(self, seen):
        self.requests.append(seen)
        reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        reply = reply(seen) if callable(reply) else reply
        return reply if isinstance(reply, Canned) else Canned(reply)

    def _write(self, handler, reply):
        body, content_type = reply.body, "text/event-stream"
        if isinstance(body, dict):
            body, content_type = json.dumps(body).encode(), "application/json"
        handler.send_response(reply.status)
        handler.send_header("content-type", reply.content_type or content_type)
        handler.send_header("transfer-encoding", "chunked")
        for name, value in (reply.headers or {}).items():
            handler.send_header(name, value)
        handler.end_headers()
        for chunk in filter(None, [body] if isinstance(body, bytes) else body):
            handler.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        handler.wfile.write(b"0\r\n\r\n")

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        self._server.shutdown()
        self._server.server_close()
