from deltaic_capabilities import VALUES
from tests.support import ROOT

PAGE = ROOT / "docs/capabilities.md"


def test_every_fact_that_holds_a_value_is_explained():
    assert [name for name in VALUES if f"`{name}`" not in PAGE.read_text("utf-8")] == []
