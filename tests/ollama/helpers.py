import json

import ollama

import deltaic
from tests.support import Canned

DECK = {"type": "object", "properties": {"deck": {"type": "string"}}, "required": ["deck"]}
DRAW = deltaic.Tool("draw", "Draw a card.", DECK)
SDK_DRAW = {
    "type": "function",
    "function": {"name": "draw", "description": DRAW.description, "parameters": DECK},
}
PNG = b"\x89PNG\r\n\x1a\n"


def client_of(server):
    return deltaic.Client(providers={"ollama": {"base_url": server.url}}, retries=0)


def sdk_of(server):
    return ollama.Client(server.url)


def line(**message):
    return {"model": "m", "message": {"role": "assistant", **message}, "done": False}


def done(reason="stop", **fields):
    return line() | {"done": True, "done_reason": reason, **fields}


def ndjson(*lines):
    body = "".join(f"{json.dumps(each)}\n" for each in lines).encode()
    return Canned(body, content_type="application/x-ndjson")
