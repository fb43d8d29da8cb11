"""Gemini and Claude on Vertex."""

from ._provider import Vertex

__all__ = ["Vertex"]
