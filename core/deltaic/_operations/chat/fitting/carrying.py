"""Fits what was written in one protocol's form to the protocol that will carry it. No I/O.

What the protocol has a place for stays. A speaker's name moves into the text. Anything else is
left out, and named in a step of the plan.
"""

from typing import Any

from msgspec.structs import replace

from deltaic_capabilities import UsageError

from ...._contract.messages import Message
from ...._contract.parts import CallResult, Document, Image, Media, Text
from ...._contract.request import Request
from ...._contract.sources import ProviderTool, WebSearch
from ...._plugin_api.protocol import Protocol
from ..needs import Contents
from .base import Fitting

_MOST_NAMES = 20


def fit_forms(fitting: Fitting, contents: Contents) -> None:
    """Keep of a request's details those that the protocol carries, and note the others.

    Raises:
        UsageError: The protocol has no place for something that the answer would depend on.
    """
    request, protocol = fitting.request, fitting.turn.protocol
    if (origin := request.origin) and origin.protocol != protocol.name:
        fitting.set(origin=None)
    if not contents.has_details:
        return
    carrier = _Carrier(protocol)
    fitting.set(
        messages=tuple([carrier.message(each) for each in request.messages]),
        system=tuple([carrier.own(text) if text.extra else text for text in request.system]),
        tools=tuple([carrier.own(tool) if tool.extra else tool for tool in request.tools]),
    )
    if request.provider_tools or request.web_search:
        _fit_provider_tools(fitting, carrier)
    for need, what in list(carrier.left_out.items())[:_MOST_NAMES]:
        why = f"{protocol.name} has no place for {what}"
        fitting.note(need, "dropped", why)
        if not origin:  # A compatible API tells its client, who can do more about it than a log.
            fitting.warnings += (f"`{need}` is left out, since {why}.",)


def check_forms(request: Request, protocol: Protocol[Any]) -> dict[str, str]:
    """Return what `fit_forms` would leave out, in words by name, or raise its `UsageError`."""
    carrier = _Carrier(protocol)
    for message in request.messages:
        carrier.message(message)
    items: list[Any] = [*request.system, *request.tools]
    for item in items:
        if item.extra:
            carrier.own(item)
    provided = list(filter(carrier.takes, request.provider_tools))
    if request.web_search and not any(tool.search for tool in provided):
        carrier.check_search(request.web_search)
    return carrier.left_out


def _fit_provider_tools(fitting: Fitting, carrier: "_Carrier") -> None:
    request = fitting.request
    # A host that is known to have no search, such as a local server, runs no other tools either.
    runs_tools = fitting.profile["web_search"].value != "unsupported"
    provided = tuple(tool for tool in request.provider_tools if carrier.takes(tool, runs_tools))
    others = [
        tool.definition.get("name") for tool in request.provider_tools if tool not in provided
    ]
    search, choice = request.web_search, request.tool_choice
    if search and not any(tool.search for tool in provided):
        carrier.check_search(search)
    if not (request.tools or provided or search):
        choice = None
    elif choice is not None and choice in others:
        choice = "required" if search else None
    fitting.set(provider_tools=provided, tool_choice=choice)


class _Carrier:
    def __init__(self, protocol: Protocol[Any]) -> None:
        self._protocol, self._carries = protocol.name, protocol.carries
        self.left_out: dict[str, str] = {}

    def takes(self, tool: ProviderTool, runs_tools: bool = True) -> bool:
        if tool.protocol == self._protocol and (runs_tools or not tool.optional):
            return True
        if not (tool.search or tool.optional):
            raise UsageError(
                f"The tool of the type {tool.type!r:.80} can be sent only over {tool.protocol}, "
                f"and this model is called over {self._protocol}. "
                "Leave it out, or use another model."
            )
        if not tool.search:
            self.left_out[f"tools[type={tool.type:.80}]"] = "this tool here"
        return False

    def check_search(self, search: WebSearch) -> None:
        if "web_search" not in self._carries:
            raise UsageError(
                f"{self._protocol} has no web search. Leave it out, or use another model."
            )
        for name in search.__struct_fields__:
            if getattr(search, name) and f"web_search.{name}" not in self._carries:
                if name.endswith("_domains"):
                    raise UsageError(
                        f"{self._protocol} cannot limit a web search by `{name}`. "
                        "Leave that out, or use another model."
                    )
                self.left_out[f"web_search.{name}"] = "this setting of a search"

    def message(self, message: Message) -> Message:
        for part in message.content:
            plain = not isinstance(part, Media) and type(getattr(part, "content", "")) is str
            if part.extra or not plain:
                message = replace(message, content=tuple(map(self._part, message.content)))
                break
        if message.name and "speaker_name" not in self._carries:
            message = self._named_in_text(message, message.name)
        return self.own(message) if message.extra else message

    def own(self, item: Any) -> Any:
        """Return a part, a message or a tool without the fields of other protocols."""
        extra = item.extra
        if extra.protocol == self._protocol:
            return item
        for name in extra.fields if extra.text is None else ():
            self.left_out[f"{name:.80}"] = f"this field of {extra.protocol}"
        return replace(item, extra=None)

    def _part(self, part: Any) -> Any:
        if isinstance(part, CallResult) and not isinstance(part.content, str):
            part = replace(part, content=tuple(map(self._part, part.content)))
        elif isinstance(part, Media):
            part = self._media(part)
        return self.own(part) if part.extra else part

    def _media(self, media: Media) -> Media:
        if media.file_id is not None and f"{media.kind}.file_id" not in self._carries:
            raise UsageError(
                f"{self._protocol} takes no `file_id` for {media.kind} parts. Give the file's "
                "bytes or its URL."
            )
        if isinstance(media, Image) and media.detail and "image.detail" not in self._carries:
            self.left_out["image.detail"] = "an image's detail"
        cited = isinstance(media, Document) and media.citations
        if cited and "document.citations" not in self._carries:
            self.left_out["document.citations"] = "a request to cite a document"
        return media

    def _named_in_text(self, message: Message, name: str) -> Message:
        if message.role == "assistant":  # The model would learn to begin its answers with a name.
            self.left_out["speaker_name"] = "the name of an assistant"
            return message
        first, *rest = message.content
        if isinstance(first, Text):
            return replace(message, content=(replace(first, text=f"{name}: {first.text}"), *rest))
        return replace(message, content=(Text(f"{name}:"), first, *rest))
