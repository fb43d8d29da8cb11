"""Every attempt is listed, with what it used and whether it was billed."""

import logging
import random

import anyio
import pytest

import deltaic
from deltaic import Usage
from deltaic.plugin import (
    CallDelta,
    Cite,
    Done,
    Info,
    LocalProvider,
    ProviderSettings,
    Stop,
    TextDelta,
    hookimpl,
    load_manifest,
    malformed,
    provider_failure,
    transport_failure,
)
from deltaic.testing import Fake, Reply, ScriptedCall, Simulator, check_events
from tests.core.helpers import MODEL, answer, chunk, collect, endless, every_client, serving

USED = Usage(input_tokens=100_000, output_tokens=1000)
PRICE = 0.208
CUT = transport_failure("cut", "Lost")


class Playing(LocalProvider):
    """Gives each list of signals to one attempt."""

    def __init__(self, *attempts):
        super().__init__("fake", load_manifest("fake"), ProviderSettings())
        self._attempts = iter(attempts)

    async def signals(self, turn):
        for signal in next(self._attempts):
            yield signal


def played(*attempts, **options):
    settings = {"providers": {"fake": Playing(*attempts)}, "retries": 0}
    return check_events(collect("asyncio", settings, "fake/m", "Hi", **options))


@pytest.mark.parametrize(
    ("signals", "billed"),
    [
        ([transport_failure("connection_failed", "Unreachable")], "no"),
        *(([provider_failure("No", status=s)], "no") for s in (400, 401, 429, 500, 503)),
        ([CUT], "maybe"),
        ([transport_failure("timeout", "Slow")], "maybe"),
        ([malformed("Garbled")], "maybe"),
        ([Info(usage=Usage(input_tokens=5)), provider_failure("Busy", status=529)], "yes"),
        ([TextDelta(0, "Half"), CUT], "yes"),
        ([Stop("stop")], "yes"),
    ],
)
def test_an_attempt_says_whether_it_was_billed(signals, billed):
    run = played(signals).run
    assert [attempt.billed for attempt in run.attempts] == [billed]
    assert [bill.certain for bill in run.bills] == {"no": [], "maybe": [False], "yes": [True]}[
        billed
    ]


@pytest.mark.parametrize(
    ("signals", "tokens", "estimated"),
    [
        ([TextDelta(0, "x" * 400), Info(usage=USED), Stop("stop")], (100_000, 1000), False),
        (
            [Info(usage=Usage(input_tokens=7, output_tokens=1)), TextDelta(0, "x" * 400)],
            (7, 100),
            True,
        ),
        ([TextDelta(0, "x" * 400), Stop("stop")], (5, 100), True),
        (
            [
                TextDelta(0, "x" * 400),
                Info(usage=Usage(input_tokens=0, output_tokens=0)),
                Stop("stop"),
            ],
            (0, 0),
            False,
        ),
    ],
)
def test_a_bill_estimates_only_what_the_provider_left_out(signals, tokens, estimated):
    [bill] = played(signals).run.bills
    assert (bill.usage.input_tokens, bill.usage.output_tokens) == pytest.approx(tokens, rel=0.6)
    assert bill.estimated == estimated


@pytest.mark.parametrize("words", ["Some plain words. ", "語の列。"])
def test_a_huge_answer_is_estimated_at_the_rate_of_a_small_one(words):
    def estimate(deltas):
        [bill] = played([*[TextDelta(0, words * 4000)] * deltas, Stop("stop")]).run.bills
        return bill.usage.output_tokens

    assert estimate(1100) == pytest.approx(estimate(1) * 1100, rel=0.05)


def test_usage_covers_the_attempts_that_the_caller_never_saw():
    lost = [Info(usage=Usage(input_tokens=5)), provider_failure("Busy", status=529, retry_after=0)]
    response = played(lost, [TextDelta(0, "Hi"), Info(usage=USED), Stop("stop")], retries=1)
    assert [attempt.usage.input_tokens for attempt in response.run.attempts] == [5, 100_000]
    assert (response.usage.input_tokens, response.usage.output_tokens) == (100_005, 1000)


@pytest.mark.parametrize(
    ("last", "options", "turns"),
    [
        (Reply(error=provider_failure("Busy", status=429)), {}, 1),
        (Reply("{}", usage=USED), {"schema": {"type": "object", "required": ["n"]}}, 2),
    ],
)
def test_what_was_billed_keeps_its_cost_when_the_call_fails(last, options, turns):
    tools = [deltaic.Tool("act", handler=lambda: "Done")]
    with Simulator(Reply(calls=[ScriptedCall("act")], usage=USED), last) as simulator:
        client = deltaic.Client(providers={"openai": simulator.settings("openai")}, retries=0)
        with pytest.raises(deltaic.StreamError) as raised:
            client.run(MODEL, "Hi", tools=tools, **options).result()
    assert raised.value.response.cost == pytest.approx(turns * PRICE)


@pytest.mark.parametrize(
    ("signals", "cost"), [([provider_failure("No", status=400)], 0), ([CUT], None)]
)
def test_a_cost_is_zero_only_if_nothing_can_have_been_billed(signals, cost):
    assert played(signals).cost == cost


def test_usages_add_up():
    usages = [USED, Usage(), Usage(input_tokens=5, reasoning_tokens=2)]
    total = Usage(input_tokens=100_005, output_tokens=1000, reasoning_tokens=2)
    assert sum(usages) == sum(usages, Usage()) == total


@pytest.mark.parametrize(
    ("signals", "reason"),
    [
        ([TextDelta(0, "Whole"), Stop("stop"), CUT], "stop"),
        ([TextDelta(0, "Half"), Stop("stop"), TextDelta(0, " and"), CUT], None),
        ([TextDelta(0, "Half"), Stop("stop"), TextDelta(1, "Hm", "reasoning"), CUT], None),
        ([TextDelta(0, "Half"), Stop("stop"), TextDelta(0, " and"), Stop("stop"), CUT], "stop"),
        ([TextDelta(0, "Whole"), Stop("stop"), provider_failure("Late")], None),
        ([TextDelta(0, "Whole"), Done()], "other"),
    ],
)
def test_a_finish_reason_vouches_only_for_what_came_before_it(signals, reason):
    assert played(signals).finish_reason == reason


@pytest.mark.parametrize(
    ("failure", "jitter", "waits"),
    [
        (provider_failure("Busy", status=503), max, [0.5, 1, 2, 4, 8, 8]),
        (provider_failure("Busy", status=503), min, [0.25, 0.5, 1, 2, 4, 4]),
        (provider_failure("Busy", status=429, retry_after=60), max, [60] * 6),
        (provider_failure("Busy", status=429, retry_after=61), max, []),
        (provider_failure("No", status=400), max, []),
        (transport_failure("timeout", "Slow"), max, []),
    ],
)
def test_the_waits_between_retries(monkeypatch, failure, jitter, waits):
    waited = []

    async def sleep(seconds):
        waited.append(seconds)

    monkeypatch.setattr(anyio, "sleep", sleep)
    monkeypatch.setattr(random, "uniform", jitter)
    response = played(*[[failure]] * 7, retries=6)
    assert waited == pytest.approx(waits, abs=0.05)
    assert len(response.run.attempts) == len(waits) + 1


@every_client
@pytest.mark.parametrize("silent", [False, True])
def test_keep_alives_hold_a_stream_open_while_the_model_thinks_and_not_after(kind, silent):
    def reply(seen):
        first = chunk(content="Half") if silent else chunk(reasoning_content="Hm")
        pings = endless(b": ping\n\n", first, pause=0.05)(seen)
        yield from (next(pings) for _ in range(30))
        yield answer()

    with serving(reply, limits={"idle_seconds": 0.8}) as (_, settings):
        ending = collect(kind, settings, MODEL, "Hi")[-1]
    assert ending.response.finish_reason == (None if silent else "stop")


def test_keep_alives_do_not_hold_a_thinking_stream_open_for_ever():
    reply = endless(b": ping\n\n", chunk(reasoning_content="Hm"), pause=0.02)
    with serving(reply, limits={"idle_seconds": 0.5, "first_content_seconds": 1}) as (_, settings):
        assert "first_content_seconds" in collect("sync", settings, MODEL, "Hi")[-1].error.message


def test_a_plugins_exception_is_logged_with_its_traceback_and_without_its_text(caplog):
    secret = "sk-" + "private"

    def faulty_helper():
        raise KeyError(secret)

    class Hook:
        @hookimpl
        def deltaic_build_request(self, turn):
            faulty_helper()

    with serving(answer(), plugins=[Hook()]) as (_, settings), caplog.at_level(logging.ERROR):
        error = collect("sync", settings, MODEL, "Hi")[-1].error
    assert error.message == "The plugin 'tests' raised KeyError."
    assert "faulty_helper" in error.detail
    assert ("in faulty_helper" in caplog.text, secret in caplog.text) == (True, False)


def test_a_call_that_is_cancelled_before_it_starts_costs_nothing():
    stream = deltaic.Client(providers={"fake": Fake("Hi")}).stream("fake/m", "Hi")
    stream.cancel()
    assert (stream.response.cost, stream.response.run.attempts) == (0, ())


def test_a_run_joins_its_turns_and_each_citation_still_points_at_its_words():
    def turn(text, source, *more):
        cited = Cite({}, source=source, key=0, start=4, end=len(text))
        return [Info(usage=USED, extensions={source: 1}), TextDelta(0, text), cited, *more]

    call = CallDelta(1, "{}", name="act"), Stop("tool_calls")
    turns = turn("See this", "a", *call), call, turn("And that too", "b", Stop("stop"))
    response = played(*turns, method="run", tools=[deltaic.Tool("act", handler=lambda: "Done")])
    quoted = {each.source: response.text[slice(*each.span)] for each in response.citations}
    assert quoted == {"a": "this", "b": "that too"}
    assert (len(response.run.attempts), len(response.run.bills)) == (3, 3)
    assert (response.usage.output_tokens, response.message.text) == (2000, "And that too")
    assert ("a" in response.extensions, "b" in response.extensions) == (False, True)
