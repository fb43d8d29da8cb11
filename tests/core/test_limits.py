"""Each limit ends a stream with a typed error, and keys stay out of what is reported."""

import gzip
import itertools
import traceback
import zlib

import pytest

import deltaic
from deltaic.testing import Fake, Reply, ScriptedCall
from tests.core.helpers import (
    KEY,
    MODEL,
    answer,
    call_chunk,
    chunk,
    collect,
    endless,
    every_client,
    serving,
)
from tests.support import Canned, CannedServer

SMALL = {"frame_bytes": 1 << 18, "argument_bytes": 1 << 16, "response_bytes": 1 << 21, "parts": 99}
DEEP = "[" * 200_000 + "]" * 200_000


def bomb(seen):
    packer = zlib.compressobj(wbits=31)
    pieces = (
        packer.compress(b"a" * (1 << 22)) + packer.flush(zlib.Z_SYNC_FLUSH) for _ in range(1000)
    )
    return Canned(pieces, headers={"content-encoding": "gzip"})


def many_calls(seen):
    return (call_chunk("{}", "f", index) for index in range(1000))


@every_client
@pytest.mark.parametrize(
    ("reply", "limits", "setting"),
    [
        (endless(b"a" * 9999, first=b"data: "), SMALL, "frame_bytes"),
        (endless(b"data: a\n" * 999), SMALL, "frame_bytes"),
        (endless(chunk(content="a" * 9999)), SMALL, "response_bytes"),
        (endless(b": ping\n\n" * 999), SMALL, "response_bytes"),
        (endless(call_chunk("a" * 999), first=call_chunk("", "f")), SMALL, "argument_bytes"),
        (many_calls, SMALL, "parts"),
        (bomb, SMALL, "frame_bytes"),
        (b'data: {"unknown":%b}\n\n' % DEEP.encode(), {}, "json_depth"),
        (call_chunk(DEEP, "f") + chunk("tool_calls"), {}, "json_depth"),
    ],
    ids=["line", "event", "answer", "pings", "arguments", "parts", "bomb", "frame", "deep call"],
)
def test_a_limit_is_an_error_that_names_its_setting(kind, reply, limits, setting):
    with serving(reply, limits=limits) as (_, settings):
        ending = collect(kind, settings, MODEL, "Hi", tools=[deltaic.Tool("f")])[-1]
    assert ending.error.type == "limit_exceeded"
    assert f"limits.{setting}" in ending.error.message
    assert not ending.response.tool_calls


def test_replay_stops_reading_at_a_limit():
    chunks, limits = itertools.repeat(b"a" * 9999), deltaic.Limits(**SMALL)
    *_, ending = deltaic.replay(chunks, protocol="openai-chat", limits=limits)
    assert ending.error.type == "limit_exceeded"


def test_brackets_in_text_are_not_nesting():
    *_, ending = deltaic.replay(answer('\\"[{' * 999), protocol="openai-chat")
    assert ending.finish_reason == "stop"


def test_an_endless_error_body_is_cut_short():
    def reply(seen):
        return Canned(endless(b"a" * 9999)(seen), 400)

    with serving(reply) as (_, settings):
        error = collect("sync", settings, MODEL, "Hi")[-1].error
    assert (error.status, len(error.message)) == (400, 1000)


@every_client
def test_a_compressed_reply_is_read(kind):
    reply = Canned(gzip.compress(answer("a" * 999_999)), headers={"content-encoding": "gzip"})
    with serving(reply) as (_, settings):
        assert collect(kind, settings, MODEL, "Hi")[-1].response.text == "a" * 999_999


def test_a_schema_never_fetches_a_reference(tmp_path):
    (tmp_path / "schema.json").write_text("{}")
    with CannedServer({}) as server:
        for url in (server.url, (tmp_path / "schema.json").as_uri()):
            with pytest.raises(deltaic.UsageError, match="not a usable JSON Schema"):
                deltaic.Client().stream("fake/echo", "Hi", schema={"$ref": url})
    assert not server.requests


@pytest.mark.parametrize("pattern", ["^(a+)+$", "^(?=(a+)+$)(a|aa)*\\1b"])
def test_a_slow_pattern_cannot_hang_validation(pattern):
    tool = deltaic.Tool("f", "", {"properties": {"x": {"pattern": pattern}}})
    fake = Fake(Reply(calls=[ScriptedCall("f", {"x": "a" * 5000 + "!"})]))
    response = deltaic.Client(providers={"fake": fake}).complete("fake/echo", "Hi", tools=[tool])
    assert (len(response.invalid_calls), response.tool_calls) == (1, ())


ECHO = {"error": {"message": f"Bad key {KEY}\x1b[2J", "code": KEY}}


@pytest.mark.parametrize(
    "reply",
    [
        Canned(ECHO, 401, headers={"x-request-id": KEY}),
        Canned(b"x" * 990 + KEY.encode(), 500, "text/plain", {"retry-after": "0"}),
        chunk(content="Hi") + b'data: {"error":{"message":"%b"}}\n\n' % KEY.encode(),
        b"data: {broken %b\n\n" % KEY.encode(),
        Canned(b"<html>%b" % KEY.encode(), 200, "text/html"),
    ],
    ids=["status", "at the cut", "in the stream", "garbled", "page"],
)
def test_a_key_that_the_provider_echoes_appears_nowhere(reply, caplog):
    caplog.set_level("DEBUG", "deltaic")
    with serving(reply) as (_, settings):
        client, events = deltaic.Client(**settings), []
        with pytest.raises(deltaic.StreamError) as raised:
            events.extend(client.stream(MODEL, "Hi", include_raw=True))
    seen = [events, [event.to_dict() for event in events], client, client.settings, raised.value]
    told = repr(seen) + "".join(traceback.format_exception(raised.value)) + caplog.text
    assert KEY[:9] not in told
    assert "\x1b" not in str(raised.value)
    assert raised.value.__context__ is None


@every_client
def test_a_redirect_is_not_followed(kind):
    with CannedServer(answer()) as other:
        redirect = Canned(b"", 307, headers={"location": other.url})
        with serving(redirect) as (_, settings):
            assert collect(kind, settings, MODEL, "Hi")[-1].error.status == 307
    assert not other.requests


@pytest.mark.parametrize("character", ["\x85", "\u2028", "\u2029"])
def test_forwarded_events_hold_no_line_break_of_unicodes(character):
    client = deltaic.Client(providers={"fake": Fake(Reply(f"a{character}b"))})
    text = b"".join(client.stream("fake/echo", "Hi").sse()).decode()
    assert character not in text
    assert ascii(character)[-3:-1] in text
