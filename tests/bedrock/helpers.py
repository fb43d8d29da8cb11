import json
import struct
from zlib import crc32

import botocore.config
import botocore.session

import deltaic
from tests.support import Canned, CannedServer

EVENTS = "application/vnd.amazon.eventstream"
CLAUDE = "us.anthropic.claude-haiku-4-5-20251001-v1:0"
KEYS = {"access_key_id": "AKIADUMMY", "secret_access_key": "dummy/secret"}
WEATHER = deltaic.Tool(
    "weather",
    "Look up the weather.",
    {"type": "object", "properties": {"city": {"type": "string"}}},
)
SPEC = {"name": "weather", "description": WEATHER.description}
TOOLS = {"tools": [{"toolSpec": {**SPEC, "inputSchema": {"json": WEATHER.parameters}}}]}


def prelude(size, header_size):
    lengths = struct.pack(">II", size, header_size)
    return lengths + struct.pack(">I", crc32(lengths))


def frame(headers, payload=b"", extra=b""):
    block = extra + b"".join(
        struct.pack(f">B{len(k)}sBH{len(v)}s", len(k), k.encode(), 7, len(v), v.encode())
        for k, v in headers.items()
    )
    message = prelude(16 + len(block) + len(payload), len(block)) + block + payload
    return message + struct.pack(">I", crc32(message))


def event(name, extra=b"", **fields):
    headers = {":event-type": name, ":message-type": "event"}
    return frame(headers, json.dumps(fields).encode(), extra)


def block(index, *deltas, start=None):
    at = {"contentBlockIndex": index}
    opening = event("contentBlockStart", **at, start=start) if start else b""
    middle = b"".join(event("contentBlockDelta", **at, delta=each) for each in deltas)
    return opening + middle + event("contentBlockStop", **at)


def call(index, *fragments, **fields):
    start = {"toolUse": {"toolUseId": "use_1", "name": "weather"} | fields}
    return block(index, *({"toolUse": {"input": each}} for each in fragments), start=start)


def thought(index, *deltas):
    return block(index, *({"reasoningContent": each} for each in deltas))


def stream(*blocks, reason="end_turn"):
    usage = {"inputTokens": 3, "outputTokens": 2, "totalTokens": 5}
    ending = event("messageStop", stopReason=reason) + event("metadata", usage=usage)
    return event("messageStart", role="assistant") + b"".join(blocks) + ending


HELLO = Canned(stream(block(0, {"text": "Hello"})), content_type=EVENTS)


def ending(body, content_type=EVENTS, **options):
    events = deltaic.replay(body, protocol="bedrock-converse", content_type=content_type, **options)
    return list(events)[-1]


def client(server, kind=deltaic.Client, **table):
    table = table or {"api_key": "dummy-token"}
    return kind(providers={"bedrock": {"base_url": server.url, **table}}, retries=0)


_SESSION = botocore.session.Session()


def boto(server):
    return _SESSION.create_client(
        "bedrock-runtime",
        "us-east-1",
        endpoint_url=server.url,
        config=botocore.config.Config(retries={"total_max_attempts": 1}),
        **{f"aws_{name}": value for name, value in KEYS.items()},
    )


def sent(messages="Hi", model=CLAUDE, **options):
    """The body that goes out for a request."""
    with CannedServer(HELLO) as server, client(server) as ours:
        list(ours.stream(f"bedrock/{model}", messages, raise_on_error=False, **options))
    return server.requests[0].json
