"""The inspector page, in Chromium."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect, sync_playwright

from deltaic.plugin import provider_failure
from deltaic.testing import Reply, ScriptedCall, Simulator, tiny_mp4, tiny_png
from tests.gateway.helpers import OWNER, WEATHER, in_thread, until
from tests.gateway.test_jobs import ENDLESS, VEO, media_settings

pytestmark = pytest.mark.xdist_group("inspector")

CHAT = "openai/gpt-6.2-sol"
MARKUP = '<img src=x onerror="window.scripted=1"><script>window.scripted=1</script>'
TOOLS = json.dumps([{"name": "weather", "parameters": WEATHER}])
REPLIES = {
    "call": Reply("Let me look.", [ScriptedCall("weather", {"city": "Oslo"})]),
    "cut": Reply("Half an", finish=None),
    "stall": Reply("Half an", fault="stall"),
    "json": Reply('{"city": "Oslo"}'),
    "markup": Reply(MARKUP, [ScriptedCall(MARKUP, {"city": MARKUP})], reasoning=MARKUP),
    "markup error": Reply(error=provider_failure(MARKUP, status=400)),
}


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with (
        Simulator(lambda request: REPLIES[request.prompt], ENDLESS) as simulator,
        in_thread(media_settings(simulator, tmp_path_factory.mktemp("inspector"))) as gateway,
    ):
        yield simulator, gateway


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    offline = [
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=offline)


@pytest.fixture
def locked(browser, servers):
    """The page. It may not throw, break its own policy, or ask anything of another origin."""
    url, faults = servers[1].url, []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: url in request.url or faults.append(request.url))
        page.goto(f"{url}/inspector")
        yield page
    assert not faults


@pytest.fixture
def page(locked):
    unlock(locked, OWNER)
    return locked


def unlock(page, key):
    page.get_by_label("Gateway key").fill(key)
    page.keyboard.press("Enter")


def ask(page, prompt, button="Send", **json_fields):
    chat = page.locator("#chat")
    chat.get_by_label("Model").fill(CHAT)
    chat.get_by_label("Prompt").fill(prompt)
    for name, text in json_fields.items():
        chat.get_by_text(name, exact=True).click()
        chat.get_by_label(name).fill(text)
    chat.get_by_role("button", name=button).click()
    return chat


def state(bench):
    return expect(bench.locator(".answer").get_by_role("status"))


def test_there_is_no_data_without_a_key_and_a_key_sees_only_its_routes(locked, servers):
    gateway = servers[1]
    assert gateway.get("/inspector/matrix", None).status_code == 401
    unlock(locked, "wrong")
    expect(locked.get_by_role("alert")).to_contain_text("unknown")
    with ThreadPoolExecutor() as pool:  # Playwright holds this thread's event loop.
        unlock(locked, pool.submit(gateway.key, "--route", "art").result())
    locked.get_by_role("link", name="Capabilities").click()
    expect(locked.locator("tbody tr")).to_have_count(2)
    assert locked.evaluate("localStorage.length + sessionStorage.length + document.cookie") == "0"


def test_an_answer_is_shown_with_its_call_plan_and_events(page):
    chat = ask(page, "call", Tools=TOOLS)
    state(chat).to_have_text("tool_calls")
    expect(chat.locator(".part")).to_contain_text(["Let me look.", '"city": "Oslo"'])
    expect(chat.locator(".step")).to_contain_text(["streaming", "tools"])
    expect(chat.locator(".events code")).to_contain_text(["start", "tool_call", "finish"])
    chat.locator(".events summary").last.click()
    expect(chat.locator(".events pre").last).to_contain_text('"finish_reason": "tool_calls"')


def test_a_schema_and_options_reach_the_provider(page, servers):
    chat = ask(page, "json", Schema=json.dumps(WEATHER), Options='{"max_tokens": 77}')
    state(chat).to_have_text("stop")
    request = servers[0].requests[-1].request
    assert (request.max_tokens, request.schema.json_schema["required"]) == (77, ["city"])


def test_a_plan_a_refusal_and_bad_json_send_nothing(page, servers):
    sent = len(servers[0].requests)
    chat = ask(page, "call", "Plan only")
    expect(chat.locator(".plan")).to_contain_text(f"{CHAT} over openai-")
    ask(page, "call", Options='{"require": ["text-to-video"]}')
    state(chat).to_have_text("refused")
    expect(chat.locator(".plan")).to_contain_text("text-to-video")
    ask(page, "call", Tools="[")
    expect(chat.locator(".problem")).to_contain_text("Tools is not valid JSON")
    assert len(servers[0].requests) == sent


def test_half_an_answer_never_looks_whole(page, servers):
    chat = ask(page, "cut")
    state(chat).to_have_text("cut")
    ask(page, "stall")
    state(chat).to_have_text("streaming")
    chat.get_by_role("button", name="Stop").click()
    state(chat).to_have_text("stopped before the end")
    assert servers[0].requests[-1].hung_up.wait(10)
    page.route("**/v1/stream", lambda route: route.fulfill(body=": keep-alive\n\n"))
    expect(ask(page, "call").get_by_role("alert")).to_contain_text("no ending")


def test_a_models_text_stays_text(page):
    chat = ask(page, "markup", Tools=TOOLS)
    expect(chat.locator(".part")).to_contain_text([MARKUP] * 3)
    expect(chat.locator(".part").last).to_contain_text("invalid")
    chat.locator(".events summary").last.click()
    assert chat.locator("img, script").count() == 0
    expect(ask(page, "markup error").get_by_role("alert")).to_have_text(MARKUP)
    assert page.evaluate("window.scripted") is None


def test_the_policy_forbids_markup_from_strings(browser, servers):
    with browser.new_page() as page:
        policy = page.goto(f"{servers[1].url}/inspector").headers["content-security-policy"]
        assert "default-src 'none'" in policy
        assert "unsafe" not in policy
        with pytest.raises(Exception, match="TrustedHTML"):
            page.evaluate("document.body.innerHTML = '<b>'")


def test_the_matrix_filters_by_name_and_capability_and_cites_its_facts(page):
    page.get_by_role("link", name="Capabilities").click()
    page.get_by_label("Filter models").fill("FAL veo")
    page.get_by_role("button", name="reference-to-video", exact=True).click()
    expect(page.locator("tbody th")).to_have_text([f"{VEO}/reference-to-video"])
    page.get_by_label("reference-to-video: supported").click()
    expect(page.locator(".fact")).to_contain_text("over fal-queue. Source: ")


def generate(page, simulator, task, model):
    made = len(simulator.jobs)
    media = page.locator("#media")
    media.get_by_label("Task").select_option(task)
    media.get_by_label("Model").fill(model)
    media.get_by_label("Prompt").fill("A kite")
    media.get_by_role("button", name="Generate").click()
    expect(media.get_by_role("progressbar")).to_be_visible()
    [job] = simulator.jobs[made:]
    return media, job


def test_a_job_shows_its_progress_and_its_image(page, servers):
    page.get_by_role("link", name="Media").click()
    file = {"name": "a.png", "mimeType": "image/png", "buffer": tiny_png()}
    page.get_by_label("Inputs").set_input_files(file)
    media, job = generate(page, servers[0], "image-edit", "fal/fal-ai/nano-banana-pro/edit")
    job.finish()
    state(media).to_have_text("stop")
    assert job.inbound.request.inputs[0].data == tiny_png()
    until(lambda: media.locator("img").evaluate("image => image.naturalWidth"))


def test_a_video_job_is_left_followed_and_saved_and_another_is_cancelled(page, servers):
    page.get_by_role("link", name="Media").click()
    media, job = generate(page, servers[0], "text-to-video", VEO)
    media.get_by_role("button", name="Detach").click()
    job.finish()
    media.get_by_role("button", name="Follow").click()
    with page.expect_download() as saved:
        media.get_by_role("link", name="Save").click()
    assert saved.value.path().read_bytes() == tiny_mp4()
    until(lambda: media.locator("video").evaluate("video => video.videoWidth"))

    media, job = generate(page, servers[0], "text-to-video", VEO)
    media.get_by_role("button", name="Cancel job").click()
    expect(media.locator(".note")).to_contain_text("asked to stop")
    assert job.stage == "cancelled"
