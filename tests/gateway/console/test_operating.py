"""The overview, the requests and the keys."""

import re

from playwright.sync_api import expect

from tests.gateway.console.page import CHAT, MARKUP
from tests.gateway.helpers import OWNER


def test_the_overview_charts_the_series_and_shows_a_failing_target(console, gateway):
    gateway.chat(model="anthropic/busy")
    gateway.chat(model="smart")
    points = gateway.admin("GET", "series")["data"]
    console.open("overview")
    for title, name in (("Requests", "requests"), ("Errors", "errors")):
        total = sum(point[name] for point in points)
        expect(console.field(title).locator("strong")).to_have_text(str(total))
    expect(console.field("Latency").locator("strong")).to_have_text(re.compile(r"\d m?s"))
    expect(console.row("anthropic/busy")).to_contain_text(re.compile("Overloaded.*100%"))
    expect(console.row(CHAT)).to_contain_text("Healthy")
    expect(console.field("Spend this month")).to_contain_text(CHAT)

    console.field("Requests").get_by_role("group").focus()
    console.page.keyboard.press("ArrowLeft")
    expect(console.find(".readout b")).to_have_text(str(points[-2]["requests"]))
    console.field("7 days").check()
    expect(console.field("Spend").locator("svg")).to_have_attribute("viewBox", "0 0 168 100")


def test_a_request_is_found_and_opened_to_its_attempts_and_plan(console, gateway):
    id_ = gateway.chat(model="shaky", user=MARKUP).headers["x-request-id"]
    gateway.chat(model="smart")
    console.open("requests")
    search = console.page.get_by_role("searchbox")
    search.fill("no such words")
    expect(console.find(".empty")).to_contain_text("No request matches")
    search.fill("window.scripted=1")
    expect(console.row("shaky")).to_contain_text(["Fallback"])
    console.row(MARKUP).first.click()
    expect(console.find(".attempts li")).to_contain_text(["Too busy.", "Answered"])

    console.page.reload()  # The address holds the search and the open request.
    console.sign_in(OWNER)
    expect(console.find("dialog")).to_contain_text(id_)
    expect(console.find("dialog .plan")).to_contain_text(f"{CHAT} over openai-")
    expect(search).to_have_value("window.scripted=1")


def test_older_requests_are_a_click_away(console, gateway):
    for _ in range(53):
        gateway.chat(model="paged")
    console.open("requests?q=paged")
    expect(console.find("tbody tr")).to_have_count(50)
    console.button("Show older").click()
    expect(console.find("tbody tr")).to_have_count(53)
    expect(console.button("Show older")).to_have_count(0)


def test_a_team_and_a_key_are_made_edited_rotated_and_revoked(console, gateway):
    def secret():
        text = console.find(".secret").inner_text()
        console.button("Done").click()
        return text

    console.open("keys")
    console.button("New team").click()
    console.field("Name").fill("R&D/web")
    console.field("Budget in US dollars").fill("20")
    console.page.keyboard.press("Enter")
    expect(console.row("R&D/web").first).to_contain_text("$0.00 of $20.00")

    console.button("New key").click()
    for label, text in {"Name": "app", "Team": "R&D/web", "Budget in US dollars": "2"}.items():
        console.field(label).fill(text)
    console.field("Expires").fill("soon")
    console.button("Create key").click()
    expect(console.find("dialog .problem")).to_contain_text("Give a duration")
    console.field("Expires").fill("30d")
    console.button("Create key").click()
    first = secret()
    assert gateway.chat(first, model="smart", max_tokens=600).status_code == 200

    id_ = gateway.get("/v1/me", first).json()["id"]
    row = console.row(id_)
    row.click()
    gateway.admin("PATCH", f"keys/{id_}", {"rpm": 77})
    console.field("Budget in US dollars").fill("0.5")
    console.field("Expires").fill("")
    console.button("Save").click()
    expect(row).to_contain_text(re.compile(r"Active.*77 requests.*\$0.25 of \$0.50"))

    row.click()
    console.button("Rotate").click()
    console.button("Rotate key").click()
    second = secret()
    assert [gateway.get("/v1/me", each).status_code for each in (first, second)] == [401, 200]
    row.click()
    console.button("Revoke").click()
    console.button("Revoke key").click()
    expect(row).to_contain_text("Revoked")
    assert gateway.get("/v1/me", second).status_code == 401

    console.page.get_by_role("button", name="R&D/web", exact=True).click()
    console.button("Delete").click()
    console.button("Delete team").click()
    expect(console.row("Delete team R&D/web")).to_be_visible()
