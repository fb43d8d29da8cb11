"""Reads and writes the versioned JSON files: recordings and samples."""

import json
from pathlib import Path
from typing import TypeVar

import msgspec

from deltaic_capabilities import UsageError

from .._contract.json import encode_json

T = TypeVar("T")


def read_stored(path: Path, shape: type[T], what: str, newest: int) -> T:
    try:
        found = json.loads(path.read_bytes())
        version = found.get("format") if isinstance(found, dict) else None
        if isinstance(version, int) and version > newest:
            raise UsageError(
                f"{path} is in {what} format {version}, and this deltaic reads up to format "
                f"{newest}. Upgrade deltaic."
            )
        return msgspec.convert(found, shape)
    except UsageError:
        raise
    except (ValueError, msgspec.ValidationError) as error:
        raise UsageError(f"{path} is not a valid {what}: {error}") from None


def write_stored(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(msgspec.json.format(encode_json(value), indent=2) + b"\n")
