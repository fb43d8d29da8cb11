"""The manual's tables come from the code: `python -m tests.capabilities.test_docs` writes them."""

import re
import textwrap
from itertools import groupby

from deltaic_capabilities import CAPABILITIES, STRATEGIES, VALUES
from tests.support import ROOT

PAGE = ROOT / "docs/capabilities.md"


def table(columns, rows):
    lines = [f"| {' | '.join(row)} |" for row in (columns, *rows)]
    return "\n".join([lines[0], "|---" * len(columns) + "|", *lines[1:]])


def code(names):
    return ", ".join(f"`{name}`" for name in names)


def generated():
    by_need = sorted(STRATEGIES, key=lambda each: each.need)
    ways = {need: list(group) for need, group in groupby(by_need, lambda each: each.need)}
    plain = [need for need in ways if [each.kind for each in ways[need]] == ["native", "dropped"]]
    strategies = (
        (code([each.need]), code([each.name]), each.kind, code(each.uses), each.does)
        for each in by_need
        if each.need not in plain
    )
    return {
        "vocabulary": table(
            ("Capability", "Meaning"), ((code([k]), v) for k, v in CAPABILITIES.items())
        ),
        "strategies": table(("Need", "Strategy", "Kind", "Relies on", "What happens"), strategies),
        "plain needs": textwrap.fill(code(plain) + ".", 100),
    }


def up_to_date(text):
    for name, block in generated().items():
        text, count = re.subn(
            rf"(?s)(?<=<!-- {name} -->\n).*(?=<!-- /{name} -->)", block + "\n", text
        )
        assert count == 1
    return text


def test_the_generated_tables_match_the_code():
    text = PAGE.read_text("utf-8")
    assert text == up_to_date(text)


def test_every_fact_that_holds_a_value_is_explained():
    assert [name for name in VALUES if f"`{name}`" not in PAGE.read_text("utf-8")] == []


if __name__ == "__main__":
    PAGE.write_text(up_to_date(PAGE.read_text("utf-8")), "utf-8", newline="\n")
