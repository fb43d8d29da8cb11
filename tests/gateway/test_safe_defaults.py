"""What an operator may count on without setting anything."""

import gc
import os
import signal
import time
from pathlib import Path

import pytest

from deltaic import Usage
from deltaic.testing import Reply
from deltaic_gateway.context import RequestContext
from deltaic_gateway.streaming.relay import StreamRelay
from tests.gateway.helpers import PATHS, UPSTREAM_KEY, WEATHER, body_for, read_events, until
from tests.support import Canned, CannedServer

SEARCH = {"type": "web_search_20250305", "name": "web_search"}


def message(*content, stop="end_turn"):
    usage = {"input_tokens": 1, "output_tokens": 1}
    return {"type": "message", "content": list(content), "stop_reason": stop, "usage": usage}


def test_a_budget_reserves_for_text_of_one_token_a_byte(gateway, upstream):
    body = {"model": "claude/m", "messages": "\x01\x02" * 500, "max_tokens": 1}
    assert gateway.post("native", body, gateway.key("--budget", 1)).status_code == 402
    assert gateway.post("native", body, gateway.key("--budget", 1.5)).status_code == 200


def test_a_budget_reserves_the_models_window_for_a_document(gateway, upstream):
    document = {"type": "document", "source": {"type": "url", "url": "https://example.com/a.pdf"}}
    body = body_for("messages", "claude/claude-sonnet-4-5", max_tokens=1)
    body["messages"][0]["content"] = [document]
    assert gateway.post("messages", body, gateway.key("--budget", 0.5)).status_code == 402
    assert gateway.post("messages", body, gateway.key("--budget", 50)).status_code == 200


@pytest.mark.parametrize(("model", "sent"), [("claude/m", False), ("searching", True)])
def test_a_budget_refuses_searches_unless_the_route_allows_them(serve, upstream, model, sent):
    gateway = serve(
        f'routes.searching = {{ targets = ["claude/m"], allow = ["{SEARCH["type"]}"] }}'
    )
    body = body_for("messages", model, max_tokens=9, tools=[SEARCH])
    reply = gateway.post("messages", body, gateway.key("--budget", 5))
    assert [b"web_search" in each.body for each in upstream.requests] == [True] * sent
    assert (reply.status_code == 400 and "web_search" in reply.text) != sent


def test_a_budget_pays_for_no_follow_up_to_a_pause(serve):
    with CannedServer(message({"type": "text", "text": "So"}, stop="pause_turn")) as server:
        gateway = serve(url=server.url)
        ending = gateway.events(gateway.key("--budget", 5), max_tokens=9)[-1]
    assert (ending["finish_reason"], len(server.requests)) == ("length", 1)


def test_what_a_compatible_api_cannot_carry_is_reported(serve):
    cited = {"type": "text", "text": "So", "citations": [{"type": "char_location"}]}
    with CannedServer(message(cited)) as server:
        reply = serve(url=server.url).post("chat", body_for("chat", logit_bias={"1": 1}))
    assert reply.headers["x-deltaic-left-out"] == "citations, logit_bias"


def test_a_long_outage_of_the_store_does_not_cheapen_open_streams(serve, valkey, upstream):
    both = [serve("lease_seconds = 1.2", store=valkey.url) for _ in range(2)]
    upstream.play(Reply(["a"] * 6, usage=Usage(input_tokens=10, output_tokens=90), delay=0.4))
    with (
        both[0].open("native", body_for("native")) as a,
        both[1].open("native", body_for("native")) as b,
    ):
        valkey.stop()
        time.sleep(1.3)
        valkey.start()
        a.read(), b.read()
    until(lambda: both[0].spent().get("requests") == 2)
    assert both[0].spent()["cost"] == 0.2


def test_a_relative_store_is_beside_the_settings(serve, tmp_path):
    gateway = serve(store="data/keys.db")
    assert gateway.get("/v1/models", gateway.key()).is_success
    assert (tmp_path / "data" / "keys.db").exists()


def test_the_native_api_takes_the_stream_field_that_other_apis_need(gateway):
    assert gateway.events(stream=True)[-1]["event_type"] == "finish"
    assert gateway.post("native", body_for("native", stream=False)).status_code == 400


@pytest.mark.parametrize("api", PATHS)
def test_no_line_break_in_an_answer_can_forge_an_event(gateway, upstream, api):
    breaks = "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"
    upstream.play("".join(f"{each * 2}event: forged{each}data: {{}}" for each in breaks))
    with gateway.open(api, body_for(api, stream=True)) as reply:
        lines = list(reply.iter_lines())  # It splits wherever `str.splitlines` does.
    assert "event: forged" not in lines
    assert any("forged" in str(event) for event in read_events(lines))


def test_an_echoed_key_is_in_no_reply_log_or_metric(serve):
    said = f'Bad key {UPSTREAM_KEY}\n{{"level": "forged"}}'
    error = {"type": "error", "error": {"type": UPSTREAM_KEY, "message": said}}
    ids = {"request-id": UPSTREAM_KEY, "x-request-id": UPSTREAM_KEY}
    replies = [Canned(error, status, headers=ids) for status in (200, 400, 401, 429, 500)]
    with CannedServer() as server:
        gateway, seen = serve(url=server.url, process=True), ""
        for reply in (*replies, Canned(f"data: {said}\n\n".encode())):
            server.replies = [reply]
            for api in PATHS:
                for model in ("claude/m", "chat/m", "gpt/m"):
                    got = gateway.post(api, body_for(api, model, stream=True))
                    assert got.is_error
                    seen += f"{got.headers.multi_items()}{got.text}"
    seen += gateway.get("/metrics").text + (log := gateway.config.with_suffix(".log").read_text())
    assert "Bad key" in log
    assert UPSTREAM_KEY not in seen
    assert all(line.startswith('{"time"') for line in log.splitlines())


@pytest.mark.parametrize(
    "tool",
    [
        {"name": "weather", "input_schema": WEATHER},
        {"type": "function", "function": {"name": "weather", "parameters": WEATHER}},
    ],
)
def test_the_native_api_takes_the_forms_of_tool_that_the_library_does(gateway, upstream, tool):
    gateway.events(tools=[tool])
    [sent] = upstream.requests[0].json["tools"]
    assert (sent["name"], sent["input_schema"]) == ("weather", WEATHER)
    assert gateway.post("native", body_for("native", tools=[{}])).status_code == 400


@pytest.mark.parametrize("api", PATHS)
def test_an_empty_body_is_called_bad_json(gateway, api):
    reply = gateway.post(api, None)
    assert (reply.status_code, "not valid JSON" in reply.text) == (400, True)


@pytest.mark.parametrize("during_a_health_check", [False, True])
def test_a_killed_worker_is_logged_and_its_streams_leave_the_gauge(
    serve, upstream, during_a_health_check
):
    gateway = serve("", "--workers", "2", process=True)
    upstream.play(Reply("Early late", fault="stall"))

    def shows(count):
        return (
            f"\ndeltaic_open_streams {count}.0" in gateway.get("/metrics", connection="close").text
        )

    def signal_workers(number):
        pid = gateway.process.pid
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            if b"spawn_main" in Path(f"/proc/{child}/cmdline").read_bytes():
                os.kill(int(child), number)

    with gateway.open("native", body_for("native")):
        until(lambda: shows(1))
        if during_a_health_check:
            signal_workers(signal.SIGSTOP)
            time.sleep(1)  # A check begins every half second.
        signal_workers(signal.SIGKILL)
        until(lambda: "died of SIGKILL" in gateway.config.with_suffix(".log").read_text())
        time.sleep(0.2)  # For the connections that they held to close.
        until(lambda: shows(0))


def test_a_request_and_its_answer_are_not_held_once_it_is_over(serve, upstream):
    def held():
        gc.collect()
        return sum(type(each) in (StreamRelay, RequestContext) for each in gc.get_objects())

    gateway, before = serve("keepalive_seconds = 0.1"), held()
    upstream.play(Reply("Early late", fault="stall"))
    with gateway.open("native", body_for("native")):
        assert held() > before
    until(lambda: held() <= before, seconds=5)
