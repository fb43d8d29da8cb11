"""A gateway and a tab in Chromium, which the tests of one file share."""

import json
import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from deltaic.plugin import provider_failure
from deltaic.testing import Reply, Simulator
from tests.gateway.console.page import (
    CHAT,
    MILLISECONDS,
    Console,
    script,
)
from tests.gateway.helpers import UPSTREAM_KEY, in_thread
from tests.gateway.test_jobs import ENDLESS, FLUX


@pytest.fixture(scope="module")
def simulator():
    with Simulator(script, ENDLESS) as running:
        yield running


@pytest.fixture(scope="module")
def gateway(simulator, tmp_path_factory):
    config = tmp_path_factory.mktemp("console") / "gateway.toml"
    with Simulator(Reply(error=provider_failure("Too busy.", status=503))) as busy:
        config.write_text(f"""
        retries = 0
        [providers]
        fal = {{ base_url = "{simulator.url}", api_key = "{UPSTREAM_KEY}" }}
        openai = {{ base_url = "{simulator.url}/v1", api_key = "{UPSTREAM_KEY}" }}
        anthropic = {{ base_url = "{busy.url}", api_key = "{UPSTREAM_KEY}" }}
        [gateway.prices]
        "{CHAT}" = {{ input = 100, output = 300 }}
        "{FLUX}" = {{ job = 0.25 }}
        [gateway.routes]
        smart = "{CHAT}"
        shaky = ["anthropic/busy", "{CHAT}"]
        unsteady = ["anthropic/down", "{CHAT}"]
        art = "{FLUX}"
        [gateway]
        store = {json.dumps(str(config.with_suffix(".db")))}
        """)
        with in_thread(config) as running:
            yield running


@pytest.fixture(scope="module")
def tab(gateway):
    """One tab serves every test, since the console stores nothing in the browser."""
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    arguments = [
        "--disable-gpu",
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=arguments)
        page, faults = browser.new_page(reduced_motion="reduce"), []
        page.set_default_timeout(MILLISECONDS)
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: gateway.url in request.url or faults.append(request.url))
        yield page, faults


@pytest.fixture
def console(tab, gateway):
    """The page may not throw, break its own policy, or ask anything of another origin."""
    page, faults = tab
    faults.clear()
    page.set_viewport_size({"width": 1280, "height": 720})
    yield Console(page, gateway.url)
    page.unroute_all()
    page.goto(f"{gateway.url}/health")
    assert not faults


@pytest.fixture
def chat(console):
    console.open("playground")
    expect(console.field("Model")).to_have_value("smart")
    return console
