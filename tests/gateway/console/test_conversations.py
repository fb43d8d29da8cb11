"""The playground's conversations."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from deltaic.testing import tiny_png
from tests.gateway.console.page import (
    AWKWARD,
    CHAT,
    MARKUP,
    TOOLS,
    said,
    upload,
)
from tests.gateway.helpers import OWNER, WEATHER, until


def test_a_conversation_keeps_its_turns_attachments_and_tool_results(chat, simulator):
    chat.field("Tools").fill(TOOLS)
    files = [upload("a.png", "image/png", tiny_png()), upload("b.csv", "", b"city\nOslo")]
    chat.page.locator(".composer [type=file]").set_input_files(files)
    chat.send("Hi", "Complete")
    chat.go("Models")
    chat.go("Playground")
    answer = chat.send("call", "Called a tool")
    expect(answer.locator(".part")).to_contain_text(["Let me look.", '"city": "Oslo"'])

    chat.send("Too soon")
    expect(chat.find(".composer .problem")).to_contain_text("waiting for a tool's result")
    expect(chat.field("Result of weather")).to_be_focused()
    chat.page.keyboard.type("Rain")
    chat.button("Send result").click()
    expect(chat.find(".answer [role=status]").nth(2)).to_have_text("Complete")
    first, hello, asked, call, result = simulator.requests[-1].request.messages
    assert first.content[0].data == tiny_png()
    assert "city\nOslo" in first.text
    assert (hello.text, asked.text) == ("Hello.", "call")
    assert (result.content[0].call_id, result.content[0].text) == (call.content[-1].id, "Rain")

    answer.get_by_role("button", name="Plan and events").click()
    expect(chat.find("dialog .step")).to_contain_text(["streaming", "tools"])
    chat.find(".events summary").last.click()
    expect(chat.find(".events pre").last).to_contain_text('"finish_reason": "tool_calls"')
    chat.page.keyboard.press("Escape")
    chat.button("New chat").click()
    chat.send("Again", "Complete")
    assert said(simulator) == [("user", "Again")]


def test_two_models_answer_side_by_side_with_the_charge_and_any_fallback(chat, simulator):
    chat.send("One", "Complete")
    chat.button("Compare").click()
    chat.field("Second model").fill("unsteady")
    chat.send("Two")
    left, right = (chat.find(".thread").nth(at).locator(".answer").last for at in (0, 1))
    for answer in (left, right):  # The list price would be $0.007.
        expect(answer.locator(".charge")).to_have_text("Charged $0.25")
    expect(right).to_contain_text(f"Fell back to {CHAT}anthropic/down: Too busy.")
    expect(left).not_to_contain_text("Fell back")
    assert left.bounding_box()["x"] + left.bounding_box()["width"] < right.bounding_box()["x"]
    assert [len(each.request.messages) for each in simulator.requests[-2:]] == [3, 3]


def test_the_settings_reach_the_provider_and_a_plan_sends_nothing(chat, simulator):
    chat.field("System prompt").fill("Be brief.")
    chat.field("Max tokens").fill("77")
    chat.field("Schema").fill(json.dumps(WEATHER))
    chat.send("json", "Complete")
    request, sent = simulator.requests[-1].request, len(simulator.requests)
    assert (request.system[0].text, request.max_tokens) == ("Be brief.", 77)
    assert request.schema.json_schema["required"] == ["city"]
    chat.button("Plan only").click()
    expect(chat.find("dialog .plan")).to_contain_text(f"{CHAT} over openai-")
    assert len(simulator.requests) == sent


@pytest.mark.filterwarnings("ignore:.*temperature is left out")
def test_a_refusal_offers_only_the_keys_models_and_options_in_json(console, gateway, simulator):
    options = {"temperature": 0.5, "on_missing": "refuse"}
    refused = gateway.post("native", {"model": "smart", "messages": "Hi", **options}).json()
    advice = refused["refusal"]["alternatives"]
    allowed, *others = (each for each in advice if each.startswith("openai/"))
    assert others
    console.open("playground", gateway.new_key(routes=["smart", allowed]))
    console.field("Model").fill("smart")
    console.field("Other options").fill(json.dumps(options))
    sent = len(simulator.requests)
    offered = console.send("Hi", "Refused").locator(".advice li")
    expect(offered).to_have_text([re.compile(r'^"on_missing": "\w+" Use$'), f"{allowed} Use"])
    assert len(simulator.requests) == sent
    offered.first.get_by_role("button").click()
    console.page.keyboard.press("Enter")
    expect(console.find(".answer [role=status]").nth(1)).to_have_text("Complete")


def test_a_mistake_in_json_gets_its_line_and_column_and_loses_nothing(chat):
    mistakes = {
        '[\n  {"name": "a"},\n]': "line 2, column 16: remove the comma before ]",
        '[{"name": "a",}]': "line 1, column 14: remove the comma before }",
        "[{'name': 1}]": "line 1, column 3: expected a name in double quotes",
        '[{"strict": True}]': "line 1, column 13: expected a value",
        '[{"name": "a"}': "line 1, column 15: expected a comma or ]",
        "[]\n]": "line 2, column 1: expected nothing more",
    }
    for text, words in mistakes.items():
        chat.field("Tools").fill(text)
        chat.send("Hi")
        expect(chat.find(".composer .problem")).to_contain_text(f"JSON at {words}")
    expect(chat.field("Tools")).to_be_focused()
    expect(chat.field("Message")).to_have_value("Hi")


def test_a_long_answer_is_followed_and_says_where_one_looks_that_it_is_incomplete(chat, simulator):
    scroller = chat.find(".scroller")
    notice = chat.send("long", "Output limit").get_by_role("alert")
    expect(notice).to_contain_text(re.compile("incomplete.*output limit.*max_tokens"))
    expect(notice).to_be_in_viewport()
    scroller.evaluate("element => element.scrollTo(0, 200)")
    expect(notice).to_be_in_viewport()

    answer = chat.send("stall", "Streaming")
    expect(answer).to_contain_text("A line.")
    hidden = "element => element.scrollHeight - element.scrollTop - element.clientHeight"
    until(lambda: scroller.evaluate(hidden) < 8)
    chat.button("Stop").click()
    expect(answer.get_by_role("alert")).to_contain_text("You stopped it")
    expect(answer.get_by_role("alert")).to_be_in_viewport()
    expect(chat.field("Message")).to_be_focused()
    assert simulator.requests[-1].hung_up.wait(10)


def test_half_an_answer_stays_out_of_the_conversation_and_no_browser_error_shows(chat, simulator):
    expect(chat.send("cut", "Cut off").get_by_role("alert")).to_contain_text("incomplete")
    chat.page.route("**/v1/stream", lambda route: route.fulfill(body=": keep-alive\n\n"), times=1)
    expect(chat.send("Hi", "Cut off")).to_contain_text("lost before the end")
    chat.page.route("**/v1/stream", lambda route: route.abort(), times=1)
    expect(chat.send("Hi", "Connection failed")).to_contain_text("The gateway cannot be reached.")
    chat.button("Try again").click()
    expect(chat.find(".answer [role=status]").nth(3)).to_have_text("Complete")
    assert said(simulator) == [("user", "Hi")]

    chat.page.route("**/admin/requests*", lambda route: route.fulfill(body="<html>"), times=1)
    chat.go("Requests")
    expect(chat.find(".empty")).to_contain_text("The gateway's reply could not be read.")
    chat.button("Try again").click()
    expect(chat.find("tbody tr").first).to_contain_text("smart")


def test_focus_stays_in_the_message_after_send(chat):
    chat.field("Message").fill("Hi")
    chat.button("Send").press("Enter")
    expect(chat.find(".answer [role=status]")).to_have_text("Complete")
    expect(chat.field("Message")).to_be_focused()


def test_a_persons_and_a_models_text_stays_text(chat):
    chat.field("Tools").fill(TOOLS)
    expect(chat.send("markup error", "Overloaded").get_by_role("alert")).to_have_text(MARKUP)
    chat.send(MARKUP, "Complete")
    expect(chat.find(".bubble").last).to_have_text(MARKUP)
    answer = chat.send("markup")
    expect(answer.locator(".part")).to_contain_text([MARKUP] * 3)
    expect(answer.locator(".part").last).to_contain_text("Invalid")
    assert chat.page.locator("main img, main script").count() == 0
    assert chat.page.evaluate("window.scripted") is None


def test_copied_code_sends_the_same_conversation(chat, simulator):
    programs = {
        "curl": ["sh"],
        "Python": [sys.executable],
        "JavaScript": ["node", "--input-type=module"],
        "OpenAI SDK": [sys.executable],
    }
    schema = {"type": "object", "properties": {"__proto__": {"enum": [True, None, AWKWARD]}}}
    chat.field("Tools").fill(json.dumps([{"name": "odd", "parameters": schema}]))
    chat.send(AWKWARD, "Complete")
    chat.field("Message").fill("Next")
    chat.button("Copy as code").click()
    for language, command in programs.items():
        chat.field(language).check()
        code, sent = chat.field("Code").text_content(), len(simulator.requests)
        assert OWNER not in code
        assert code.replace("\n", "").isprintable()
        if not shutil.which("curl" if language == "curl" else command[0]):
            continue
        environment = os.environ | {"DELTAIC_KEY": OWNER, "NO_PROXY": "127.0.0.1"}
        done = subprocess.run(command, input=code.encode(), env=environment, capture_output=True)
        assert b"Hello." in done.stdout, done.stderr
        [received] = simulator.requests[sent:]
        assert said(simulator) == [("user", AWKWARD), ("assistant", AWKWARD), ("user", "Next")]
        assert received.request.tools[0].parameters["properties"] == schema["properties"]
