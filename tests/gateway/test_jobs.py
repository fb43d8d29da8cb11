"""Images and video through the gateway, against the simulator."""

import base64
import json
import tracemalloc
from contextlib import ExitStack

import httpx
import pytest

import deltaic
from deltaic.plugin import Job
from deltaic.testing import Answer, ScriptedJob, Simulator, tiny_mp4, tiny_png
from deltaic_gateway.app import create_app
from tests.gateway.helpers import (
    OWNER,
    UPSTREAM_KEY,
    in_process,
    in_thread,
    read_events,
    until,
)

FLUX, VEO = "fal/fal-ai/flux/dev", "fal/fal-ai/veo3.1"
GOOGLE_VEO = "google/veo-3.1-lite-generate-preview"
PNG = {"kind": "image", "media_type": "image/png", "data": base64.b64encode(tiny_png()).decode()}
MP4 = {"kind": "video", "media_type": "video/mp4", "data": base64.b64encode(tiny_mp4()).decode()}
QUICK, ENDLESS = ScriptedJob(polls=0), ScriptedJob(polls=10**6)


def media_settings(simulator, folder, extra=""):
    config = folder / "gateway.toml"
    config.write_text(f"""
    retries = 0
    [providers]
    fal = {{ base_url = "{simulator.url}", api_key = "{UPSTREAM_KEY}" }}
    yotta = {{ base_url = "{simulator.url}", api_key = "{UPSTREAM_KEY}" }}
    google = {{ base_url = "{simulator.url}", api_key = "{UPSTREAM_KEY}" }}
    openai = {{ base_url = "{simulator.url}/v1", api_key = "{UPSTREAM_KEY}" }}
    [gateway.prices]
    "{FLUX}" = {{ job = 0.25 }}
    [gateway.routes]
    art = ["{VEO}", "{FLUX}"]
    [gateway]
    store = {json.dumps(str(folder / "gateway.db"))}
    {extra}
    """)
    return config


@pytest.fixture
def studio(tmp_path):
    """Starts a simulator with a script, and a gateway in front of it."""
    with ExitStack() as stack:

        def start(*script, extra="", running=in_thread):
            simulator = stack.enter_context(Simulator(*script))
            config = media_settings(simulator, tmp_path, extra)
            return simulator, stack.enter_context(running(config))

        yield start


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with (
        Simulator(QUICK) as simulator,
        in_thread(media_settings(simulator, tmp_path_factory.mktemp("media"))) as gateway,
    ):
        yield simulator, gateway


def submit(gateway, key=OWNER, model=FLUX, **more):
    return gateway.post("/v1/generate", {"model": model, "prompt": "A kite", **more}, key)


def events_of(reply):
    assert reply.status_code == 200, reply.text
    return list(read_events(reply.text.split("\n")))


def result_of(reply):
    ending = events_of(reply)[-1]
    assert ending["event_type"] == "finish", ending
    return ending["response"]["parts"][-1]


def job_of(events):
    return next(each["job_id"] for each in events if each["event_type"] == "progress")


def submit_and_leave(gateway, key):
    with gateway.open("/v1/generate", {"model": FLUX, "prompt": "A kite"}, key) as reply:
        return job_of(read_events(reply.iter_lines()))


@pytest.mark.parametrize(
    ("task", "model", "inputs"),
    [
        ("text-to-image", FLUX, []),
        ("image-edit", "fal/fal-ai/nano-banana-pro/edit", [PNG]),
        ("text-to-video", VEO, []),
        ("image-to-video", f"{VEO}/image-to-video", [PNG]),
        ("reference-to-video", f"{VEO}/reference-to-video", [PNG, PNG]),
        ("video-edit", "fal/decart/lucy-edit/fast", [MP4]),
        ("text-to-video", "yotta/wan3.0-t2v", []),
        ("text-to-video", GOOGLE_VEO, []),
    ],
)
def test_each_task_ends_in_a_real_file_and_shows_nothing_of_the_upstream(
    shared, task, model, inputs
):
    simulator, gateway = shared
    reply = submit(gateway, model=model, task=task, inputs=inputs)
    file = gateway.get(result_of(reply)["url"])

    job = simulator.jobs[-1]
    assert (job.inbound.request.task, len(job.inbound.request.inputs)) == (task, len(inputs))
    assert file.content == (tiny_mp4() if "video" in task else tiny_png())
    assert file.headers["content-disposition"].startswith("attachment")
    assert file.headers["x-content-type-options"] == "nosniff"
    ids = job_of(events_of(reply)), result_of(reply)["url"]
    decoded = [base64.urlsafe_b64decode(each.partition("_")[2] + "==") for each in ids]
    seen = f"{reply.text} {reply.headers} {file.headers} {decoded}"
    assert not [each for each in (UPSTREAM_KEY, "127.0.0.1", job.id) if each in seen]


def test_an_image_that_comes_in_the_providers_reply_is_in_the_event(shared):
    part = result_of(submit(shared[1], model="openai/gpt-image-2"))
    assert base64.b64decode(part["data"]) == tiny_png()


def test_a_result_is_an_input_for_its_own_key_alone(shared):
    simulator, gateway = shared
    image = result_of(submit(gateway))
    upstream_url = simulator.jobs[-1].url
    request = {"model": f"{VEO}/image-to-video", "inputs": [image]}
    assert submit(gateway, gateway.key(), **request).status_code == 404
    assert result_of(submit(gateway, **request))["kind"] == "video"
    assert simulator.jobs[-1].inbound.request.inputs[0].url == upstream_url


def test_an_image_in_a_chat_answer_is_served_too_and_never_as_a_page(studio):
    simulator, gateway = studio("Hi")
    delta = {"images": [{"image_url": {"url": f"{simulator.url}/a.svg"}}]}
    chunk = json.dumps({"choices": [{"index": 0, "delta": delta, "finish_reason": "stop"}]})
    stream = f"data: {chunk}\n\ndata: [DONE]\n\n".encode()
    simulator.mount("/completions", lambda _: Answer(stream, content_type="text/event-stream"))
    simulator.mount("/a.svg", lambda _: Answer(b"<svg/>", content_type="image/svg+xml"))

    events = gateway.events(model="openai/m", protocol="openai-chat")
    message = events[-1]["response"]["message"]
    file = gateway.get(message["content"][0]["url"])
    assert "127.0.0.1" not in str(events)
    assert (file.text, file.headers["content-type"]) == ("<svg/>", "application/octet-stream")
    user = {"role": "user", "content": "Again"}
    gateway.events(model="openai/m", protocol="openai-chat", messages=[user, message, user])


def test_a_route_skips_a_target_that_lacks_the_task_and_a_key_keeps_to_its_routes(shared):
    _, gateway = shared
    key = gateway.key("--route", "art")
    reply = submit(gateway, key, "art", task="text-to-image")
    assert reply.headers["x-deltaic-target"] == FLUX
    again = gateway.get(f"/v1/jobs/{job_of(events_of(reply))}", key)
    assert events_of(again)[0]["requested_model"] == "art"
    assert gateway.get(result_of(again)["url"], key).content == tiny_png()
    assert submit(gateway, key).status_code == 403


def test_only_the_key_that_made_a_job_follows_cancels_or_downloads_it(shared):
    simulator, gateway = shared
    key = gateway.key()
    reply = submit(gateway, key)
    job, url = job_of(events_of(reply)), result_of(reply)["url"]
    own = Job(FLUX, "fal-queue", "text-to-image", simulator.jobs[-1].id).id
    sent = len(simulator.requests)

    for other, status in ((gateway.key(), 404), (OWNER, 404), (None, 401)):
        assert gateway.get(f"/v1/jobs/{job}", other).status_code == status
        assert gateway.post(f"/v1/jobs/{job}/cancel", {}, other).status_code == status
        assert gateway.get(url, other).status_code == status
    for path in (f"/v1/jobs/{own}", f"/v1/jobs/{job[:-3]}", f"/v1/files/{job}", "/v1/files/é"):
        assert gateway.get(path, key).status_code == 404
    assert "format 2" in gateway.get(url.replace("gwfile1", "gwfile2"), key).text
    assert len(simulator.requests) == sent


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        (lambda url: {"inputs": [__file__]}, "inputs[0]"),
        (lambda url: {"inputs": [{"kind": "image", "url": f"file://{__file__}"}]}, "stored file"),
        (lambda url: {"inputs": [{"kind": "image", "url": f"{url}/files/a.png"}]}, "stored file"),
        (lambda url: {"inputs": [{"kind": "image"}]}, "exactly one"),
        (lambda url: {"provider_options": {"fal": {"num_images": 4}}}, "num_images"),
        (lambda url: {"provider_headers": {}}, "provider_headers"),
        (lambda url: {"task": "text-to-imag"}, "text-to-image"),
        (lambda url: {"task": "text-to-video"}, "refusal"),
        (lambda url: {"prompt": " "}, "prompt"),
    ],
)
def test_a_bad_request_is_refused_by_name_with_nothing_sent(shared, fields, named):
    simulator, gateway = shared
    sent = len(simulator.requests)
    reply = submit(gateway, **fields(simulator.url))
    assert (reply.status_code, len(simulator.requests)) == (400, sent)
    assert named in reply.text


@pytest.mark.parametrize(
    "model",
    [f"{VEO}/image-to-video", "openai/gpt-image-2", GOOGLE_VEO],
)
def test_the_gateway_never_opens_an_inputs_url(shared, model):
    with Simulator() as elsewhere:
        image = {"kind": "image", "media_type": "image/png", "url": f"{elsewhere.url}/a.png"}
        assert submit(shared[1], model=model, inputs=[image]).status_code in (200, 400)
        assert not elsewhere.requests


def test_a_job_outlives_its_connection_and_its_gateway_and_is_charged_once(tmp_path):
    with Simulator(ENDLESS) as simulator:
        config = media_settings(simulator, tmp_path)
        with in_thread(config) as first:
            key = first.key("--budget", "0.25")
            job = submit_and_leave(first, key)
            assert until(first.spent)["estimated"] == 1
            body = {"model": FLUX, "prompt": "A kite"}
            assert first.post("/v1/generate", body, last_event_id="req_0:1").status_code == 400
        [upstream] = simulator.jobs
        assert upstream.stage in ("queued", "running")
        upstream.finish()
        with in_thread(config) as second:
            assert submit(second, key).status_code == 402
            url = result_of(second.get(f"/v1/jobs/{job}", key))["url"]
            assert second.get(url, key).content == tiny_png()
            assert (second.spent()["cost"], len(simulator.jobs)) == (0.25, 1)


def test_cancel_stops_the_job_upstream(studio):
    simulator, gateway = studio(ENDLESS)
    job = submit_and_leave(gateway, OWNER)
    assert gateway.post(f"/v1/jobs/{job}/cancel", {}).json()["outcome"] == "requested"
    assert simulator.jobs[0].stage == "cancelled"


def test_a_shutdown_does_not_invite_a_second_job(studio):
    _, gateway = studio(ENDLESS, extra="drain_seconds = 0", running=in_process)
    with gateway.open("/v1/generate", {"model": FLUX, "prompt": "A kite"}) as reply:
        gateway.process.terminate()
        *_, ending = read_events(reply.iter_lines())
    assert not ending["error"]["retryable"]
    assert "do not submit it again" in ending["error"]["message"]


def test_a_budget_needs_a_price_for_the_job_and_a_rate_counts_it(shared):
    _, gateway = shared
    key = gateway.key("--budget", "100", "--rpm", "1")
    for model in (VEO, "openai/gpt-image-2"):
        reply = submit(gateway, key, model)
        assert (reply.status_code, "no price" in reply.text) == (403, True)
    assert [submit(gateway, key).status_code for _ in range(2)] == [200, 429]


@pytest.mark.parametrize(
    ("fault", "status", "cost"),
    [("busy", 429, 0), ("lost_submit", 502, 0.25), ("failed", 200, 0.25)],
)
def test_only_a_job_that_was_turned_away_is_free_and_may_be_retried(studio, fault, status, cost):
    simulator, gateway = studio(ScriptedJob(polls=0, fault=fault))
    reply = submit(gateway)
    error = (events_of(reply)[-1] if status == 200 else reply.json())["error"]
    assert (reply.status_code, gateway.spent()["cost"]) == (status, cost)
    assert (error["retryable"], len(simulator.jobs)) == (not cost, bool(cost))


def test_a_short_download_is_an_error_for_the_client(studio):
    _, gateway = studio(ScriptedJob(polls=0, size=5_000_000, fault="short_download"))
    url = result_of(submit(gateway))["url"]
    with pytest.raises(httpx.RemoteProtocolError):
        gateway.get(url)


def test_a_download_takes_constant_memory_and_stops_when_the_client_leaves(studio):
    size = 100_000_000
    _, gateway = studio(ScriptedJob(polls=0, size=size), ScriptedJob(polls=0, size=10**12))
    whole, endless = (result_of(submit(gateway))["url"] for _ in range(2))
    tracemalloc.start()
    try:
        with gateway.http.stream("GET", whole, headers={"x-api-key": OWNER}) as reply:
            assert sum(map(len, reply.iter_raw())) == size
        assert tracemalloc.get_traced_memory()[1] < size / 5
    finally:
        tracemalloc.stop()
    with gateway.http.stream("GET", endless, headers={"x-api-key": OWNER}) as reply:
        next(reply.iter_raw())
    until(lambda: "deltaic_open_streams 0" in gateway.get("/metrics").text)


def test_half_a_price_stops_the_gateway_at_start(tmp_path):
    config = tmp_path / "gateway.toml"
    config.write_text('[providers.fake]\n[gateway.prices]\n"fake/a" = { input = 1, job = 1 }')
    with pytest.raises(deltaic.SettingsError, match=r"fake/a.*`output`"):
        create_app(deltaic.AsyncClient(config=config), OWNER)


def test_the_openapi_document_describes_jobs(shared):
    document = shared[1].get("/openapi.json").json()
    assert {"/v1/generate", "/v1/jobs/{job_id}", "/v1/files/{file_id}"} < set(document["paths"])
    assert "inputs" in document["components"]["schemas"]["GenerateRequest"]["properties"]
