"""Reads the `input` items of a client's Responses request."""

from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from deltaic import Call, CallResult, Image, Part, Reasoning, Text, UsageError
from deltaic.plugin import Json, echoed, read_at

from .._serving import File, InputAudio, Name, read_call
from ._toolbox import SEARCH, TEXT_ARGUMENT, Toolbox, flat_name

_RAN_UPSTREAM = frozenset(
    {
        "web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call",
        "mcp_call", "mcp_list_tools", "tool_search_call", "tool_search_output",
        "configuration_update",
    }
)  # fmt: skip
"""Records of a provider's own work. The conversation still makes sense without them."""


class _Content(File, kw_only=True):
    type: str
    text: str | None = None
    refusal: str | None = None
    image_url: str | None = None
    detail: str | None = None
    input_audio: InputAudio | None = None
    prompt_cache_breakpoint: Any = None


class _Message(Struct):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[_Content]


class _Reasoning(Struct):
    summary: list[_Content] | None = None
    content: list[_Content] | None = None
    encrypted_content: str | None = None


class _Call(Struct):
    call_id: Name
    name: str
    namespace: str | None = None
    arguments: str = ""
    input: str = ""


class _Output(Struct):
    call_id: Name
    output: str | list[_Content]


class _Search(Struct):
    call_id: Name
    arguments: Json | None = None


class Inputs:
    """Reading the items also declares the tools among them, and notes what is passed over."""

    def __init__(self, toolbox: Toolbox) -> None:
        self._toolbox = toolbox
        self.left_out: list[str] = []

    def read(self, items: list[Json]) -> Iterator[tuple[str, list[Part]]]:
        """The role and the parts of each item that has any."""
        for position, item in enumerate(items):
            if turn := self._item(item, f"input[{position}]"):
                yield turn

    def _item(self, item: Json, place: str) -> tuple[str, list[Part]] | None:
        by_reference = "id" in item and "role" not in item
        kind = str(item.get("type") or ("item_reference" if by_reference else "message"))
        by_client = item.get("execution") == "client"
        match kind:
            case "message":
                message = read_at(item, _Message, place)
                return message.role, self._content(message.content, f"{place}.content")
            case "reasoning":
                thought = read_at(item, _Reasoning, place)
                text = "".join(each.text or "" for each in thought.summary or thought.content or ())
                token = thought.encrypted_content
                return "assistant", [Reasoning(text, state=echoed(token) if token else None)]
            case "function_call" | "custom_tool_call":
                call = read_at(item, _Call, place)
                name = flat_name(call.name, call.namespace)
                if kind == "function_call":
                    return "assistant", [read_call(call.call_id, name, call.arguments)]
                return "assistant", [Call(call.call_id, name, {TEXT_ARGUMENT: call.input})]
            case "function_call_output" | "custom_tool_call_output":
                result = read_at(item, _Output, place)
                output: Any = result.output
                if not isinstance(output, str):
                    output = tuple(self._content(output, f"{place}.output")) or ""
                return "tool", [CallResult(result.call_id, output)]
            case "tool_search_call" if by_client:
                search = read_at(item, _Search, place)
                return "assistant", [Call(search.call_id, SEARCH, search.arguments or {})]
            case "tool_search_output" if by_client:
                found = ", ".join(self._declare(item, place))
                text = f"These tools can now be called: {found}" if found else "No tool was found."
                return "tool", [CallResult(read_at(item, _Search, place).call_id, text)]
            case "additional_tools":
                self._declare(item, place)
            case "item_reference":
                raise UsageError(
                    f"`{place}` is an item_reference, but no items are stored here. Set `store` to "
                    "false, so that your client sends each item whole. In Vercel's AI SDK, that is "
                    "providerOptions.openai.store=false."
                )
            case _ if kind in _RAN_UPSTREAM:
                self.left_out.append(f"{place} ({kind})")
            case _:
                raise UsageError(f"`{place}.type` is {kind!r:.80}, which cannot be served here.")
        return None

    def _declare(self, item: Json, place: str) -> list[str]:
        place += ".tools"
        return self._toolbox.declare(read_at(item.get("tools"), list[Json], place), place)

    def _content(self, content: str | list[_Content], place: str) -> list[Part]:
        if isinstance(content, str):
            return [Text(content)]
        parts = []
        for position, item in enumerate(content):
            if item.detail not in (None, "auto"):
                self.left_out.append(f"{place}[{position}].detail")
            part = _part(item, f"{place}[{position}]")
            parts.append(replace(part, cache=True) if item.prompt_cache_breakpoint else part)
        return parts


def _part(item: _Content, place: str) -> Part:
    match item:
        case _Content(type="input_text" | "output_text", text=str(text)):
            return Text(text)
        case _Content(type="refusal", refusal=str(text)):
            return Text(text, "refusal")
        case _Content(type="input_image", image_url=str(url)):
            return Image.from_url(url)
        case _Content(type="input_image"):
            raise UsageError(f"`{place}` needs an `image_url`. No uploaded files are kept here.")
        case _Content(type="input_audio", input_audio=InputAudio() as audio):
            return audio.as_part()
        case _Content(type="input_file"):
            return item.as_part(place)
    raise UsageError(f"`{place}` is not whole text, image, audio or file content.")
