"""Where keys, meters and spend are kept."""

import os
from pathlib import Path

import platformdirs

from deltaic import SettingsError

from ..settings import Settings
from .base import Claim, Denial, Settlement, Spend, Store, StoreError

__all__ = ["Claim", "Denial", "Settlement", "Spend", "Store", "StoreError", "make_store"]


def make_store(settings: Settings, config: Path | None) -> Store:
    """The store that the settings in the file `config` name. It is opened by `async with`."""
    place = settings.store.reveal() if settings.store else ""
    scheme, found, rest = place.partition("://")
    if found and scheme.lower() in ("valkey", "valkeys", "redis", "rediss"):
        from .valkey import ValkeyStore

        return ValkeyStore(f"{scheme.lower()}://{rest}")
    default = platformdirs.user_data_path("deltaic") / "gateway.db"
    path = Path(os.path.expanduser(place or default))
    if config:  # Never the working directory, by which `keys` and `serve` could differ.
        path = config.resolve().parent / path
    if found or not path.is_absolute():
        raise SettingsError(
            "[gateway] store must be a valkey://, valkeys://, redis:// or rediss:// URL, or the "
            "path of a SQLite file. A relative path starts at the settings file, so it needs one."
        )
    from .sqlite import SQLiteStore

    return SQLiteStore(path)
