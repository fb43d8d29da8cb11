"""The `gemini-interactions` protocol: Google's Interactions API, used without stored state."""

from deltaic.plugin import Decoder, HttpRequest, Protocol, Server, Turn

from ._request import build_request
from ._stream import InteractionDecoder

__all__ = ["Interactions"]


class Interactions(Protocol):
    """Its quirks are `effort_budgets` and `system_steps`."""

    plugin_api = 1
    lacks = frozenset({"reasoning_off", "top_k", "penalties", "prompt_cache", "metadata"})
    sdk_items = r"google\.genai\.\w+\.types\.interactions\."

    def build(self, turn: Turn) -> HttpRequest:
        return build_request(turn)

    def decoder(self, turn: Turn | None) -> Decoder:
        return InteractionDecoder(turn)

    def server(self) -> Server:
        from ._server import InteractionServer

        return InteractionServer()
