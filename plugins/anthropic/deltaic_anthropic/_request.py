"""Builds a request's body, all but the conversation."""

from typing import Any

from deltaic import Text, Tool
from deltaic.plugin import (
    HttpRequest,
    Json,
    Request,
    Turn,
    present,
    search_to_write,
    with_extra,
    with_provider_tools,
)

from ._history import cache_control, messages, text_blocks
from ._reasoning import output_fields
from ._tools import search_tool

_FIRST_VERSION = "2023-06-01"
_SEARCH = "tool_search_tool_"
_CHOICES = {None: "auto", "auto": "auto", "none": "none", "required": "any"}


def version_header(version: str | None) -> dict[str, str]:
    return {"anthropic-version": version or _FIRST_VERSION}


def native_tools(turn: Turn) -> list[Json]:
    """Return the tools that the caller gave in Anthropic's own terms."""
    options = turn.options.get("tools")
    if not (options or turn.request.provider_tools):
        return []
    given = [t for t in options if isinstance(t, dict)] if isinstance(options, list | tuple) else []
    return [*(tool.definition for tool in turn.request.provider_tools), *given]


def build(turn: Turn) -> HttpRequest:
    request, system = turn.request, _system(turn)
    body = present(
        model=turn.model,
        system=(system and text_blocks(system)) or None,
        messages=messages(request, system_role=turn.quirks.get("system_role", False)),
        tools=_tools(turn) or None,
        tool_choice=_tool_choice(request),
        temperature=request.temperature,
        top_p=request.top_p,
        top_k=request.top_k,
        stop_sequences=list(request.stop) or None,
        metadata=request.metadata or None,
        container=request.pause and request.pause.token,
        stream=request.stream or None,
        **output_fields(turn),
    )
    if "thinking" in body and request.origin and "thinking" in request.origin.fields:
        body["thinking"] = _as_written(body["thinking"], request.origin.fields["thinking"])
    if request.schema:
        output = body.setdefault("output_config", {})
        output["format"] = {"type": "json_schema", "schema": request.schema.json_schema}
    headers = version_header(turn.profile.api_version)
    return HttpRequest(url="/v1/messages", body=body, headers=headers)


def _system(turn: Turn) -> tuple[Text, ...]:
    """Only Anthropic itself reads Claude Code's attribution line, and keeps it out of the cache."""
    origin, system = turn.request.origin, turn.request.system
    line = origin and origin.fields.get("attribution")
    return (
        (Text(line), *system) if line and turn.provider.manifest.provider == "anthropic" else system
    )


def _as_written(fitted: Json, written: Json) -> Json:
    """Keep a client's own `thinking`, as far as the model takes that kind of thinking."""
    if fitted["type"] == written["type"]:
        return written | present(budget_tokens=fitted.get("budget_tokens"))
    return written if (fitted["type"], written["type"]) == ("disabled", "between_tools") else fitted


def _tools(turn: Turn) -> list[Json]:
    request = turn.request
    tools = with_provider_tools(list(map(_tool, request.tools)), request)
    if search := search_to_write(request):
        tools.append(search_tool(search))
    # A client of this protocol that defers tools and declares no search runs its own.
    if request.origin or not (request.tools and any(tool.defer for tool in request.tools)):
        return tools
    if not any(str(tool.get("type")).startswith(_SEARCH) for tool in native_tools(turn)):
        tools.insert(0, {"type": f"{_SEARCH}bm25_20251119", "name": f"{_SEARCH}bm25"})
    return tools


def _tool(tool: Tool) -> Json:
    result: Json = {"name": tool.name, "input_schema": {"type": "object", **tool.parameters}}
    if tool.description:
        result["description"] = tool.description
    if tool.strict:
        result["strict"] = True
    # A deferred tool is not in the cached prompt, so it cannot hold a marker.
    if tool.defer:
        result["defer_loading"] = True
    elif tool.cache:
        result |= cache_control(tool.cache)
    return with_extra(tool, result)


def _tool_choice(request: Request) -> dict[str, Any] | None:
    name, serial = request.tool_choice, request.parallel_tools is False
    if name is None and not serial:
        return None
    choice: Json = {"type": _CHOICES[name]} if name in _CHOICES else {"type": "tool", "name": name}
    if serial and name != "none":
        choice["disable_parallel_tool_use"] = True
    return choice
