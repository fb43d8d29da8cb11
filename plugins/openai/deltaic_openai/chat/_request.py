"""Writes a Chat Completions request."""

import msgspec

from deltaic import (
    SettingsError,
)
from deltaic.plugin import (
    TOOL_MODES,
    Json,
    Request,
    Turn,
    present,
    search_to_write,
    with_provider_tools,
)

from .._building import cache_marker, effort, function, json_schema
from ._history import History
from ._quirks import ChatQuirks

_HOSTS_OWN = ("thinking", "reasoning")


def build_body(turn: Turn) -> Json:
    try:
        quirks = msgspec.convert(turn.quirks, ChatQuirks)
    except msgspec.ValidationError as error:
        raise SettingsError(f"A quirk of {turn.provider.name!r} is wrong: {error}") from None
    request = turn.request
    asks_for_usage = request.stream and quirks.stream_usage == "stream_options"
    marker = "cache_control" if quirks.cache_marker == "cache_control" else "none"
    functions = [
        {"type": "function", "function": function(tool) | present(strict=tool.strict or None)}
        | cache_marker(tool, marker)
        for tool in request.tools
    ]
    tools = with_provider_tools(functions, request)
    body = present(
        model=turn.model,
        messages=list(History(quirks).write(request)),
        stream=request.stream,
        stream_options={"include_usage": True} if asks_for_usage else None,
        tools=tools or None,
        tool_choice=_tool_choice(request.tool_choice) if tools else None,
        parallel_tool_calls=request.parallel_tools,
        response_format=_response_format(request),
        temperature=request.temperature,
        top_p=request.top_p,
        top_k=request.top_k,
        presence_penalty=request.presence_penalty,
        frequency_penalty=request.frequency_penalty,
        stop=list(request.stop) or None,
        metadata=request.metadata,
        logprobs=None if request.logprobs is None else True,
        top_logprobs=request.logprobs or None,
        **{quirks.max_tokens_field: request.max_tokens, quirks.seed_field: request.seed},
    )
    if body["messages"] and body["messages"][-1]["role"] == "assistant":
        if quirks.prefill_marker == "prefix":
            body["messages"][-1]["prefix"] = True
        elif quirks.prefill_marker == "continue_final_message":
            body |= {"continue_final_message": True, "add_generation_prompt": False}
    body = quirks.extra_body | body | _reasoning(turn, quirks) | _search(request, quirks)
    for name in quirks.omit:
        body.pop(name, None)
    return body


def _tool_choice(choice: str | None) -> str | Json | None:
    if choice is None or choice in TOOL_MODES:
        return choice
    return {"type": "function", "function": {"name": choice}}


def _response_format(request: Request) -> Json | None:
    if request.schema:
        return {"type": "json_schema", "json_schema": json_schema(request.schema)}
    return {"type": "json_object"} if request.json_mode else None


def _search(request: Request, quirks: ChatQuirks) -> Json:
    if not (search := search_to_write(request)):
        return {}
    place = {"type": "approximate", "approximate": search.location} if search.location else None
    written = request.origin.fields if request.origin else {}
    options = {
        "web_search_options": written.get("web_search_options", present(user_location=place))
    }
    return options | ({"plugins": [{"id": "web"}]} if quirks.search_request == "plugins" else {})


def _reasoning(turn: Turn, quirks: ChatQuirks) -> Json:
    asked, origin = turn.request.reasoning, turn.request.origin
    if asked is None:
        return {}
    written = {k: v for k, v in (origin.fields if origin else {}).items() if k in _HOSTS_OWN}
    manifest = turn.provider.manifest
    if written and "compatible" in (manifest.provider, manifest.extends):
        return written  # If no manifest says how this host spells it, trust the client's spelling.
    level = {} if isinstance(asked, bool) else {"reasoning_effort": effort(turn)}
    match quirks.reasoning_request:
        case "reasoning":
            field = {bool: "enabled", int: "max_tokens", str: "effort"}[type(asked)]
            shown = present(exclude=written.get("reasoning", {}).get("exclude"))
            return {"reasoning": {field: asked, **shown}}
        case "thinking":
            return {"thinking": {"type": "enabled" if asked else "disabled"}, **level}
        case "chat_template_kwargs":
            return {"chat_template_kwargs": {"enable_thinking": bool(asked)}, **level}
        case "reasoning_effort":
            return {"reasoning_effort": effort(turn)}
