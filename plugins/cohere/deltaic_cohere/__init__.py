"""Cohere, and version 2 of its chat protocol."""

from .protocol import Chat
from .provider import Cohere

__all__ = ["Chat", "Cohere"]
