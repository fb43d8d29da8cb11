import json
import logging
import sys
import threading
from http import HTTPStatus

import anyio
import pytest
from websockets import ConnectionClosed
from websockets.sync.server import serve

import deltaic
from deltaic.plugin import Block
from tests.openai.helpers import (
    CHAT,
    KEY,
    MODEL,
    PLAIN_ANSWERS,
    RESPONSES,
    encoder_for,
    parse,
    payloads,
    providers,
    sdk,
)
from tests.support import CannedServer
from tests.wire import written

HELLO = [Block(kind="text", text="Hello there")]
CALLING = [
    Block(kind="reasoning", text="Look it up.", token="c2lnbmVk"),
    Block(kind="call", id="call_1", name="weather", text='{"city":"Oslo"}'),
]


def events(blocks, reason="stop"):
    return payloads(written(encoder_for(RESPONSES), blocks, reason))


class SocketServer:
    """Answers each message with the next list of events. A function among them gets the socket."""

    def __init__(self, *answers, handshake=None):
        self.answers, self.handshakes, self.received = list(answers), [], []
        self.closed = threading.Semaphore(0)

        def on_request(socket, request):
            self.handshakes.append(request)
            return handshake and handshake(socket)

        self._server = serve(self._handle, "127.0.0.1", 0, process_request=on_request)
        self.url = f"http://127.0.0.1:{self._server.socket.getsockname()[1]}"

    def _handle(self, socket):
        try:
            for text in socket:
                self.received.append(json.loads(text))
                for step in self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]:
                    step(socket) if callable(step) else socket.send(json.dumps(step))
        except ConnectionClosed:
            pass
        self.closed.release()

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        self._server.shutdown()

    def client(self, kind=deltaic.Client, **settings):
        return kind(providers=providers(self.url, transport="websocket"), **settings)


@pytest.fixture(params=["sync", "asyncio"])
def talk(request):
    """Makes calls on one client, and gives the last event of each."""

    def talk(server, *, times=1, method="stream", between=lambda: None, limits=None, **options):
        options["raise_on_error"] = False
        endings = []

        async def in_loop():
            async with server.client(deltaic.AsyncClient, limits=limits) as client:
                for _ in range(times):
                    stream = getattr(client, method)(MODEL, "Hi", **options)
                    endings.append([each async for each in stream][-1])
                    await anyio.to_thread.run_sync(between)

        if request.param == "asyncio":
            anyio.run(in_loop)
            return endings
        with server.client(limits=limits) as client:
            for _ in range(times):
                endings.append(list(getattr(client, method)(MODEL, "Hi", **options))[-1])
                between()
        return endings

    return talk


def test_a_tool_loop_uses_one_connection_which_closes_with_the_client(talk):
    def weather(city: str):
        return f"Rain in {city}"

    with SocketServer(events(CALLING, "tool_calls"), events(HELLO)) as server:
        (last,) = talk(server, method="run", tools=[weather])
        assert server.closed.acquire(timeout=5)
    assert last.response.text == "Hello there"
    (handshake,) = server.handshakes
    assert (handshake.path, handshake.headers["authorization"]) == (
        "/v1/responses",
        f"Bearer {KEY}",
    )
    second = server.received[1]
    assert second["type"] == "response.create"
    assert "stream" not in second
    _, said, result = parse(RESPONSES, second).request.messages
    assert said.content[0].state.data == {"token": "c2lnbmVk"}
    assert result.content[0].text == "Rain in Oslo"


def test_the_official_sdk_reads_the_same_server():
    with SocketServer(events(HELLO)) as server, sdk(server.url).responses.connect() as socket:
        socket.response.create(model="m", input="Hi")
        last = next(each for each in socket if each.type == "response.completed")
    assert last.response.output_text == "Hello there"
    assert parse(RESPONSES, server.received[0]).request.messages[0].text == "Hi"


@pytest.mark.parametrize("sent", [0, 7])
def test_a_lost_connection_is_a_cut_and_the_request_is_not_sent_again(talk, sent):
    with SocketServer([*events(HELLO)[:sent], lambda socket: socket.close()]) as server:
        (last,) = talk(server)
    assert (last.error.origin, last.error.type) == ("transport", "cut")
    assert len(server.received) == 1


def test_a_connection_that_closed_between_turns_is_replaced(talk):
    with SocketServer([*events(HELLO), lambda socket: socket.close()]) as server:
        endings = talk(server, times=2, between=lambda: server.closed.acquire(timeout=5))
    assert [each.response.text for each in endings] == ["Hello there"] * 2
    assert len(server.handshakes) == 2


def test_a_stray_message_between_turns_is_not_taken_for_the_next_answer(talk):
    delivered = threading.Semaphore(0)
    stray = events([Block(kind="text", text="Stale")])[-1]
    first = [*events(HELLO), stray, lambda socket: delivered.release(socket.ping().wait(5))]
    second = [*events(HELLO), lambda socket: delivered.release()]
    with SocketServer(first, second) as server:
        endings = talk(server, times=2, between=lambda: delivered.acquire(timeout=5))
    assert [each.response.text for each in endings] == ["Hello there"] * 2


def test_a_refusal_by_error_event_is_retried_after_its_delay(talk):
    error = {"code": "rate_limit_exceeded", "message": "Slow", "headers": {"retry-after": "0"}}
    with SocketServer([{"type": "error", "status": 429, "error": error}], events(HELLO)) as server:
        (last,) = talk(server)
    failure = last.response.run.attempts[0].error
    assert (failure.type, failure.retry_after) == ("rate_limit", 0)
    assert last.response.text == "Hello there"


@pytest.mark.parametrize(
    ("limits", "kind"),
    [
        ({"frame_bytes": 500}, "limit_exceeded"),
        ({"response_bytes": 1500}, "limit_exceeded"),
        ({"json_depth": 1}, "limit_exceeded"),
        ({"idle_seconds": 0.05}, "timeout"),
    ],
)
def test_limits_hold(talk, limits, kind):
    with SocketServer(events([Block(kind="text", text="word " * 99)])[:-1]) as server:
        (last,) = talk(server, limits=limits)
        assert server.closed.acquire(timeout=5)
    assert last.error.type == kind
    assert f"limits.{next(iter(limits))}" in last.error.message


def test_a_rejected_handshake_is_the_providers_error(talk):
    body = json.dumps({"error": {"code": "insufficient_quota", "message": "Pay up."}})
    with SocketServer(handshake=lambda s: s.respond(HTTPStatus.TOO_MANY_REQUESTS, body)) as server:
        (last,) = talk(server)
    assert (last.error.type, last.error.status, last.error.message) == ("billing", 429, "Pay up.")


def test_a_redirect_is_not_followed(talk):
    def redirect(socket):
        reply = socket.respond(HTTPStatus.TEMPORARY_REDIRECT, "")
        reply.headers["Location"] = other.url.replace("http", "ws")
        return reply

    with SocketServer(events(HELLO)) as other, SocketServer(handshake=redirect) as server:
        (last,) = talk(server)
    assert last.error.status == 307
    assert not other.handshakes


def test_a_server_without_websockets_is_a_failed_connection(talk):
    with CannedServer({}) as plain, SocketServer() as server:
        server.url = plain.url
        (last,) = talk(server, retries=0)
    assert last.error.type == "connection_failed"


def test_the_key_is_not_logged(talk, caplog):
    caplog.set_level(logging.INFO, "websockets.server")
    caplog.set_level(logging.DEBUG)
    with SocketServer(events(HELLO)) as server:
        (last,) = talk(server)
    assert last.finish_reason == "stop"
    assert KEY not in caplog.text


@pytest.mark.parametrize("from_thread", [False, True])
def test_cancelling_closes_the_connection(from_thread):
    with SocketServer(events(HELLO)[:7]) as server, server.client() as client:
        stream = client.stream(MODEL, "Hi")
        for each in stream:
            if each.event_type == "content_delta":
                threading.Timer(0.02, stream.cancel).start() if from_thread else stream.cancel()
        assert server.closed.acquire(timeout=5)
    assert (stream.response.finish_reason, stream.response.text) == ("cancelled", "Hello")


@pytest.mark.anyio
async def test_cancelling_the_task_closes_the_connection():
    with SocketServer(events(HELLO)[:7]) as server:
        async with server.client(deltaic.AsyncClient) as client:
            with anyio.CancelScope() as scope:
                async with client.stream(MODEL, "Hi") as stream:
                    async for each in stream:
                        if each.event_type == "content_delta":
                            scope.cancel()
            assert await anyio.to_thread.run_sync(lambda: server.closed.acquire(timeout=5))
    assert stream.response.finish_reason == "cancelled"


@pytest.mark.anyio
async def test_streams_at_the_same_time_each_get_a_connection():
    together = threading.Barrier(3)
    texts = []

    async def ask():
        texts.append((await client.complete(MODEL, "Hi")).text)

    with SocketServer([lambda socket: together.wait(5), *events(HELLO)]) as server:
        async with server.client(deltaic.AsyncClient) as client, anyio.create_task_group() as tasks:
            for _ in range(3):
                tasks.start_soon(ask)
    assert texts == ["Hello there"] * 3


def test_chat_completions_still_uses_http():
    with CannedServer(PLAIN_ANSWERS[CHAT]) as server:
        client = deltaic.Client(providers=providers(server.url, transport="websocket"))
        client.complete(MODEL, "Hi", protocol=CHAT)
    assert server.requests[0].method == "POST"


def test_trio_is_refused_by_name():
    async def ask():
        async with server.client(deltaic.AsyncClient) as client:
            await client.complete(MODEL, "Hi")

    with SocketServer() as server, pytest.raises(deltaic.SettingsError, match="trio"):
        anyio.run(ask, backend="trio")


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "websockets", None)
    client = deltaic.Client(providers=providers("http://127.0.0.1:1", transport="websocket"))
    with pytest.raises(deltaic.SettingsError, match="pip install websockets"):
        client.stream(MODEL, "Hi")
