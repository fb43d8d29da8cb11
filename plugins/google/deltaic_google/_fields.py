"""Writing JSON objects."""

from deltaic.plugin import Json, present

__all__ = ["Json", "present"]
