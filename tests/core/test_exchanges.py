"""Unusual HTTP exchanges, which every kind of client must take alike."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import deltaic
from deltaic.plugin import HttpRequest, StreamedBody
from tests.core.helpers import MODEL, chunk, collect, every_client
from tests.core.sockets import HEAD, STREAMED, at, listening, read_request, with_client
from tests.support import CannedServer

HALF = HEAD + b"%x\r\n%b\r\n" % (len(chunk(content="Half")), chunk(content="Half"))


def replying(reply):
    def serve(sock, file):
        read_request(file)
        sock.sendall(reply)

    return listening(serve)


def stalling(hung_up):
    def serve(sock, file):
        read_request(file)
        sock.sendall(HALF)
        file.read()
        hung_up.set()

    return listening(serve)


def download(kind, port, url="/file", **fields):
    async def work(client, call):
        request = HttpRequest(url=url, **fields)
        reply = await client.provider("openai").send(request, await client.io())
        try:
            return await reply.read_all(1000)
        finally:
            await reply.aclose()

    return with_client(kind, at(port), work)


@every_client
def test_interim_replies_are_passed_over(kind):
    interim = b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nlink: </a>\r\n\r\n"
    with replying(interim + STREAMED) as (port, _):
        assert collect(kind, at(port), MODEL, "Hi")[-1].response.text == "Hello"


@every_client
@pytest.mark.parametrize(
    "rest",
    [
        b"content-length: 10\r\n\r\nhalf",
        b"transfer-encoding: chunked\r\n\r\n4\r\nhalf\r\n",
        b"transfer-encoding: chunked\r\n\r\na\r\nhalf",
    ],
)
def test_a_body_that_ends_early_is_cut(kind, rest):
    with (
        replying(b"HTTP/1.1 200 OK\r\n" + rest) as (port, _),
        pytest.raises(deltaic.StreamError) as raised,
    ):
        download(kind, port, method="GET")
    assert raised.value.error.type == "cut"


@every_client
@pytest.mark.parametrize("body", [b"", StreamedBody(), StreamedBody(b"")])
def test_a_request_may_be_empty_and_a_reply_may_end_with_its_connection(kind, body):
    with replying(b"HTTP/1.0 200 OK\r\n\r\nwhole") as (port, _):
        assert download(kind, port, body=body) == b"whole"


@every_client
def test_a_get_has_no_body(kind):
    with CannedServer(b"whole") as server:
        assert download(kind, int(server.url.rpartition(":")[2]), method="GET") == b"whole"
    assert not {"content-length", "transfer-encoding"} & set(server.requests[0].headers)


@every_client
@pytest.mark.parametrize("value", ["a\r\nx-other: b", "a\r\n b", "a\n\tb"])
def test_a_header_with_a_line_break_is_not_sent(kind, value):
    lines = []
    with (
        listening(lambda sock, file: lines.extend(file)) as (port, _),
        pytest.raises(deltaic.StreamError),
    ):
        download(kind, port, headers={"x-note": value})
    assert not lines


@every_client
def test_an_address_of_another_scheme_is_refused(kind):
    with replying(STREAMED) as (port, connections), pytest.raises(deltaic.StreamError) as raised:
        download(kind, port, f"ftp://127.0.0.1:{port}/file")
    assert ("http://" in raised.value.error.detail, connections) == (True, [])


def test_the_sync_client_reads_a_refusal_that_comes_before_the_request_is_all_sent():
    def refuse(sock, file):
        read_request(file, body=False)
        sock.sendall(b"HTTP/1.1 413 Too Large\r\ncontent-length: 0\r\n\r\n")

    with listening(refuse) as (port, _):
        assert collect("sync", at(port), MODEL, "x" * 20_000_000)[-1].error.status == 413


def test_threads_take_turns_with_a_limited_number_of_connections():
    def serve(sock, file):
        while read_request(file):
            time.sleep(0.002)
            sock.sendall(STREAMED)

    with (
        listening(serve) as (port, connections),
        ThreadPoolExecutor(8) as threads,
        deltaic.Client(**at(port, limits={"connections": 3})) as client,
    ):
        texts = list(threads.map(lambda _: client.complete(MODEL, "Hi").text, range(80)))
    assert (texts, len(connections) <= 3) == (["Hello"] * 80, True)


def test_the_wait_for_a_free_connection_is_bounded():
    with stalling(threading.Event()) as (port, connections):
        limits = {"connections": 1, "connect_seconds": 0.5}
        with deltaic.Client(**at(port, limits=limits)) as client:
            next(held := client.stream(MODEL, "Hi"))
            with pytest.raises(deltaic.StreamError) as raised:
                client.complete(MODEL, "Hi")
            held.close()
    assert (raised.value.error.type, len(connections)) == ("connection_failed", 1)


def test_closing_the_sync_client_hangs_up_a_stream_that_nobody_is_reading():
    hung_up = threading.Event()
    with stalling(hung_up) as (port, _):
        with deltaic.Client(**at(port)) as client:
            next(stream := client.stream(MODEL, "Hi", raise_on_error=False))
        assert hung_up.wait(10)
        assert list(stream)[-1].error.type == "cut"
