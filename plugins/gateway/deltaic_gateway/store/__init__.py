"""Where keys, meters and spend are kept."""

from pathlib import Path

import platformdirs

from deltaic import SettingsError

from ..settings import Settings
from .base import Claim, Denial, Settlement, Spend, Store, StoreError

__all__ = ["Claim", "Denial", "Settlement", "Spend", "Store", "StoreError", "make_store"]


def make_store(settings: Settings) -> Store:
    """The store that the settings name. It is opened by `async with`."""
    place = settings.store.reveal() if settings.store else ""
    scheme, found, _ = place.partition("://")
    if not found:
        from .sqlite import SQLiteStore

        default = platformdirs.user_data_path("deltaic") / "gateway.db"
        return SQLiteStore(Path(place).expanduser() if place else default)
    if scheme.lower() not in ("valkey", "valkeys", "redis", "rediss"):
        raise SettingsError(
            "[gateway] store must be the path of a SQLite file, or a valkey://, valkeys://, "
            "redis:// or rediss:// URL."
        )
    from .valkey import ValkeyStore

    return ValkeyStore(place)
