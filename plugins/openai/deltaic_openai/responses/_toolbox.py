"""A client's tools as plain functions, which any model can call, and the way back.

Codex groups tools in namespaces, gives some free text in place of JSON, runs its own tool search,
and may declare tools among the input items.
"""

import hashlib
import re
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from deltaic import Tool, UsageError
from deltaic.plugin import Json, read_at

from .._serving import Function, Name

SEARCH = "tool_search"
TEXT_ARGUMENT = "input"

_ItemType = Literal["function_call", "custom_tool_call", "tool_search_call"]
_DEFAULT_NAMESPACE = "functions"
_LONGEST_NAME = 64
_BUILT_IN_ACTIONS = ("local_shell", "shell", "apply_patch", "computer", "computer_use_preview")


class Origin(Struct, frozen=True):
    """What the client calls a tool, and the type of item that calls it."""

    item_type: _ItemType
    name: str
    namespace: str | None = None


class _Grammar(Struct):
    syntax: str = ""
    definition: str = ""


class _Custom(Struct):
    name: Name
    description: str | None = None
    format: _Grammar | None = None

    def as_tool(self) -> Tool:
        about = "The tool's whole input, as plain text."
        if self.format and self.format.definition:
            about += f" It must match this {self.format.syntax} grammar:\n{self.format.definition}"
        parameters = {
            "type": "object",
            "properties": {TEXT_ARGUMENT: {"type": "string", "description": about}},
            "required": [TEXT_ARGUMENT],
            "additionalProperties": False,
        }
        return Tool(self.name, self.description or "", parameters)


class _Namespace(Struct):
    name: Name
    tools: list[Json]
    description: str | None = None


def flat_name(name: str, namespace: str | None) -> str:
    """One name that every provider accepts, and that is the same on every turn."""
    if namespace in (None, "", _DEFAULT_NAMESPACE):
        return name
    whole = f"{namespace}__{name}"
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", whole)
    if safe == whole and len(safe) <= _LONGEST_NAME:
        return whole
    digest = hashlib.sha256(whole.encode(errors="replace")).hexdigest()[:8]
    return f"{safe[: _LONGEST_NAME - 9]}_{digest}"


class Toolbox:
    """The tools of one request."""

    def __init__(self) -> None:
        self.origins: dict[str, Origin] = {}
        self.hosted: list[Json] = []
        self._tools: dict[str, Tool] = {}
        self._server_searches = False

    @property
    def tools(self) -> list[Tool]:
        """A tool stays deferred only if the provider was asked to search."""
        tools = self._tools.values()
        return [each if self._server_searches else replace(each, defer=False) for each in tools]

    def declare(self, tools: list[Json], place: str, space: _Namespace | None = None) -> list[str]:
        """Add tools, and return the names by which the model calls them."""
        names: list[str] = []
        for position, each in enumerate(tools):
            here = f"{place}[{position}]"
            match each:
                case {"type": "function"}:
                    tool = read_at(each, Function, here).as_tool()
                    names.append(self._add(tool, "function_call", each, space, not names))
                case {"type": "custom"}:
                    tool = read_at(each, _Custom, here).as_tool()
                    names.append(self._add(tool, "custom_tool_call", each, space, not names))
                case {"type": "namespace"} if space is None:
                    inner = read_at(each, _Namespace, here)
                    names += self.declare(inner.tools, f"{here}.tools", inner)
                case {"type": "tool_search", "execution": "client"}:
                    tool = read_at(each | {"name": SEARCH}, Function, here).as_tool()
                    names.append(self._add(tool, "tool_search_call", each, None, False))
                case {"type": "tool_search"}:
                    self._server_searches = True
                case {"type": "shell", "environment": {"type": where}} if where != "local":
                    self.hosted.append(each)
                case {"type": str(kind)} if kind not in (*_BUILT_IN_ACTIONS, "namespace"):
                    self.hosted.append(each)
                case _:
                    raise UsageError(
                        f"`{here}.type` is {each.get('type')!r:.80}, which cannot be served here. "
                        "Declare a `function` or a `custom` tool."
                    )
        return names

    def _add(
        self, tool: Tool, item_type: _ItemType, sent: Json, space: _Namespace | None, first: bool
    ) -> str:
        origin = Origin(item_type, tool.name, space.name if space else None)
        name, description = flat_name(origin.name, origin.namespace), tool.description
        if self.origins.setdefault(name, origin) != origin:
            raise UsageError(f"Two different tools would both be named {name!r}. Rename one.")
        if first and space and space.description:  # Once is enough, and it can be long.
            description = f"About the {space.name} tools: {space.description}\n\n{description}"
        defer = bool(sent.get("defer_loading"))
        self._tools[name] = replace(tool, name=name, description=description.strip(), defer=defer)
        return name
