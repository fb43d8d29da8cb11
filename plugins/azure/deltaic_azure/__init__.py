"""Azure OpenAI. A model is named by its deployment."""

from ._provider import Azure

__all__ = ["Azure"]
