"""examples/stream.mjs, run by Node."""

import os
import shutil
import subprocess
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from deltaic.testing import Reply
from tests.gateway.helpers import OWNER, body_for
from tests.support import ROOT


def example(url, key=OWNER):
    if not (node := shutil.which("node")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("node is not on PATH")
    return subprocess.run(
        [node, ROOT / "examples/stream.mjs", "claude/m", "Hi", url],
        env=os.environ | {"DELTAIC_GATEWAY_KEY": key},
        capture_output=True,
        encoding="utf-8",
    )


def test_it_prints_an_answer_without_its_control_characters(gateway, upstream):
    upstream.play("Grüß\ndich \x1b[2J🌍")
    done = example(gateway.url)
    assert (done.returncode, done.stdout) == (0, "Grüß\ndich \ufffd[2J🌍\n[stop]\n")


def test_it_fails_on_an_error_event_and_on_a_status(gateway, upstream):
    upstream.play(Reply("Half an", finish=None))
    cut, refused = example(gateway.url), example(gateway.url, "wrong")
    assert (cut.returncode, cut.stdout) == (1, "Half an")
    assert (refused.returncode, "Status 401" in refused.stderr) == (1, True)


def test_it_fails_on_a_stream_that_a_proxy_closed_cleanly_before_its_ending(gateway):
    whole = gateway.post("native", body_for("native")).content

    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(whole[: whole.index(b"event: finish")])

    with HTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        Thread(target=proxy.handle_request, daemon=True).start()
        done = example(f"http://127.0.0.1:{proxy.server_port}")
    assert (done.returncode, done.stdout) == (1, "Hello there.")
    assert "no ending" in done.stderr
