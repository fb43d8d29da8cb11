import json
import shutil

import pytest

from tests.kit.helpers import edit, install, run
from tests.support import ROOT


@pytest.fixture
def site(tmp_path):
    return install(
        shutil.copytree(ROOT / "examples/local-plugin", tmp_path / "p"), tmp_path / "site"
    )


def test_the_model_continues_a_prompt_with_what_it_learned(site):
    result = run("chat", "ngram/trigram", "The ferry", "--temperature", 0, site=site)
    assert result.stdout == "leaves the harbour at dawn and returns before the evening tide.\n"


def test_the_output_limit_is_a_length_finish_with_real_counts(site):
    result = run("chat", "ngram/trigram", "The ferry", "--max-tokens", 2, "--json", site=site)
    response = json.loads(result.stdout.splitlines()[-1])["response"]
    assert (result.returncode, response["finish_reason"]) == (1, "length")
    assert (response["text"], response["usage"]["output_tokens"]) == ("leaves the", 2)


def test_it_passes_conformance(site):
    result = run("conformance", "ngram", site=site)
    assert (result.returncode, "passed   in_process" in result.stdout) == (0, True), result.stdout


def test_it_fails_conformance_if_it_never_says_why_it_stopped(site):
    edit(site[1] / "deltaic_ngram/__init__.py", "yield ending", "")
    result = run("conformance", "ngram", site=site)
    assert (result.returncode, "failed   in_process" in result.stdout) == (1, True)
