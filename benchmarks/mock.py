"""A provider that costs as little as it can: each answer is encoded once, then only written.

Its addresses are http://127.0.0.1:PORT/SCENARIO/PROTOCOL/...
"""

import asyncio
import re
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import uvloop
from websockets.frames import Frame, Opcode
from websockets.server import ServerProtocol

from deltaic import Message, Usage
from deltaic.plugin import Block, Inbound, Request, Server, load_protocol

from .scenarios import Scenario, scenario

_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


def server_of(protocol: str) -> Server:
    server = load_protocol(protocol).server()
    assert server
    return server


def frames(answer: Scenario, server: Server, inbound: Inbound | None = None) -> list[bytes]:
    """The body in writes: one for each delta, with whatever comes before or after it."""
    inbound = inbound or Inbound(model="model", request=Request(messages=(Message.user("Hi"),)))
    encoder = server.encoder(inbound, "0123456789abcdef01234567", inbound.model)
    blocks = [(Block(kind="reasoning"), answer.reasoning), (Block(kind="text"), answer.text)]
    for number, text in enumerate(answer.calls):
        fragments = tuple(text[at : at + 20] for at in range(0, len(text), 20))
        blocks.append((Block(kind="call", id=f"call_{number}", name="tool_0"), fragments))
    blocks = [(block, deltas) for block, deltas in blocks if deltas]
    usage = Usage(input_tokens=20, output_tokens=100)
    writes, waiting = [], encoder.begin(usage)
    for block, deltas in blocks:
        waiting += encoder.open(block)
        for delta in deltas:
            writes.append(waiting + encoder.delta(block, delta))
            waiting = b""
        block.text = "".join(deltas)
        waiting += encoder.close(block)
    reason = "tool_calls" if answer.calls else "stop"
    writes[-1] += waiting + encoder.finish([block for block, _ in blocks], reason, usage)
    return writes


def render(path: str, body: bytes) -> tuple[list[bytes], Scenario]:
    _, name, protocol, _ = path.split("/", 3)
    answer, server = scenario(name), server_of(protocol)
    writes = frames(answer, server, server.parse(path, body))[: -1 if answer.cut else None]
    chunks = [b"%x\r\n%b\r\n" % (len(w), w) for w in (writes if answer.gap else [b"".join(writes)])]
    head = f"HTTP/1.1 200 OK\r\ncontent-type: {server.content_type}\r\ntransfer-encoding: chunked"
    chunks[0] = head.encode() + b"\r\n\r\n" + chunks[0]
    chunks[-1] += b"" if answer.cut else b"0\r\n\r\n"
    return chunks, answer


async def converse(head: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Answer each WebSocket message with the same events, one to a message."""
    _, name, protocol, _ = head.split()[1].decode().split("/", 3)
    events = re.findall(
        rb"^data: (.*)", b"".join(frames(scenario(name), server_of(protocol))), re.M
    )
    answer = b"".join(Frame(Opcode.TEXT, event).serialize(mask=False) for event in events)
    connection = ServerProtocol()
    data = head
    while data:
        connection.receive_data(data)
        for message in connection.events_received():
            if not isinstance(message, Frame):
                connection.send_response(connection.accept(message))
            elif message.opcode is Opcode.TEXT:
                writer.write(answer)
        writer.writelines(connection.data_to_send())
        data = await reader.read(65_536)


async def serve(listener: socket.socket) -> None:
    rendered: dict[str, tuple[list[bytes], Scenario]] = {}

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError, RuntimeError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                if head.startswith(b"GET"):
                    await converse(head, reader, writer)
                    break
                length = _LENGTH.search(head)
                body = await reader.readexactly(int(length[1]) if length else 0)
                path = head.split(maxsplit=2)[1].decode()
                if path not in rendered:
                    rendered[path] = render(path, body)
                (first, *rest), played = rendered[path]
                writer.write(first)
                for chunk in rest:
                    await asyncio.sleep(played.gap)
                    writer.write(chunk)
                if played.cut:
                    break
        writer.close()

    await (await asyncio.start_server(answer, sock=listener, backlog=8192)).serve_forever()


@contextmanager
def running() -> Iterator[str]:
    """Run the mock in its own process, and give its address."""
    with socket.create_server(("127.0.0.1", 0), backlog=8192) as listener:
        command = [sys.executable, "-m", __name__, str(listener.fileno())]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as process:
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            finally:
                process.kill()


def base_url(mock: str, name: str, protocol: str) -> str:
    return f"{mock}/{name}/{protocol}{server_of(protocol).base_path}"


if __name__ == "__main__":
    uvloop.run(serve(socket.socket(fileno=int(sys.argv[1]))))
