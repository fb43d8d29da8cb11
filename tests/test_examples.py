"""The example programs, run whole against the simulator."""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.request

import pytest

from deltaic.plugin import provider_failure
from deltaic.testing import Reply, ScriptedCall, Simulator
from tests.support import ROOT

CLAUDE = "anthropic/claude-sonnet-5-6"


def launch(simulator, name, *arguments):
    variables = {
        "ANTHROPIC_BASE_URL": simulator.base_url("anthropic-messages"),
        "OPENAI_BASE_URL": simulator.base_url("openai-chat"),
        "ANTHROPIC_API_KEY": "dummy",
        "OPENAI_API_KEY": "dummy",
    }
    command = [sys.executable, ROOT / "examples" / name, *arguments]
    return {"args": command, "env": os.environ | variables, "text": True}


def run(simulator, name, *arguments, **options):
    return subprocess.run(**launch(simulator, name, *arguments), capture_output=True, **options)


def results(simulator):
    messages = simulator.requests[-1].request.messages
    return [part for each in messages for part in each.content if part.kind == "call_result"]


@pytest.mark.parametrize(("answer", "content"), [("y", "new"), ("n", "old")])
def test_the_coding_agent_writes_only_what_is_approved(tmp_path, answer, content):
    (tmp_path / "a.txt").write_text("old")
    reads = [ScriptedCall("read_file", {"path": path}) for path in ("a.txt", "../outside")]
    write = ScriptedCall("write_file", {"path": "a.txt", "content": "new"})
    with Simulator(Reply(calls=reads), Reply(calls=[write]), "All done.") as simulator:
        done = run(simulator, "coding_agent.py", CLAUDE, "Go", input=answer, cwd=tmp_path)
    assert done.stdout.endswith("All done.\n[stop]\n"), done.stderr
    assert (tmp_path / "a.txt").read_text() == content
    assert [each.is_error for each in results(simulator)] == [False, True, answer == "n"]


def test_extraction_falls_back_and_never_prints_half_an_invoice():
    invoice = {"seller": "Acme", "lines": [{"item": "Anvil", "cents": 995}]}
    denied = Reply(error=provider_failure("No such key", status=401))
    cut = Reply(json.dumps(invoice)[:30], finish="length")
    with Simulator(denied, json.dumps(invoice), cut) as simulator:
        good = run(simulator, "extraction.py", "openai/gpt-6.2-sol", CLAUDE, input="An anvil")
        bad = run(simulator, "extraction.py", CLAUDE, input="An anvil")
    assert (json.loads(good.stdout), good.stderr) == (
        invoice,
        "anthropic, by the native strategy\n",
    )
    assert (bad.returncode, bad.stdout) == (1, "")


def test_the_mcp_agent_calls_a_real_server(tmp_path):
    (tmp_path / "server.py").write_text(
        "from mcp.server import MCPServer\n"
        "server = MCPServer('sums')\n"
        "@server.tool()\n"
        "def divide(a: int, b: int) -> int:\n"
        "    return a // b\n"
        "server.run()\n"
    )
    calls = [ScriptedCall("divide", {"a": 84, "b": b}) for b in (2, 0)]
    with Simulator(Reply(calls=calls), "It is 42.") as simulator:
        done = run(simulator, "mcp_agent.py", CLAUDE, "Go", sys.executable, tmp_path / "server.py")
    assert done.stdout == "It is 42.\n", done.stderr
    good, bad = results(simulator)
    assert (good.text, good.is_error, bad.is_error) == ("42", False, True)


def test_the_web_chat_forwards_events_and_takes_back_its_own_messages():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def ask(messages):
        body, headers = json.dumps(messages).encode(), {"content-type": "application/json"}
        request = urllib.request.Request(f"http://127.0.0.1:{port}/chat", body, headers)
        with urllib.request.urlopen(request) as reply:
            return json.loads(reply.read().rsplit(b"\ndata: ", 1)[1])

    with (
        Simulator(Reply("Hello there.", reasoning="Hm", signature="s"), "Again.") as simulator,
        subprocess.Popen(**launch(simulator, "web_chat.py", CLAUDE, str(port))) as server,
    ):
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.05)
            question = {"role": "user", "content": "Hi"}
            first = ask([question])["response"]
            second = ask([question, first["message"], question])["response"]
        finally:
            server.terminate()
    assert (first["text"], second["text"]) == ("Hello there.", "Again.")
    assert simulator.requests[1].request.messages[1].text == "Hello there."
