"""Reads the JSON that people give to commands."""

import json
from pathlib import Path
from typing import Any

from deltaic_capabilities import UsageError


def parse_json(data: str | bytes, place: object) -> Any:
    try:
        return json.loads(data)  # Given bytes, it knows a BOM and UTF-16.
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{place} is not JSON: {error}") from None


def read_json(path: Path) -> Any:
    return parse_json(path.read_bytes(), path)
