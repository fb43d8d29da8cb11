"""Ollama, and its native chat protocol."""

from .protocol import Chat
from .provider import Ollama

__all__ = ["Chat", "Ollama"]
