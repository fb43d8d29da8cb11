"""Google's Gemini API, and the generateContent and Interactions protocols."""

from ._provider import Google

__all__ = ["Google"]
