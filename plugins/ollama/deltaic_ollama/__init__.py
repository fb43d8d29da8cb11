"""Ollama, and its native chat protocol."""

from ._protocol import Chat
from ._provider import Ollama

__all__ = ["Chat", "Ollama"]
