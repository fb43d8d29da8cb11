"""The `gemini` protocol: generateContent, as the Gemini API and Vertex serve it."""

from deltaic.plugin import Decoder, HttpRequest, Protocol, Server, Turn

from ._request import build_request
from ._stream import ContentDecoder

__all__ = ["GenerateContent"]


class GenerateContent(Protocol):
    """Its quirks are `thinking`, `effort_budgets` and `media_after_results`."""

    plugin_api = 1
    # Labels are not request metadata: Google refuses a request over a capital letter in one.
    lacks = frozenset({"tool_search", "prompt_cache", "metadata"})
    sdk_items = r"google\.genai\.types\.GenerateContentResponse"

    def build(self, turn: Turn) -> HttpRequest:
        return build_request(turn)

    def decoder(self, turn: Turn | None) -> Decoder:
        return ContentDecoder(turn)

    def server(self) -> Server:
        from ._server import ContentServer

        return ContentServer()
