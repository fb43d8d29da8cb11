"""A provider that costs as little as it can: each answer is encoded once, then only written.

Its addresses are http://127.0.0.1:PORT/SCENARIO/PROTOCOL/...
"""

import asyncio
import json
import re
import socket
import ssl
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import trustme
import uvloop
from websockets.frames import Frame, Opcode
from websockets.server import ServerProtocol

from deltaic import Message, Usage
from deltaic.plugin import Block, Inbound, Request, Server, load_protocol

from .scenarios import Scenario, scenario

_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
_REPLY_ID = "0123456789abcdef01234567"
_USAGE = Usage(input_tokens=20, output_tokens=100)


def server_of(protocol: str) -> Server:
    server = load_protocol(protocol).server()
    assert server
    return server


def frames(answer: Scenario, server: Server, inbound: Inbound | None = None) -> list[bytes]:
    """The body in writes: one for each delta, with whatever comes before or after it."""
    inbound = inbound or Inbound(model="model", request=Request(messages=(Message.user("Hi"),)))
    encoder = server.encoder(inbound, _REPLY_ID, inbound.model)
    blocks = [(Block(kind="reasoning"), answer.reasoning), (Block(kind="text"), answer.text)]
    for number, text in enumerate(answer.calls):
        fragments = tuple(text[at : at + 20] for at in range(0, len(text), 20))
        blocks.append((Block(kind="call", id=f"call_{number}", name="tool_0"), fragments))
    blocks = [(block, deltas) for block, deltas in blocks if deltas]
    writes, waiting = [], encoder.begin(_USAGE)
    for block, deltas in blocks:
        waiting += encoder.open(block)
        for delta in deltas:
            writes.append(waiting + encoder.delta(block, delta))
            waiting = b""
        block.text = "".join(deltas)
        waiting += encoder.close(block)
    reason = "tool_calls" if answer.calls else "stop"
    writes[-1] += waiting + encoder.finish([block for block, _ in blocks], reason, _USAGE)
    return writes


def as_openai_writes(write: bytes) -> bytes:
    """Give Chat chunks the id, fingerprint and padding that real ones have: 350 bytes in all."""

    def padded(found: re.Match[bytes]) -> bytes:
        chunk = json.loads(found[1])
        chunk |= {"id": "chatcmpl-" + "A" * 29, "model": "gpt-4.1-2025-04-14"}
        chunk |= {"service_tier": "default", "system_fingerprint": "fp_0123456789"}
        chunk |= {"usage": chunk.get("usage"), "obfuscation": "uT8Mq3Zx"[: len(found[1]) % 8 + 1]}
        for choice in chunk["choices"]:
            choice |= {"logprobs": None, "finish_reason": choice.get("finish_reason")}
        return b"data: " + json.dumps(chunk, separators=(",", ":"), ensure_ascii=False).encode()

    return re.sub(rb"^data: (\{.*)", padded, write, flags=re.M)


def plain_reply(answer: Scenario, server: Server, inbound: Inbound) -> bytes:
    encoder = server.encoder(inbound, _REPLY_ID, inbound.model)
    body = encoder.whole([Block(kind="text", text="".join(answer.text))], "stop", _USAGE)
    head = f"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {len(body)}"
    return head.encode() + b"\r\n\r\n" + body


def render(path: str, body: bytes) -> tuple[list[bytes], Scenario]:
    _, name, protocol, _ = path.split("/", 3)
    answer, server = scenario(name), server_of(protocol)
    inbound = server.parse(path, body)
    if not inbound.request.stream:
        return [plain_reply(answer, server, inbound)], answer
    writes = frames(answer, server, inbound)[: -1 if answer.cut else None]
    if protocol == "openai-chat":
        writes = list(map(as_openai_writes, writes))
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


async def serve(listener: socket.socket, tls: ssl.SSLContext | None) -> None:
    rendered: dict[tuple[str, int, bool], tuple[list[bytes], Scenario]] = {}

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError, RuntimeError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                if head.startswith(b"GET"):
                    await converse(head, reader, writer)
                    break
                length = _LENGTH.search(head)
                body = await reader.readexactly(int(length[1]) if length else 0)
                path = head.split(maxsplit=2)[1].decode()
                # A Responses reply repeats the request's tools, so each size has its own reply.
                kind = path, len(body), b'"stream":true' in body or b'"stream": true' in body
                if kind not in rendered:
                    rendered[kind] = render(path, body)
                (first, *rest), played = rendered[kind]
                writer.write(first)
                for chunk in rest:
                    await asyncio.sleep(played.gap)
                    writer.write(chunk)
                if played.cut:
                    break
        writer.close()

    await (await asyncio.start_server(answer, sock=listener, ssl=tls, backlog=8192)).serve_forever()


@contextmanager
def running(tls_in: Path | None = None) -> Iterator[str]:
    """Run the mock in its own process, and give its address.

    With `tls_in` it speaks TLS, and leaves the certificate to trust in that folder, as ca.pem.
    """
    with socket.create_server(("127.0.0.1", 0), backlog=8192) as listener:
        command = [sys.executable, "-m", __name__, str(listener.fileno()), str(tls_in or "")]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as process:
            try:
                yield f"http{'s' * bool(tls_in)}://127.0.0.1:{listener.getsockname()[1]}"
            finally:
                process.kill()


def base_url(mock: str, name: str, protocol: str) -> str:
    return f"{mock}/{name}/{protocol}{server_of(protocol).base_path}"


def certified(folder: Path) -> ssl.SSLContext:
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").configure_cert(context)
    return context


if __name__ == "__main__":
    tls = certified(Path(sys.argv[2])) if sys.argv[2] else None
    uvloop.run(serve(socket.socket(fileno=int(sys.argv[1])), tls))
