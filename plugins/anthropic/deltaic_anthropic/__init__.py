"""Anthropic, and the Messages protocol."""

from ._protocol import Messages
from ._provider import Anthropic

__all__ = ["Anthropic", "Messages"]
