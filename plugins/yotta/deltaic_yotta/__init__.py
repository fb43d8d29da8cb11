"""The Yotta Labs AI Gateway."""

from ._generations import Generations
from ._provider import Yotta, YottaSettings

__all__ = ["Generations", "Yotta", "YottaSettings"]
