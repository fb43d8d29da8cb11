"""Cohere, and version 2 of its chat protocol."""

from ._protocol import Chat
from ._provider import Cohere

__all__ = ["Chat", "Cohere"]
