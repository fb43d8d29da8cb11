"""Hosts that speak OpenAI's or Anthropic's protocols. Each is a manifest, with no code."""

from ._provider import Compatible

__all__ = ["Compatible"]
