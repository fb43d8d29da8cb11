"""Reads the files and the options that people give to commands."""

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


def read_tools(path: Path) -> list[dict[str, Any]]:
    match read_json(path):
        case {"tools": list(found)} | list(found) if all(isinstance(t, dict) for t in found):
            return found
        case {"name": _} | {"function": _} as one:
            return [dict(one)]
    raise UsageError(f'{path} must hold a list of {{"name", "description", "parameters"}} objects.')


def read_schema(path: Path) -> dict[str, Any]:
    if isinstance(found := read_json(path), dict):
        return found
    raise UsageError(f"{path} must hold a JSON Schema, which is an object.")


def read_reasoning(word: str) -> bool | int | str:
    switches = {"on": True, "true": True, "off": False, "false": False}
    return int(word) if word.isdecimal() else switches.get(word.lower(), word.lower())
