"""Google's images and video: Veo's jobs, and the media that arrive inside a chat stream."""

from ._in_chat import GeminiImages, GeminiVideo
from ._veo import Veo, VertexVeo

__all__ = ["GeminiImages", "GeminiVideo", "Veo", "VertexVeo"]
