import cohere

import deltaic
from tests.wire import CITY, WEATHER

MODEL = "command-a-03-2025"
SDK_WEATHER = {
    "type": "function",
    "function": {"name": "weather", "description": WEATHER.description, "parameters": CITY},
}
ANSWER = {
    "id": "r1",
    "finish_reason": "COMPLETE",
    "message": {"role": "assistant", "content": [{"type": "text", "text": "Mild."}]},
}


def client_of(server):
    table = {"base_url": server.url, "api_key": "dummy-key"}
    return deltaic.Client(providers={"cohere": table}, retries=0)


def sdk_of(server):
    return cohere.ClientV2(api_key="dummy-key", base_url=server.url, max_retries=0)


def piece(kind, index=0, **message):
    return {"type": kind, "index": index, "delta": {"message": message}}


def end(reason, **fields):
    return {"type": "message-end", "delta": {"finish_reason": reason, **fields}}
