"""A request is freed as it ends. Otherwise it holds memory, and collecting it pauses the worker."""

import gc

import pytest

from deltaic import Message
from deltaic.plugin import provider_failure
from deltaic.testing import Reply
from tests.gateway.helpers import body_for, until

SLOW = 0.3


@pytest.fixture
def no_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("api", ["chat", "responses", "native"])
@pytest.mark.parametrize("ending", ["whole", "plain", "cut", "refused", "left"])
def test_a_request_is_freed_without_the_collector(gateway, upstream, no_collector, api, ending):
    def held():
        return sum(type(each) is Message and each.text == prompt for each in gc.get_objects())

    prompt = f"Remember {api} and {ending}."
    upstream.play(
        {
            "cut": Reply("Half an", finish=None, delay=SLOW),
            "refused": Reply(error=provider_failure("No.", status=400)),
            "left": Reply("Early late", fault="stall"),
        }.get(ending, Reply("Hi", delay=SLOW))
    )
    body = body_for(api) | {"stream": ending != "plain" or api == "native"}
    body["input" if api == "responses" else "messages"] = [{"role": "user", "content": prompt}]
    if ending == "left":
        with gateway.open(api, body):
            assert held() > 1
    else:
        gateway.post(api, body)
    assert len(upstream.requests) == 1
    upstream.requests.clear()  # The simulator keeps its own copy of the messages.
    until(lambda: not held(), 5)
