"""The limits that keep one request from hurting the others."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deltaic.testing import Reply
from deltaic_gateway import bodies
from deltaic_gateway.rejections import Rejection
from tests.gateway.helpers import OWNER, PATHS, body_for, until

TEXT = st.text('"\\[]{},a', max_size=8)
VALUES = st.recursive(TEXT, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner))


def shape(value):
    """How many objects and arrays a value holds, and how deep they nest."""
    if isinstance(value, str):
        return 0, 0
    inner = [shape(each) for each in (value.values() if isinstance(value, dict) else value)]
    return 1 + sum(each[0] for each in inner), 1 + max((each[1] for each in inner), default=0)


def text_body(size):
    return body_for("chat", messages=[{"role": "user", "content": "x " * (size // 2)}])


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(VALUES, st.integers(1, 9))
def test_a_bodys_shape_is_measured_exactly_wherever_it_is_split(value, chunk):
    body, (objects, depth) = json.dumps([[value]]).encode(), shape([[value]])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("deltaic._contract.json._CHUNK_BYTES", chunk)
        bodies.check_shape(body, objects + 100, depth)
        for limits in ((objects - 1, depth), (objects + 100, depth - 1)):
            with pytest.raises(Rejection):
                bodies.check_shape(body, *limits)


@pytest.mark.parametrize("api", PATHS)
@pytest.mark.parametrize("junk", [[{}] * 100_000, [0] * 600_000], ids=["objects", "values"])
def test_a_body_of_too_many_pieces_is_refused_unparsed(gateway, api, junk):
    reply = gateway.post(api, {"junk": junk})
    assert (reply.status_code, "body_objects" in reply.text) == (413, True)


@pytest.mark.parametrize("api", PATHS)
@pytest.mark.parametrize(("limit", "depth"), [(128, 130), (128, 950), (128, 1500), (20, 25)])
@pytest.mark.parametrize("more", ["", '"previous_response_id": "resp_1", '])
def test_a_small_body_that_nests_too_deep_is_refused(serve, upstream, api, limit, depth, more):
    gateway = serve(f"[limits]\njson_depth = {limit}")
    body = json.dumps(body_for(api))[:-1] + f', {more}"junk": {"[" * depth}{"]" * depth}}}'
    reply = gateway.http.post(PATHS[api], content=body, headers={"x-api-key": OWNER})
    assert (reply.status_code, f"more than {limit} deep" in reply.text) == (400, True)
    assert not upstream.requests


def test_one_schema_may_not_be_too_large_to_compile_quickly(gateway):
    schema = {"type": "object", "properties": {f"v{n}": {} for n in range(5000)}}
    for more in ({"schema": schema}, {"tools": [{"name": "t", "parameters": schema}]}):
        reply = gateway.post("native", body_for("native", **more))
        assert (reply.status_code, "schema_objects" in reply.text) == (413, True)


@pytest.mark.parametrize("api", PATHS)
def test_a_large_request_is_answered(gateway, upstream, api):
    turns = [{"role": role, "content": "{Hi}"} for role in ("user", "assistant") * 1200][:-1]
    body = body_for(api) | {"input" if api == "responses" else "messages": turns}
    assert gateway.post(api, body).status_code == 200
    assert len(upstream.requests[0].json["messages"]) == len(turns)


@pytest.mark.parametrize(("limit", "status"), [({"budget": 0}, 402), ({"rpm": 1}, 429)])
def test_a_key_with_nothing_left_is_refused_before_its_large_body_is_parsed(gateway, limit, status):
    key = gateway.new_key(**limit)
    gateway.chat(key)
    assert gateway.post("chat", {"no model": "x" * 2_000_000}, key).status_code == status


def test_bytes_in_flight_are_bounded_and_small_requests_still_pass(serve, upstream):
    gateway = serve("bytes_in_flight = 300_000")
    upstream.play(Reply("Early late", fault="stall"), "Hi")
    with gateway.open("chat", text_body(200_000) | {"stream": True}):
        refused = gateway.post("chat", text_body(200_000))
        assert (refused.status_code, refused.headers["x-should-retry"]) == (503, "true")
        assert gateway.chat().is_success
    until(lambda: gateway.post("chat", text_body(200_000)).is_success)
