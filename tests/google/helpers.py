"""Gemini's wire forms, and clients that reach a canned server."""

from google import genai

import deltaic
from deltaic.plugin import load_protocol
from deltaic.testing import check_events
from tests import wire

MODEL = "gemini-3-flash-preview"
PROTOCOLS = ("gemini", "gemini-interactions")
# Its standard and URL-safe forms differ.
SIGNATURE = "+/+/c2lnbmVk"


def sse(*events):
    return wire.sse(*events, end="\r\n\r\n")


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
    return wire.replay(protocol, body, **options)


def client(server, protocol=None, **table):
    table = {"base_url": server.url, "api_key": "dummy-key", "protocol": protocol, **table}
    return deltaic.Client(providers={"google": table}, retries=0)


def sdk(server):
    options = {"base_url": server.url, "retry_options": {"attempts": 1}}
    return genai.Client(api_key="dummy-key", http_options=options)


def parse(protocol, seen):
    return load_protocol(protocol).server().parse(seen.path, seen.body)


def assert_never_breaks(protocol, sample):
    for events in wire.mutations(sample, (None, -1, "x", [], [{}], {"x": []})):
        replayed = replay(sse(*events), protocol)
        check_events(replayed)
        assert replayed[-1].event_type == "finish" or replayed[-1].error.origin != "plugin", events
