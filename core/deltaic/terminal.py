"""Printing for commands, a plugin's included. Text from a model or a server stays text."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import msgspec

from ._contract.json import encode_json

if TYPE_CHECKING:
    from rich.console import Console

__all__ = ["console", "plain", "print_json", "print_table"]

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: object) -> str:
    """Text with its control characters spelled out, so that it cannot drive the terminal."""
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", str(text).replace("\r\n", "\n"))


def console(*, stderr: bool = False) -> "Console":
    """A rich console that reads no markup or emoji codes in what it prints."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def print_json(value: object, *, indent: int = 2) -> None:
    """Print JSON. With `indent=-1` it is one compact line."""
    sys.stdout.write(plain(msgspec.json.format(encode_json(value), indent=indent).decode()) + "\n")


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns. Only the last may run past the terminal's width."""
    cells = [["" if c is None else " ".join(plain(c).split()) for c in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(columns, *cells, strict=True)]
    head, *body = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in (columns, *cells))
    print(f"\x1b[1m{head}\x1b[0m" if sys.stdout.isatty() else head, *body, sep="\n")
