"""Reports what has been spent."""

import asyncio
import datetime
from collections.abc import Iterable, Sequence
from operator import add, attrgetter, sub
from typing import Any

from deltaic import UsageError

from ..accounting.reservation import TAG_SEPARATOR
from ..store import Store
from ..store.records import LABELLED_SPEND, NANO, SPEND, SPEND_SUMS, Total

LABELS = ("day", "key", "team", "model", "operation", "user", "tag")
USUAL_LABELS = LABELS[:4]
COLUMNS = (*SPEND_SUMS[:-1], "cost")

_Row = tuple[tuple[str, ...], Sequence[int]]
_Place = tuple[str, tuple[str, ...]]
"""A day, which is empty where days are not told apart, and a total's labels."""
_Sums = dict[_Place, Sequence[int]]


def read_labels(by: Iterable[str]) -> list[str]:
    """Read what to group by. Each text may name several labels, with commas between."""
    names = (name.strip().lower() for each in by for name in each.split(","))
    labels = list(dict.fromkeys({"tags": "tag", "end_user": "user"}.get(n, n) for n in names if n))
    if strangers := set(labels) - set(LABELS):
        raise UsageError(f"`by` takes {', '.join(LABELS)}, and not {min(strangers)!r:.60}.")
    return labels or list(USUAL_LABELS)


async def spend_report(
    store: Store,
    labels: Sequence[str],
    since: datetime.date = datetime.date.min,
    until: datetime.date = datetime.date.max,
    **only: str | None,
) -> list[dict[str, Any]]:
    """Return a row for each group. By tag, a request counts once under each of its tags.

    Args:
        store: The store to read.
        labels: What to group by.
        since: The first day, in UTC.
        until: The last day.
        **only: The value that a label must have.
    """
    wanted = {name: value for name, value in only.items() if value is not None}
    used = {*labels, *wanted}
    totals = await store.totals(SPEND, since.isoformat(), until.isoformat())
    every: _Sums = {}
    labelled: _Sums = {}
    await asyncio.to_thread(_add_up, every, totals, "day" in used)
    # These are read a day at a time, so that memory grows with the users and not with the days.
    for day in set(map(attrgetter("period"), totals)) if used & {"user", "tag"} else ():
        totals = await store.totals(LABELLED_SPEND, day, day)
        await asyncio.to_thread(_add_up, labelled, totals, "day" in used)
    groups = await asyncio.to_thread(_group, _rows(every, labelled, "tag" in used), labels, wanted)
    return [
        dict(zip((*labels, *COLUMNS), (*group, *sums[:-1], sums[-1] / NANO), strict=True))
        for group, sums in sorted(groups.items())
        if any(sums)
    ]


def _add_up(rows: _Sums, totals: list[Total], by_day: bool) -> None:
    for total in totals:
        row = total.period if by_day else "", total.labels
        earlier = rows.get(row)
        rows[row] = tuple(map(add, earlier, total.sums)) if earlier else total.sums


def _rows(every: _Sums, labelled: _Sums, by_tag: bool) -> Iterable[_Row]:
    """Spend with no user and no tag is what is left of the whole once the labelled is taken out."""
    taken: dict[_Place, list[Sequence[int]]] = {}
    for (day, labels), sums in labelled.items():
        shared, (user, tags) = labels[:-2], labels[-2:]
        taken.setdefault((day, shared), []).append(sums)
        for tag in tags.split(TAG_SEPARATOR) if by_tag else ("",):
            yield (day, *shared, user, tag), sums
    for (day, labels), sums in every.items():
        if parts := taken.get((day, labels)):
            labelled_sums = map(sum, zip(*parts, strict=True))
            sums = [max(each, 0) for each in map(sub, sums, labelled_sums)]
        yield (day, *labels, "", ""), sums


def _group(
    rows: Iterable[_Row], labels: Sequence[str], wanted: dict[str, str]
) -> dict[tuple[str, ...], list[int]]:
    positions = [LABELS.index(name) for name in labels]
    conditions = [(LABELS.index(name), value) for name, value in wanted.items()]
    groups: dict[tuple[str, ...], list[Sequence[int]]] = {}
    for row, sums in rows:
        if not conditions or all(row[position] == value for position, value in conditions):
            groups.setdefault(tuple([row[each] for each in positions]), []).append(sums)
    return {group: list(map(sum, zip(*sums, strict=True))) for group, sums in groups.items()}
