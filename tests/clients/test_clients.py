"""Real clients, through `deltaic serve`, against a simulated upstream of another protocol."""

import base64
import os
import socket
from pathlib import Path

import pytest

from deltaic import Call, CallResult
from deltaic.testing import Reply, Simulator
from tests.clients.helpers import CLIENTS, NOTE, Seat, ai_sdk
from tests.clients.settings import write_settings
from tests.gateway.helpers import in_process

pytestmark = pytest.mark.real

UPSTREAMS = {
    "anthropic-messages": "claude-sonnet-5-6",
    "openai-responses": "gpt-6.2-sol",
    "gemini": "gemini-3-flash-preview",
}
ROUTES = ("smart", "gpt-5.5", "gpt-6.2-sol")
SIGNATURE = "signed upstream on turn one"
LAST_WORDS = "The note is in place."


@pytest.fixture(scope="session")
def installed():
    folder = os.environ.get("REAL_CLIENTS")
    if not folder or [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.fail("Run these with `tox -e clients`, which leaves them no network but loopback.")
    return Path(folder)


@pytest.fixture
def converse(installed, tmp_path):
    """Runs a client against a script. Gives its status, its output and the upstream's requests."""

    def converse(client, protocol, script):
        def answer(request):
            return script(request) if request.tools else "A title"  # opencode asks for one.

        routes = dict.fromkeys(ROUTES, f"{protocol}/{UPSTREAMS[protocol]}")
        with (
            Simulator(answer) as upstream,
            in_process(write_settings(tmp_path, upstream, routes)) as gateway,
        ):
            seat = Seat(installed, tmp_path / "home", tmp_path / "folder", f"{gateway.url}/v1")
            seat.home.mkdir()
            seat.folder.mkdir()
            status, output = client.run(seat)
        assert {each.protocol for each in upstream.requests} == {protocol}, output
        return status, output, [each for each in upstream.requests if each.request.tools]

    return converse


def others(client):
    return [protocol for protocol in UPSTREAMS if protocol != client.protocol]


def parts_of(request, kind):
    return [part for each in request.messages for part in each.content if isinstance(part, kind)]


@pytest.mark.parametrize(
    ("client", "protocol"),
    [pytest.param(c, p, id=f"{c.name}-to-{p}") for c in CLIENTS for p in others(c)],
)
def test_a_client_finishes_a_tool_loop_and_signed_reasoning_comes_back(
    converse, tmp_path, client, protocol
):
    def script(request):
        if parts_of(request, CallResult):
            return LAST_WORDS
        return Reply("I will write it.", [client.call], "It needs a tool.", SIGNATURE)

    status, output, turns = converse(client, protocol, script)
    assert (status, len(turns)) == (0, 2), output
    assert LAST_WORDS in output
    [call], [result] = parts_of(turns[1].request, Call), parts_of(turns[1].request, CallResult)
    assert (call.name, call.arguments) == (client.call.name, client.call.arguments)
    assert result.call_id == call.id
    note = tmp_path / "folder/note.txt"
    assert note.exists(), result.text
    assert note.read_text().strip() == NOTE
    assert base64.b64encode(SIGNATURE.encode()) in turns[1].body


@pytest.mark.parametrize("client", CLIENTS, ids=lambda client: client.name)
def test_a_broken_stream_is_an_error_and_runs_no_tool(converse, tmp_path, client):
    whole_call_and_no_ending = Reply("I will write it.", [client.call], finish=None)
    status, output, turns = converse(client, others(client)[0], lambda _: whole_call_and_no_ending)
    assert status != 0, output
    assert "ended before the provider said" in output
    assert not (tmp_path / "folder/note.txt").exists()
    assert len(turns) <= 2  # Codex is allowed one retry.


def test_the_ai_sdk_is_told_which_setting_its_second_turn_needs(converse):
    client = ai_sdk("responses", "openai-responses", "store")
    status, output, turns = converse(client, "gemini", lambda _: Reply("I will.", [client.call]))
    assert (status, len(turns)) == (1, 1)
    assert "providerOptions.openai.store=false" in output
