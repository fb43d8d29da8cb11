"""Writes a Responses request. Nothing is stored upstream, so each one holds the whole history."""

from deltaic.plugin import (
    TOOL_MODES,
    Json,
    Request,
    Turn,
    present,
    search_to_write,
    with_extra,
    with_provider_tools,
)

from .._building import effort, function, json_schema
from ._history import History

LOGPROBS = "message.output_text.logprobs"


def build_body(turn: Turn) -> Json:
    request = turn.request
    # The models that search for tools are those that take namespaces and custom tools.
    as_written = bool(request.origin) and turn.profile.supports("tool_search")
    reasons = request.reasoning or turn.profile.supports("reasoning")
    summary = "auto" if request.reasoning else None
    if request.origin and reasons:
        summary = request.origin.fields.get("summary")
    wanted = {"reasoning.encrypted_content": reasons, LOGPROBS: request.logprobs is not None}
    history = History(turn.quirks.get("cache_marker", "none"), as_written=as_written)
    search = search_to_write(request)
    return present(
        model=turn.model,
        input=list(history.write(request)),
        stream=request.stream,
        store=False,
        include=[name for name, asked in wanted.items() if asked] or None,
        reasoning=present(effort=effort(turn), summary=summary) or None,
        tools=_tools(turn, as_written=as_written) or None,
        tool_choice=_tool_choice(request, as_written=as_written),
        max_tool_calls=search and search.max_uses,
        top_logprobs=request.logprobs or None,
        parallel_tool_calls=request.parallel_tools,
        text=_text(request),
        max_output_tokens=request.max_tokens,
        temperature=request.temperature,
        top_p=request.top_p,
        metadata=request.metadata,
    )


def _tools(turn: Turn, *, as_written: bool) -> list[Json]:
    request = turn.request
    if not (request.tools or request.provider_tools or request.web_search):
        return []
    functions: list[Json] = []
    groups: dict[str, Json] = {}
    for tool in request.tools:
        written = tool.extra.fields if tool.extra and tool.extra.text == tool.name else None
        if written is None or not as_written:
            # Left unset, `strict` may be taken as true, which makes every property required.
            fields = present(**function(tool), strict=tool.strict, defer_loading=tool.defer or None)
            functions.append(with_extra(tool, {"type": "function", **fields}))
        elif "tool" in written and (group := written.get("group")):
            if group["name"] not in groups:
                functions.append(groups.setdefault(group["name"], group | {"tools": []}))
            groups[group["name"]]["tools"].append(written["tool"])
        elif "tool" in written:  # A tool that the client's search found is declared in the input.
            functions.append(written["tool"])
    tools = with_provider_tools(functions, request)
    if search := search_to_write(request):
        domains = (
            {"allowed_domains": list(search.allowed_domains)} if search.allowed_domains else None
        )
        place = {"type": "approximate", **search.location} if search.location else None
        tools.append(present(type="web_search", filters=domains, user_location=place))
    kinds = [each.get("type") for each in (*tools, *(turn.options.get("tools") or ()))]
    if any(tool.defer for tool in request.tools) and "tool_search" not in kinds:
        tools.append({"type": "tool_search"})
    return tools


def _tool_choice(request: Request, *, as_written: bool) -> str | Json | None:
    choice = request.tool_choice
    written: Json | None = request.origin.fields.get("tool_choice") if request.origin else None
    if (
        choice
        and written
        and written["type"] != "allowed_tools"
        and (as_written or not request.tools)
    ):
        return written
    return choice if choice in (None, *TOOL_MODES) else {"type": "function", "name": choice}


def _text(request: Request) -> Json | None:
    if request.schema:
        return {"format": {"type": "json_schema", **json_schema(request.schema)}}
    return {"format": {"type": "json_object"}} if request.json_mode else None
