"""Connections: their reuse, proxies, uploads, and a user's own transport."""

import asyncio
import email
import gc
import gzip
import io
import socket
import threading
import time
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import httpx
import httpx2
import pytest

import deltaic
from deltaic.plugin import FormFile, HttpRequest, StreamedBody, hookimpl
from tests.core.helpers import KEY, MODEL, answer, chunk, collect, endless, every_client, serving
from tests.core.sockets import STREAMED, at, five_calls, listening, read_request, relay, with_client
from tests.core.test_settings import certify
from tests.support import Canned, CannedServer


@every_client
def test_a_connection_is_reused(kind):
    def serve(sock, file):
        while read_request(file):
            sock.sendall(STREAMED)

    with listening(serve) as (port, connections):
        assert with_client(kind, at(port), five_calls) == ["Hello"] * 5
    assert len(connections) == 1


@every_client
def test_no_request_is_lost_to_a_server_that_closes_just_after_its_reply(kind, monkeypatch):
    monkeypatch.setattr("deltaic._transport.reuse._WATCH_SECONDS", 0.3)  # For a busy machine.

    def serve(sock, file):
        read_request(file)
        sock.sendall(STREAMED)
        time.sleep(0.01)

    with listening(serve) as (port, connections):
        assert with_client(kind, at(port), five_calls) == ["Hello"] * 5
    assert len(connections) == 5


@every_client
def test_a_connection_that_was_closed_while_the_loop_was_busy_is_not_used(kind):
    def serve(sock, file):
        while read_request(file):
            sock.sendall(STREAMED)

    async def work(client, call):
        await five_calls(client, call)
        connections[0].shutdown(socket.SHUT_RDWR)
        return await call()

    with listening(serve) as (port, connections):
        assert with_client(kind, at(port), work) == "Hello"


@every_client
@pytest.mark.parametrize(
    ("read_all", "outcome"), [(True, ("cut", "maybe")), (False, ("connection_failed", "no"))]
)
def test_a_lost_request_may_be_billed_only_if_all_of_it_was_sent(kind, read_all, outcome):
    with listening(lambda sock, file: read_request(file, body=read_all)) as (port, connections):
        ending = collect(kind, at(port), MODEL, "x" * 20_000_000)[-1]
    assert (ending.error.type, ending.response.run.attempts[0].billed) == outcome
    assert len(connections) == 1


@every_client
@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_connect_seconds_covers_a_proxy_that_says_nothing(kind, scheme, monkeypatch):
    with listening(lambda sock, file: file.read()) as (port, _):
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://127.0.0.1:{port}")
        settings = at(port, "https", limits={"connect_seconds": 0.1, "first_content_seconds": 20})
        assert collect(kind, settings, MODEL, "Hi")[-1].error.type == "connection_failed"


@every_client
def test_a_tunnel_outlives_connect_seconds(kind, monkeypatch, tmp_path):
    def tunnel(sock, file):
        port = int(read_request(file).split()[1].rpartition(b":")[2])
        sock.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        relay(sock, port)

    tls = certify(tmp_path / "cert.pem", "127.0.0.1")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
    slow = CannedServer(lambda seen: time.sleep(0.9) or answer(), tls=tls)
    with slow as server, listening(tunnel) as (port, tunnels):
        monkeypatch.setenv("HTTPS_PROXY", f"127.0.0.1:{port}")
        settings = at(httpx.URL(server.url).port, "https", limits={"connect_seconds": 0.8})
        assert collect(kind, settings, MODEL, "Hi")[-1].response.text == "Hello"
    assert len(tunnels) == 1


@every_client
def test_a_proxys_refusal_does_not_show_its_password(kind, monkeypatch):
    def refuse(sock, file):
        read_request(file)
        sock.sendall(b"HTTP/1.1 407 Who\r\ncontent-length: 0\r\n\r\n")

    with listening(refuse) as (port, _):
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:hunter2@127.0.0.1:{port}")
        error = collect(kind, at(port, "https"), MODEL, "Hi")[-1].error
    assert (error.type, "407" in error.detail) == ("connection_failed", True)
    assert "hunter2" not in repr(error)


@every_client
def test_a_socks_proxy_is_spoken_to_in_socks(kind, monkeypatch):
    def socks(sock, file):
        assert sock.recv(3) == b"\x05\x01\x00"
        sock.sendall(b"\x05\x00")
        port = int.from_bytes(sock.recv(10)[-2:])
        sock.sendall(b"\x05\x00\x00\x01" + bytes(6))
        relay(sock, port)

    with serving(answer()) as (_, settings), listening(socks) as (port, connections):
        monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{port}")
        assert collect(kind, settings, MODEL, "Hi")[-1].response.text == "Hello"
        monkeypatch.setenv("ALL_PROXY", f"socks4://me:hunter2@127.0.0.1:{port}")
        with pytest.raises(deltaic.SettingsError, match="ALL_PROXY must be") as raised:
            collect(kind, settings, MODEL, "Hi")
    assert (len(connections), "hunter2" in str(raised.value)) == (1, False)


@pytest.mark.parametrize(
    ("no_proxy", "url", "exempt"),
    [
        ("a.test, 10.0.0.0/8", "http://10.1.2.3:8000", True),
        ("10.0.0.0/8", "http://11.1.2.3", False),
        ("fd00::/8", "http://[fd00::1]:8000", True),
        ("::1", "http://[::1]:8000", True),
        ("*.Corp.test", "https://llm.corp.test", True),
        (".corp.test", "https://llm.corp.test", True),
        ("corp.test:443", "https://llm.corp.test", True),
        ("corp.test", "https://notcorp.test", False),
    ],
)
@pytest.mark.anyio
async def test_no_proxy_takes_ranges_and_domains(no_proxy, url, exempt, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "http://127.0.0.1:9")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert ((await deltaic.Client().io()).proxy_for(url) is None) == exempt


def test_a_sync_stream_can_be_cancelled_in_a_tls_handshake():
    def stall(sock, file):
        sock.recv(1)
        stream.cancel()
        file.read()

    with listening(stall) as (port, _):
        client = deltaic.Client(**at(port, "https", limits={"connect_seconds": 3600}))
        stream = client.stream(MODEL, "Hi")
        assert list(stream)[-1].finish_reason == "cancelled"


def test_closed_loops_leave_no_sockets_open():
    ended = threading.Semaphore(0)

    def serve(sock, file):
        while read_request(file):
            sock.sendall(STREAMED)
        ended.release()

    with listening(serve) as (port, _):
        client = deltaic.AsyncClient(**at(port))
        for _ in range(3):
            loop = asyncio.new_event_loop()
            loop.run_until_complete(client.complete(MODEL, "Hi"))
            loop.close()
        asyncio.run(client.aclose())
        assert all(ended.acquire(timeout=10) for _ in range(3))


def test_threads_with_loops_of_their_own_can_share_an_async_client():
    def call(_):
        return asyncio.run(client.complete(MODEL, "Hi")).text

    with serving(answer()) as (_, settings), ThreadPoolExecutor(4) as pool:
        client = deltaic.AsyncClient(**settings)
        assert set(pool.map(call, range(40))) == {"Hello"}


@pytest.mark.parametrize("size", [1, 7, 10_000])
def test_gzip_in_several_members_is_read_whole(size):
    pieces = [chunk(content="One"), b"", chunk(content=" two"), answer(" three")]
    body = b"".join(map(gzip.compress, pieces)) + bytes(3)
    reads = [body[start : start + size] for start in range(0, len(body), size)]
    with serving(Canned(reads, headers={"content-encoding": "gzip"})) as (_, settings):
        assert deltaic.Client(**settings).complete(MODEL, "Hi").text == "One two three"


@every_client
@pytest.mark.parametrize("library", [httpx, httpx2])
def test_a_users_transport_carries_the_request(kind, library):
    def handle(request):
        assert request.headers["authorization"] == f"Bearer {KEY}"
        if b"unreachable" in request.content:
            raise library.ConnectError("No route")
        return library.Response(200, content=answer())

    settings = at(9, transport=library.MockTransport(handle))
    assert collect(kind, settings, MODEL, "Hi")[-1].response.text == "Hello"
    assert collect(kind, settings, MODEL, "unreachable")[-1].error.type == "connection_failed"


def test_a_stream_on_a_users_transport_times_out():
    stall = endless(b":\n\n", first=chunk(content="Half"), pause=30)
    with serving(stall, limits={"idle_seconds": 0.05}) as (_, settings):
        settings["transport"] = httpx.HTTPTransport()
        assert collect("sync", settings, MODEL, "Hi")[-1].error.type == "timeout"


def test_a_transport_of_the_wrong_kind_is_named():
    with pytest.raises(deltaic.UsageError, match="handle_async_request"):
        deltaic.AsyncClient(transport=httpx.HTTPTransport())


def send(kind, settings, body):
    async def work(client, call):
        request = HttpRequest(url="/files", body=body)
        reply = await client.provider("openai").send(request, await client.io())
        await reply.aclose()
        return reply.status

    return with_client(kind, settings, work)


@every_client
def test_a_form_carries_text_and_files_and_can_be_sent_again(kind, tmp_path):
    (path := tmp_path / "a.wav").write_bytes(b"RIFF" * 100_000)
    (opened := io.BytesIO(b"skipped rest")).seek(8)
    hostile = FormFile(opened, 'b"\r\nX: y', "text/plain\r\nX: y")
    fields = [("note", "é"), ("empty", ""), ("file", FormFile(path, "a.wav")), ("file", hostile)]
    form = StreamedBody.form(fields)
    with serving({}) as (server, settings):
        assert [send(kind, settings, form) for _ in range(2)] == [200, 200]
    for seen in server.requests:
        head = f"content-type: {seen.headers['content-type']}\r\n\r\n".encode()
        parts = email.message_from_bytes(head + seen.body).get_payload()
        contents = [part.get_payload(decode=True) for part in parts]
        assert contents == ["é".encode(), b"", b"RIFF" * 100_000, b"rest"]
        assert "x" not in parts[-1]


@every_client
def test_a_file_is_sent_in_flat_memory_and_named_if_it_shrinks(kind, tmp_path):
    def serve(sock, file):
        read_request(file)
        sock.sendall(STREAMED)

    with (path := tmp_path / "large").open("wb") as file:
        file.truncate(40_000_000)
    with listening(serve) as (port, _):
        send(kind, at(port), b"The imports are not measured.")
        body = StreamedBody(path)
        tracemalloc.start()
        try:
            assert send(kind, at(port), body) == 200
            assert tracemalloc.get_traced_memory()[1] < 5_000_000
        finally:
            tracemalloc.stop()
        path.write_bytes(b"short")
        with pytest.raises(deltaic.UsageError, match="became shorter"):
            send(kind, at(port), body)


@every_client
def test_an_open_stream_does_not_keep_its_requests_body(kind):
    class Body(StreamedBody):
        pass

    class Swap:
        @hookimpl(wrapper=True)
        def deltaic_build_request(self):
            request = yield
            request.body = Body(request.content())
            bodies.append(weakref.ref(request.body))
            return request

    def each(stream, event):
        if isinstance(event, deltaic.ContentDelta):
            gc.collect()
            alive.append(bodies[0]() is not None)
            stream.cancel()

    bodies, alive = [], []
    stall = endless(b":\n\n", first=chunk(content="Half"), pause=0.01)
    with serving(stall, plugins=[Swap()]) as (_, settings):
        collect(kind, settings, MODEL, "Hi", each=each)
    assert alive == [False]
