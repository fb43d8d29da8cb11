"""Writes figures as Markdown tables and as a chart."""

import re
from collections.abc import Sequence
from html import escape
from pathlib import Path

from .figures import Figure

DOCS = Path(__file__).parent.parent / "docs"


def number(value: float) -> str:
    places = 0 if value >= 100 or isinstance(value, int) else 1 if value >= 1 else 2
    return f"{value:,.{places}f}"


def _compared(ratio: float) -> str:
    if 0.995 < ratio < 1.05:
        return "level"
    return f"{ratio:.1f}× less" if ratio >= 1 else f"{1 / ratio:.2f}× as much"


def table(figures: Sequence[Figure]) -> str:
    lines = ["| Workload | Unit | deltaic | Beside | Ratio | Target |", "|---|---|--:|--:|--:|---|"]
    for each in figures:
        beside = ratio = target = ""
        if each.theirs and each.ratio:
            beside, ratio = f"{each.peer} {number(each.theirs)}", _compared(each.ratio)
            if each.target:
                verdict = "met" if each.ratio >= each.target else "**missed**"
                target = f"{'no more' if each.target == 1 else _compared(each.target)}: {verdict}"
        lines.append(
            f"| {each.name} | {each.unit} | {number(each.ours)} | {beside} | {ratio} | {target} |"
        )
    return "\n".join(lines)


def write_section(name: str, text: str) -> None:
    """Replace what stands between a section's markers in docs/performance.md."""
    page = DOCS / "performance.md"
    between = re.compile(f"(?<=<!-- {name} -->\n).*?(?=<!-- /{name} -->)", re.DOTALL)
    page.write_text(between.sub(lambda _: text + "\n", page.read_text("utf-8")), "utf-8")


def write_chart(figures: Sequence[Figure]) -> None:
    """Bars of deltaic's cost as a share of the SDK's, each with a tick at its target."""
    left, width, step = 330, 400, 22
    height = 56 + step * len(figures)
    shapes = [
        f'<rect width="{left + width + 30}" height="{height}" fill="#fff"/>',
        '<text x="12" y="22" font-weight="bold">Cost as a share of the official SDK\'s. '
        "Shorter is better; a tick marks the target.</text>",
    ]
    for row, each in enumerate(figures):
        y, share = 40 + row * step, 1 / (each.ratio or 1)
        bar, tick = width * min(share, 1), left + width / (each.target or 1)
        colour = "#2f6fde" if share <= 1 / (each.target or 1) else "#d9822b"
        shapes += [
            f'<text x="{left - 8}" y="{y + 12}" text-anchor="end">{escape(each.name)}</text>',
            f'<rect x="{left}" y="{y}" width="{width}" height="15" fill="#e8eaee"/>',
            f'<rect x="{left}" y="{y}" width="{bar:.1f}" height="15" fill="{colour}"/>',
            f'<rect x="{tick - 1:.1f}" y="{y - 2}" width="2" height="19" fill="#222"/>',
            f'<text x="{left + width - 4}" y="{y + 12}" text-anchor="end">{share:.0%}</text>',
        ]
    size = f'width="{left + width + 30}" height="{height}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    )
    (DOCS / "performance.svg").write_text("\n".join([head, *shapes, "</svg>\n"]), "utf-8")
