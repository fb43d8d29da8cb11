"""The playground's jobs."""

import re

from playwright.sync_api import expect

from deltaic.testing import tiny_mp4, tiny_png
from tests.gateway.console.page import upload
from tests.gateway.helpers import until
from tests.gateway.test_jobs import VEO


def test_a_job_shows_its_progress_its_image_and_its_charge(chat, simulator):
    card, job = chat.generate(simulator, "text-to-image", "art")
    expect(card.get_by_role("progressbar")).to_be_visible()
    job.finish()
    expect(card.locator(".charge")).to_contain_text("Charged $0.25")
    until(lambda: card.locator("img").evaluate("image => image.naturalWidth"))

    chat.page.locator(".studio [type=file]").set_input_files(
        upload("a.png", "image/png", tiny_png())
    )
    _, job = chat.generate(simulator, "image-edit", "fal/fal-ai/nano-banana-pro/edit")
    assert job.inbound.request.inputs[0].data == tiny_png()


def test_enter_in_job_id_follows_that_job_and_never_submits_another(chat, simulator):
    card, job = chat.generate(simulator, "text-to-video", VEO)
    id_ = card.locator(".job-id code").text_content()
    card.get_by_role("button", name="Detach").click()
    job.finish()
    chat.field("Model").press("Enter")
    chat.field("Job id").fill(id_)
    chat.field("Job id").press("Enter")
    with chat.page.expect_download() as saved:
        chat.page.get_by_role("link", name="Save").click()
    assert saved.value.path().read_bytes() == tiny_mp4()
    assert simulator.jobs[-1] is job
    expect(chat.find(".job-id code")).to_have_text([id_, id_])


def test_a_failed_job_and_a_cancelled_one_say_so(chat, simulator):
    card, job = chat.generate(simulator, "text-to-video", VEO)
    job.stage = "failed"
    expect(card.locator(".answer [role=status]")).to_have_text("Failed")
    expect(card).not_to_contain_text(re.compile("running|queue", re.IGNORECASE))
    expect(card.get_by_role("progressbar")).to_have_count(0)

    card, job = chat.generate(simulator, "text-to-video", VEO)
    expect(chat.find(".job-id")).to_have_count(2)
    card.get_by_role("button", name="Cancel job").click()
    expect(card.locator(".answer [role=status]")).to_have_text("Cancelled")
    expect(card).not_to_contain_text(re.compile("server.error", re.IGNORECASE))
    assert job.stage == "cancelled"
    chat.go("Requests")
    expect(chat.row(VEO).first).to_be_visible()
    expect(chat.row(VEO).filter(has_text="Server error")).to_have_count(1)
