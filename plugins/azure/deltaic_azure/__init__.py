"""Azure OpenAI. A model is named by its deployment."""

from .provider import Azure

__all__ = ["Azure"]
