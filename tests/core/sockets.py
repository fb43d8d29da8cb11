"""Servers that are written on bare sockets, for what an HTTP server would never do."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

import anyio

import deltaic
from tests.core.helpers import KEY, MODEL, answer

HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
STREAMED = HEAD + b"%x\r\n%b\r\n0\r\n\r\n" % (len(answer()), answer())


@contextmanager
def listening(serve):
    """Give each connection's socket and file to `serve`. Yields the port and the connections."""
    connections = []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            connections.append(self.connection)
            with suppress(OSError):
                serve(self.connection, self.rfile)

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads, block_on_close = True, False

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.server_address[1], connections
        finally:
            server.shutdown()


def read_request(file, *, body=True):
    line, length = file.readline(), 0
    while header := file.readline().strip():
        if header.lower().startswith(b"content-length"):
            length = int(header.split(b":")[1])
    while body and length and (read := len(file.read(min(length, 65_536)))):
        length -= read
    return line


def relay(near, port):
    def pump(source, sink):
        with suppress(OSError):
            while data := source.recv(65_536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    with socket.create_connection(("127.0.0.1", port)) as far:
        threading.Thread(target=pump, args=(far, near), daemon=True).start()
        pump(near, far)


def at(port, scheme="http", **more):
    table = {"base_url": f"{scheme}://127.0.0.1:{port}", "api_key": KEY, "protocol": "openai-chat"}
    return {"providers": {"openai": table}, "retries": 0, **more}


def with_client(kind, settings, work):
    """Run `await work(client, call)`, where `await call(...)` gives the text of an answer."""

    async def main():
        async def call():
            response = client.complete(MODEL, "Hi")
            return (response if kind == "sync" else await response).text

        if kind == "sync":
            with deltaic.Client(**settings) as client:
                return await work(client, call)
        async with deltaic.AsyncClient(**settings) as client:
            return await work(client, call)

    return anyio.run(main, backend="trio" if kind == "trio" else "asyncio")


async def five_calls(client, call):
    return [await call() for _ in range(5)]
