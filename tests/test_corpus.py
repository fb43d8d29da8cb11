"""Real recordings, read in place."""

import subprocess
import sys

import pytest

from tests.support import SHARED, needs_corpus


@needs_corpus
@pytest.mark.parametrize("flags", [[], ["--cuts"]], ids=["whole", "cut"])
def test_every_recording_holds(flags):
    command = [sys.executable, SHARED / "check_corpus.py", SHARED / "corpus", SHARED / "quirks"]
    run = subprocess.run([*command, *flags], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
