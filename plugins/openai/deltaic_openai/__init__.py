"""OpenAI, and the Chat Completions and Responses protocols that many other hosts speak."""

from ._errors import read_failure, read_http_failure
from ._provider import OpenAI, OpenAISettings
from .chat import Chat
from .chat._quirks import ChatQuirks
from .responses import Responses

__all__ = [
    "Chat",
    "ChatQuirks",
    "OpenAI",
    "OpenAISettings",
    "Responses",
    "read_failure",
    "read_http_failure",
]
