"""Hosts that speak OpenAI's or Anthropic's protocols. Each is a manifest, with no code."""

from .provider import Compatible

__all__ = ["Compatible"]
