import warnings

import pytest

from deltaic import DeltaicWarning
from deltaic.testing import tiny_mp4, tiny_png


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A working folder with two inputs. Retired and unverified models are tried quietly."""
    (tmp_path / "fox.png").write_bytes(tiny_png(1))
    (tmp_path / "fox.mp4").write_bytes(tiny_mp4())
    monkeypatch.chdir(tmp_path)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(is retired|yotta/|acme)", DeltaicWarning)
        yield tmp_path
