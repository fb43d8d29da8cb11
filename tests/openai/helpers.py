"""What the tests of the OpenAI plugin share."""

import json

import openai
from msgspec.structs import replace

import deltaic
from deltaic.plugin import Inbound, Request, load_protocol
from tests.support import CannedServer
from tests.wire import sse

CHAT, RESPONSES = PROTOCOLS = ("openai-chat", "openai-responses")
MODEL = "openai/gpt-6-luna"
KEY = "sk-dummy-key-for-tests"
CITY = {
    "type": "object",
    "properties": {"city": {"type": "string"}},
    "required": ["city"],
    "additionalProperties": False,
}
WEATHER = deltaic.Tool("weather", "The weather in a city.", CITY)
PICTURE = deltaic.Image(data=b"picture", media_type="image/png")


def payloads(frames):
    lines = frames.decode().split("\n")
    return [json.loads(line[6:]) for line in lines if line.startswith("data: {")]


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def event(kind, **fields):
    return {"type": f"response.{kind}", **fields}


def completed(*output, **fields):
    return event("completed", response={"status": "completed", "output": list(output), **fields})


def message(text, **fields):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "role": "assistant", "content": content, **fields}


def function_call(call_id="call_1", arguments='{"city":"Oslo"}', **fields):
    call = {"type": "function_call", "call_id": call_id, "name": "weather"}
    return {**call, "arguments": arguments, **fields}


PLAIN_ANSWERS = {
    CHAT: sse(chunk("stop", content="{}"), "[DONE]"),
    RESPONSES: sse(completed(message("{}"))),
}


def providers(url, **settings):
    return {"openai": {"base_url": f"{url}/v1", "api_key": KEY, **settings}}


def sdk(url):
    return openai.OpenAI(base_url=f"{url}/v1", api_key=KEY, max_retries=0)


def built(protocol, messages="Hi", *, model=MODEL, quirks=None, **options):
    """The body of a request. With `quirks`, it is for a host that has only those."""
    client = deltaic.Client(providers=providers("http://127.0.0.1:1"))
    turn = client.turn(model, messages, protocol=protocol, **options)
    if quirks is not None:
        turn = replace(turn, profile=replace(turn.profile, quirks=quirks))
    return json.loads(turn.build().content())


def answer_to(protocol, body, **options):
    """The response to a live request that gets `body`."""
    with CannedServer(body) as server, deltaic.Client(providers=providers(server.url)) as client:
        return client.complete(MODEL, "Hi", protocol=protocol, **options)


def second_turn(protocol, body, *results, quirks=None, **options):
    """The history that follows an answer, as it is sent. The answer goes through JSON."""
    options.setdefault("tools", [WEATHER])
    if protocol == CHAT:
        options["reasoning"] = False
    said = answer_to(protocol, body, **options).message
    calls = [part for part in said.content if part.kind in ("call", "client_action")]
    history = [
        deltaic.Message.user("Hi"),
        json.loads(json.dumps(said.to_dict())),
        *(deltaic.Message.tool(call.id, each) for call, each in zip(calls, results, strict=True)),
        deltaic.Message.user("Go on"),
    ]
    sent = built(protocol, history, quirks=quirks, **options)
    return sent["messages" if protocol == CHAT else "input"][1:-1]


def parse(protocol, body):
    body = body if isinstance(body, bytes) else json.dumps({"model": "m", **body}).encode()
    return load_protocol(protocol).server().parse("/", body)


def encoder_for(protocol, inbound=None):
    inbound = inbound or Inbound(model="m", request=Request(messages=()))
    return load_protocol(protocol).server().encoder(inbound, "r1", "served")
