"""The matrix of models, with a keyboard and on a small screen."""

from playwright.sync_api import expect

from tests.gateway.console.page import VIEWS
from tests.gateway.test_jobs import FLUX, VEO


def test_the_matrix_is_searched_by_capability_with_prices_and_sources(console):
    console.open("models")
    expect(console.row("smart")).to_contain_text("$100.00$300.00")
    expect(console.row("art").filter(has_text=FLUX)).to_contain_text("$0.25 a job")
    console.page.get_by_role("searchbox").fill("FAL veo")
    console.find(".chips summary").click()
    console.field("Reference to video").check()
    expect(console.find("tbody .lines > span")).to_have_text([f"{VEO}/reference-to-video"])
    console.find("tbody tr").click()
    expect(console.find(".facts li").first).to_contain_text("Over fal-queue. Source: ")
    console.page.get_by_role("link", name="Try in the playground").click()
    expect(console.field("Model")).to_have_value(f"{VEO}/reference-to-video")
    expect(console.field("Task")).to_have_value("reference-to-video")


def test_thousands_of_models_make_a_short_page_with_few_tab_stops(console, gateway):
    real = gateway.get("/inspector/matrix").json()

    def page_of_models(route):
        start = int(route.request.url.rpartition("=")[2])
        rows = [real["rows"][0] | {"name": f"model-{start + at}"} for at in range(3000)]
        following = start + 3000 if start < 6000 else None
        route.fulfill(json=real | {"rows": rows, "total": 9000, "next": following})

    console.page.route("**/inspector/matrix*", page_of_models)
    console.open("models")
    expect(console.find(".page-head")).to_contain_text("9,000 of 9,000 models")
    expect(console.find("tbody tr")).to_have_count(50)
    stops = console.find(":is(a, button, input, select, summary):not([tabindex='-1'])")
    assert stops.count() < 25

    console.page.get_by_role("searchbox").fill("model-899")
    console.find(".chips summary").focus()
    for key in ("Tab", "End", "ArrowUp", "Enter"):
        console.page.keyboard.press(key)
    expect(console.find("dialog h2")).to_have_text("model-8998")
    console.page.keyboard.press("Escape")
    expect(console.row("model-8998").get_by_role("button")).to_be_focused()


def test_every_view_fits_390_pixels_and_the_matrix_has_names_beside_facts(console, gateway):
    gateway.chat(gateway.new_key(name="k" * 200), model="m" * 200)
    console.page.set_viewport_size({"width": 390, "height": 844})
    console.open("overview")
    too_wide = "all => all.filter(each => each.getBoundingClientRect().right > 390).length"
    for view in VIEWS:
        console.go(view)
        expect(console.find(".loading")).to_have_count(0)
        assert console.find(".card, th, td, button, input").evaluate_all(too_wide) == 0, view
    row = console.find("tbody tr").first
    for part in ("th", "[data-title=Input]", "[data-title=Tools] .mark.supported"):
        expect(row.locator(part)).to_be_in_viewport(ratio=1)
