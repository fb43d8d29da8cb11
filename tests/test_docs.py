"""The manual's examples run, and its links lead somewhere."""

import re
import subprocess
import sys
from importlib.metadata import metadata

import pytest

from scripts import docs
from tests.support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def examples():
    for page in PAGES:
        blocks = re.findall(r"^```python\n(.*?)^```$", page.read_text("utf-8"), re.M | re.S)
        for number, code in enumerate(blocks, 1):
            yield pytest.param(code, id=f"{page.stem}-{number}")


@pytest.mark.parametrize("code", list(examples()))
def test_an_example_runs_and_prints_what_it_says(code, tmp_path):
    (tmp_path / "example.py").write_text(code, "utf-8")
    command = [sys.executable, "example.py"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    for promised in re.findall(r"# prints: (.*)", code):
        assert promised in run.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_generated_parts_are_what_the_code_and_the_manifests_say():
    pages = [page.read_text("utf-8") for page in docs.PAGES]
    marked = [found[2] for page in pages for found in docs.MARKED.finditer(page)]
    assert sorted(marked) == sorted(docs.PARTS)
    for page in pages:
        assert page == docs.generated(page), "Run: python scripts/docs.py"


def test_each_provider_is_installed_by_an_extra_of_its_name():
    extras = metadata("deltaic").get_all("Provides-Extra")
    assert {each.provider for each in docs.manifests()} <= set(extras)
