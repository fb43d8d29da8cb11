"""A measurement beside its peer's, and the way that both are taken."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Figure:
    name: str
    unit: str
    ours: float
    theirs: float | None = None
    peer: str = ""
    target: float | None = None
    """The least that `theirs / ours` should be."""

    def __post_init__(self) -> None:
        print(
            f"{self.name}: {self.ours:.4g} beside {self.theirs or 0:.4g} {self.unit}",
            file=sys.stderr,
        )

    @property
    def ratio(self) -> float | None:
        return None if self.theirs is None else self.theirs / self.ours


def alternate(rounds: int, *sides: Callable[[], float]) -> list[float]:
    """Each side's median. The sides take turns, so that a change in the machine hits them alike."""
    runs = [[side() for side in sides] for _ in range(rounds)]
    return [median(column) for column in zip(*runs, strict=True)]
