"""Gemini's wire forms, and clients that reach a canned server."""

import json

from google import genai

import deltaic
from deltaic.plugin import load_protocol
from deltaic.testing import check_events
from tests.support import Canned

MODEL = "gemini-3-flash-preview"
PROTOCOLS = ("gemini", "gemini-interactions")
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = deltaic.Tool("weather", "Tells the weather.", CITY)
# Its standard and URL-safe forms differ.
SIGNATURE = "+/+/c2lnbmVk"


def sse(*events):
    return b"".join(b"data: %b\r\n\r\n" % json.dumps(event).encode() for event in events)


def chunk(*parts, finish=None, **fields):
    candidate = {"content": {"role": "model", "parts": list(parts)}, **fields}
    return {"candidates": [candidate | ({"finishReason": finish} if finish else {})]}


def step(index, start, *deltas):
    return [
        {"event_type": "step.start", "index": index, "step": start},
        *({"event_type": "step.delta", "index": index, "delta": delta} for delta in deltas),
        {"event_type": "step.stop", "index": index},
    ]


def said(text, index=0):
    return step(index, {"type": "model_output"}, {"type": "text", "text": text})


def completed(status="completed", **fields):
    return {"event_type": "interaction.completed", "interaction": {"status": status, **fields}}


def fine(seen):
    """A short answer in whichever protocol was spoken."""
    if seen.path.endswith("/interactions"):
        return sse(*said("{}"), completed())
    return sse(chunk({"text": "{}"}, finish="STOP"))


def replay(body, protocol="gemini", **options):
    if not isinstance(body, bytes):
        body, options = json.dumps(body).encode(), {"content_type": "application/json", **options}
    return list(deltaic.replay([body], protocol=protocol, **options))


def client(server, protocol=None, **table):
    table = {"base_url": server.url, "api_key": "dummy-key", "protocol": protocol, **table}
    return deltaic.Client(providers={"google": table}, retries=0)


def sdk(server):
    options = {"base_url": server.url, "retry_options": {"attempts": 1}}
    return genai.Client(api_key="dummy-key", http_options=options)


def parse(protocol, seen):
    return load_protocol(protocol).server().parse(seen.path, seen.body)


def voice(protocol, blocks, reason="stop", usage=None, failure=None):
    """A reply that the protocol's server half writes, with keep-alives wherever they may go."""

    def reply(seen):
        inbound = parse(protocol, seen)
        encoder = load_protocol(protocol).server().encoder(inbound, "reply-1", "resolved-1")
        counts = usage or deltaic.Usage()
        if not inbound.request.stream:
            return Canned(encoder.whole(blocks, reason, counts), content_type="application/json")
        frames = [encoder.begin(counts)]
        for block in blocks:
            frames.append(encoder.open(block))
            frames += [encoder.delta(block, text) for text in (block.text[:3], block.text[3:])]
            frames.append(encoder.close(block))
        frames.append(encoder.fail(failure) if failure else encoder.finish(blocks, reason, counts))
        return b"".join(encoder.keepalive() + frame for frame in frames)

    return reply


def _paths(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from _paths(value[key], (*path, key))


def _damaged(events):
    """The events, with each value in turn replaced by each of some wrong ones."""
    for *parents, last in filter(None, _paths(events)):
        for wrong in (None, -1, "x", [], [{}], {"x": []}):
            node = copy = json.loads(json.dumps(events))
            for key in parents:
                node = node[key]
            node[last] = wrong
            yield copy


def assert_never_breaks(protocol, sample):
    for events in _damaged(sample):
        replayed = replay(sse(*events), protocol)
        check_events(replayed)
        assert replayed[-1].event_type == "finish" or replayed[-1].error.origin != "plugin", events
