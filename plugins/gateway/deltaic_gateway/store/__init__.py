"""Where keys, meters and spend are kept."""

import os
from pathlib import Path

import platformdirs

from deltaic import SettingsError

from ..settings import Settings
from .base import Claim, Denial, Settlement, Spend, Store, StoreError

__all__ = ["Claim", "Denial", "Settlement", "Spend", "Store", "StoreError", "make_store"]


def make_store(settings: Settings) -> Store:
    """The store that the settings name. It is opened by `async with`."""
    place = settings.store.reveal() if settings.store else ""
    scheme, found, rest = place.partition("://")
    if found and scheme.lower() in ("valkey", "valkeys", "redis", "rediss"):
        from .valkey import ValkeyStore

        return ValkeyStore(f"{scheme.lower()}://{rest}")
    default = platformdirs.user_data_path("deltaic") / "gateway.db"
    path = Path(os.path.expanduser(place or default))
    if not path.is_absolute():  # Otherwise `keys` and `serve` would differ by working directory.
        raise SettingsError(
            "[gateway] store must be the absolute path of a SQLite file, or a valkey://, "
            "valkeys://, redis:// or rediss:// URL."
        )
    from .sqlite import SQLiteStore

    return SQLiteStore(path)
