"""Getting into the console."""

import re

from playwright.sync_api import expect

from tests.gateway.console.page import CHAT
from tests.gateway.helpers import OWNER
from tests.gateway.test_jobs import VEO


def test_the_root_leads_a_browser_to_the_console_and_answers_ollamas_probes(console, gateway):
    for path in ("", "/inspector/"):
        reply = console.page.goto(gateway.url + path)
        assert console.page.url == f"{gateway.url}/inspector"
    policy = reply.headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    assert gateway.http.head("/").status_code == 200
    assert "Ollama is running" in gateway.get("/", None).text
    assert gateway.get("/inspector/assets/..%2Fpages.py", None).status_code == 404


def test_it_works_behind_a_proxy_that_adds_a_prefix(console, gateway):
    def proxy(route):
        address = route.request.url
        route.continue_(url=address.replace("/llm/", "/")) if "/llm/" in address else route.abort()

    console.page.route("**", proxy)
    console.page.goto(f"{gateway.url}/llm/inspector#models")
    console.sign_in(OWNER)
    expect(console.row("smart")).to_be_visible()


def test_there_is_no_data_without_a_key_and_another_key_sees_only_its_own(console, gateway):
    for path in ("matrix", "facts?model=smart"):
        assert gateway.get(f"/inspector/{path}", None).status_code == 401
    gateway.admin("POST", "teams", {"name": "shop", "budget": 10})
    key = gateway.new_key(name="till", team="shop", routes="smart", budget=1)
    assert gateway.get(f"/inspector/facts?model={VEO}", key).status_code == 403
    gateway.chat(model=CHAT)
    gateway.chat(key, model="smart", max_tokens=600)

    console.open("overview", "wrong")
    expect(console.page.get_by_role("alert")).to_contain_text("unknown")
    console.sign_in("“pasted”")
    expect(console.page.get_by_role("alert")).to_contain_text("That is not a key")
    console.sign_in(key)
    expect(console.find(".metric strong")).to_have_text(["1", "0", "$0.25"])
    console.go("Requests")
    expect(console.find("tbody tr")).to_have_text([re.compile("smart.*till")])
    console.go("Keys and teams")
    expect(console.field("Your key")).to_contain_text("$0.25 of $1.00 this month")
    expect(console.field("Your team")).to_contain_text("$0.25 of $10.00 this month")
    expect(console.button("New key")).to_have_count(0)
    console.go("Models")
    expect(console.find("tbody tr")).to_have_text([re.compile("smart")])
    stored = "localStorage.length + sessionStorage.length + document.cookie"
    assert console.page.evaluate(stored) == "0"
