"""Anthropic, and the Messages protocol."""
