"""The `yotta` provider: one key for chat, images and video, and an address for each."""

import re
from typing import ClassVar

from msgspec import field

from deltaic.plugin import HttpRequest, Provider, ProviderSettings, Turn, suggest

from ._generations import Generations

_MODEL_TYPES = ("chat", *sorted(Generations.serves))
_ADDRESS = re.compile(r"https?://[\w.:\[\]-]+(/[^\s?#]*)?", re.ASCII)


class YottaSettings(ProviderSettings, frozen=True, kw_only=True):
    """The `[providers.yotta]` table."""

    credentials: ClassVar[frozenset[str]] = ProviderSettings.credentials | {"base_urls"}

    base_urls: dict[str, str] = field(default_factory=dict)
    """By model type: what goes before `/generations`, or for `chat` before `/chat/completions`."""

    def __post_init__(self) -> None:
        for kind, address in self.base_urls.items():
            if kind not in _MODEL_TYPES:
                hint = suggest(kind, _MODEL_TYPES) or f" Known: {', '.join(_MODEL_TYPES)}."
                raise ValueError(f"base_urls has no model type {kind!r}.{hint}".rstrip("."))
            if not _ADDRESS.fullmatch(address):
                raise ValueError(
                    f"base_urls.{kind} must be an http:// or https:// address with no user name, "
                    "query or fragment"
                )


class Yotta(Provider):
    """The gateway takes its key as `X-API-KEY` on every surface."""

    plugin_api = 1
    Settings = YottaSettings
    settings: YottaSettings

    def adapt(self, turn: Turn, request: HttpRequest) -> None:
        task = turn.request.task
        if address := self.settings.base_urls.get(task):
            path = request.url if task == "chat" else request.url.removeprefix(f"/{task}")
            request.url = address.rstrip("/") + path
