"""Amazon Bedrock, and the Converse protocol."""

from ._protocol import Converse
from ._provider import Bedrock, BedrockSettings

__all__ = ["Bedrock", "BedrockSettings", "Converse"]
