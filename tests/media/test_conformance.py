"""The kit's media check finds each kind of mistake in a job protocol."""

from unittest import SkipTest

import pytest
from msgspec.structs import replace

from deltaic import Failure
from deltaic.plugin import HttpRequest
from deltaic.testing import ConformanceSuite
from deltaic_fal import Queue

BUILD = Queue.build


def check(provider="fal"):
    suite = type("Suite", (ConformanceSuite,), {"provider": provider})
    suite().test_each_media_task_ends_in_a_file()


def forgets(field):
    def build(self, turn):
        return BUILD(self, replace(turn, request=replace(turn.request, **{field: None})))

    return build


def polls_by_the_prompt(self, turn, handle):
    lost = "lighthouse" not in turn.request.prompt
    return HttpRequest(method="GET", url="/a/requests/lost/status" if lost else f"/{handle}/status")


def calls_all_errors_rate_limits(self, status, body):
    return Failure(origin="provider", type="rate_limit", message="Wait", retryable=True)


@pytest.mark.parametrize(
    ("method", "mistake", "words"),
    [
        ("build", forgets("duration"), "claims `media.duration`"),
        ("read_result", lambda self, task, body: (), "without making any"),
        ("poll", polls_by_the_prompt, "Resuming"),
        (
            "cancel",
            lambda self, turn, h: HttpRequest(method="GET", url=f"/{h}/status"),
            "Cancelling",
        ),
        ("read_error", calls_all_errors_rate_limits, "submitted again"),
        ("media_server", lambda self: None, "no server half"),
    ],
)
def test_a_mistake_is_found_and_named(method, mistake, words, monkeypatch):
    monkeypatch.setattr(Queue, method, mistake)
    with pytest.raises(AssertionError, match=words):
        check()


def test_it_passes_a_sound_provider_and_skips_one_without_media():
    check()
    with pytest.raises(SkipTest):
        check("anthropic")
