import json

import anthropic

import deltaic
from tests.support import CannedServer

MODEL = "claude-sonnet-5-6"
KEY = "sk-ant-dummy-key"


def sse(*events):
    frames = (f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events)
    return "".join(frames).encode(errors="replace")


def begin(**fields):
    usage = {"input_tokens": 10, "output_tokens": 1}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": MODEL}
    return {"type": "message_start", "message": {**message, "content": [], "usage": usage} | fields}


def start(index, kind, **fields):
    return {"type": "content_block_start", "index": index, "content_block": {"type": kind} | fields}


def delta(index, kind, **fields):
    return {"type": "content_block_delta", "index": index, "delta": {"type": kind} | fields}


def stop(index, **fields):
    return {"type": "content_block_stop", "index": index} | fields


def end(reason="end_turn", usage=None, **fields):
    news = {"delta": {"stop_reason": reason} | fields, "usage": usage or {"output_tokens": 5}}
    return {"type": "message_delta"} | news, {"type": "message_stop"}


def text(index, words):
    return start(index, "text", text=""), delta(index, "text_delta", text=words), stop(index)


def call(index, *fragments, kind="tool_use", name="weather", id="toolu_1"):
    pieces = (delta(index, "input_json_delta", partial_json=each) for each in fragments)
    return start(index, kind, id=id, name=name, input={}), *pieces, stop(index)


def thinking(index, words, signature):
    return (
        start(index, "thinking", thinking="", signature=""),
        delta(index, "thinking_delta", thinking=words),
        delta(index, "signature_delta", signature=signature),
        stop(index),
    )


HELLO = sse(begin(), *text(0, "Hello"), *end())


def ending(body, **options):
    return list(deltaic.replay(body, protocol="anthropic-messages", **options))[-1]


def client(server, **table):
    table = {"base_url": server.url, "api_key": KEY, **table}
    return deltaic.Client(providers={"anthropic": table})


def sdk(server):
    return anthropic.Anthropic(base_url=server.url, api_key=KEY, max_retries=0)


def sent(messages="Hi", model=MODEL, table=None, **options):
    """The body that goes out for a request."""
    with CannedServer(HELLO) as server, client(server, **table or {}) as ours:
        list(ours.stream(f"anthropic/{model}", messages, raise_on_error=False, **options))
    return server.requests[0].json
