"""Writes a Responses request. Nothing is stored upstream, so each one holds the whole history."""

from deltaic.plugin import TOOL_MODES, Json, Request, Turn, present

from .._building import effort, function, json_schema
from ._history import History


def build_body(turn: Turn) -> Json:
    request = turn.request
    choice = request.tool_choice
    reasons = request.reasoning or turn.profile.supports("reasoning")
    reasoning = present(effort=effort(turn), summary="auto" if request.reasoning else None)
    return present(
        model=turn.model,
        input=list(History(turn.quirks.get("cache_marker", "none")).write(request)),
        stream=request.stream,
        store=False,
        include=["reasoning.encrypted_content"] if reasons else None,
        reasoning=reasoning or None,
        tools=_tools(turn) or None,
        tool_choice=choice
        if choice in (None, *TOOL_MODES)
        else {"type": "function", "name": choice},
        parallel_tool_calls=request.parallel_tools,
        text=_text(request),
        max_output_tokens=request.max_tokens,
        temperature=request.temperature,
        top_p=request.top_p,
        metadata=request.metadata,
    )


def _tools(turn: Turn) -> list[Json]:
    # Left unset, `strict` may be taken as true, which makes every property required.
    tools = [
        present(
            type="function", **function(tool), strict=tool.strict, defer_loading=tool.defer or None
        )
        for tool in turn.request.tools
    ]
    own_search = any(each.get("type") == "tool_search" for each in turn.options.get("tools") or ())
    if any(tool.defer for tool in turn.request.tools) and not own_search:
        tools.append({"type": "tool_search"})
    return tools


def _text(request: Request) -> Json | None:
    if request.schema:
        return {"format": {"type": "json_schema", **json_schema(request.schema)}}
    return {"format": {"type": "json_object"}} if request.json_mode else None
