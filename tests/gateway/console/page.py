"""Drives the console's page, and scripts what its models say."""

import json

from playwright.sync_api import expect

from deltaic import Usage
from deltaic.plugin import provider_failure
from deltaic.testing import Reply, ScriptedCall
from tests.gateway.helpers import OWNER, WEATHER, until

CHAT = "openai/gpt-6.2-sol"
VIEWS = ("Overview", "Requests", "Keys and teams", "Playground", "Models")
MARKUP = '<img src=x onerror="window.scripted=1"><script>window.scripted=1</script>'
AWKWARD = "It's \"$(echo a)\" `echo b` ${c} \\n\nJSON\n''' \u2028 \x9b {d} true é😀"
TOOLS = json.dumps([{"name": "weather", "parameters": WEATHER}])
REPLIES = {
    "call": Reply("Let me look.", [ScriptedCall("weather", {"city": "Oslo"})]),
    "cut": Reply("Half an", finish=None),
    "stall": Reply(["A line.\n" * 300, "Never sent."], fault="stall"),
    "long": Reply("A line.\n" * 300, finish="length"),
    "json": Reply('{"city": "Oslo"}'),
    "markup": Reply(MARKUP, [ScriptedCall(MARKUP, {"city": MARKUP})], reasoning=MARKUP),
    "markup error": Reply(error=provider_failure(MARKUP, status=503)),
    AWKWARD: Reply(AWKWARD),
}
HELLO = Reply("Hello.", usage=Usage(input_tokens=1000, output_tokens=500))
MILLISECONDS = 8000
expect.set_options(timeout=MILLISECONDS)


def script(request):
    return REPLIES.get(request.messages[-1].text, HELLO)


class Console:
    """Finds what a person would see, by the words that they would see."""

    def __init__(self, page, url):
        self.page, self.url = page, url

    def open(self, view, key=OWNER):
        self.page.goto(f"{self.url}/inspector#{view}")
        self.sign_in(key)

    def sign_in(self, key):
        self.field("Gateway key").fill(key)
        self.page.keyboard.press("Enter")

    def go(self, view):
        self.page.get_by_role("navigation").get_by_role("link", name=view).click()
        expect(self.page.get_by_role("heading", level=1)).to_have_text(view)

    def find(self, selector):
        return self.page.locator(selector).filter(visible=True)

    def field(self, label):
        return self.page.get_by_label(label, exact=True).filter(visible=True)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def row(self, text):
        return self.find("tbody tr").filter(has_text=text)

    def send(self, message, state=None):
        """Return the answer, once it is in a state."""
        answer = self.find(".answer").nth(self.find(".answer").count())
        self.field("Message").fill(message)
        self.page.keyboard.press("Enter")
        if state:
            expect(answer.get_by_role("status")).to_have_text(state)
        return answer

    def generate(self, simulator, task, model):
        made = len(simulator.jobs)
        self.field("Media").check()
        self.field("Task").select_option(task)
        self.field("Model").fill(model)
        self.field("Prompt").fill("A kite")
        self.button("Generate").click()
        until(lambda: len(simulator.jobs) > made)
        card = self.find(".job").first
        expect(card.locator(".job-id")).to_be_visible()
        return card, simulator.jobs[-1]


def said(simulator):
    return [(each.role, each.text) for each in simulator.requests[-1].request.messages]


def upload(name, media_type, data):
    return {"name": name, "mimeType": media_type, "buffer": data}
