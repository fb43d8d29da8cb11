"""Writes a Chat Completions request."""

import msgspec

from deltaic import (
    SettingsError,
)
from deltaic.plugin import TOOL_MODES, Json, Request, Turn, present

from .._building import effort, function, json_schema
from ._history import History
from ._quirks import ChatQuirks


def build_body(turn: Turn) -> Json:
    try:
        quirks = msgspec.convert(turn.quirks, ChatQuirks)
    except msgspec.ValidationError as error:
        raise SettingsError(f"A quirk of {turn.provider.name!r} is wrong: {error}") from None
    request = turn.request
    asks_for_usage = request.stream and quirks.stream_usage == "stream_options"
    tools = [
        {"type": "function", "function": function(tool) | present(strict=tool.strict or None)}
        for tool in request.tools
    ]
    body = present(
        model=turn.model,
        messages=list(History(quirks).write(request)),
        stream=request.stream,
        stream_options={"include_usage": True} if asks_for_usage else None,
        tools=tools or None,
        tool_choice=_tool_choice(request.tool_choice),
        parallel_tool_calls=request.parallel_tools,
        response_format=_response_format(request),
        temperature=request.temperature,
        top_p=request.top_p,
        top_k=request.top_k,
        presence_penalty=request.presence_penalty,
        frequency_penalty=request.frequency_penalty,
        stop=list(request.stop) or None,
        metadata=request.metadata,
        **{quirks.max_tokens_field: request.max_tokens, quirks.seed_field: request.seed},
    )
    if body["messages"] and body["messages"][-1]["role"] == "assistant":
        if quirks.prefill_marker == "prefix":
            body["messages"][-1]["prefix"] = True
        elif quirks.prefill_marker == "continue_final_message":
            body |= {"continue_final_message": True, "add_generation_prompt": False}
    body = quirks.extra_body | body | _reasoning(turn, quirks)
    return {name: value for name, value in body.items() if name not in quirks.omit}


def _tool_choice(choice: str | None) -> str | Json | None:
    if choice is None or choice in TOOL_MODES:
        return choice
    return {"type": "function", "function": {"name": choice}}


def _response_format(request: Request) -> Json | None:
    if request.schema:
        return {"type": "json_schema", "json_schema": json_schema(request.schema)}
    return {"type": "json_object"} if request.json_mode else None


def _reasoning(turn: Turn, quirks: ChatQuirks) -> Json:
    asked = turn.request.reasoning
    if asked is None:
        return {}
    level = {} if isinstance(asked, bool) else {"reasoning_effort": effort(turn)}
    match quirks.reasoning_request:
        case "reasoning":
            field = {bool: "enabled", int: "max_tokens", str: "effort"}[type(asked)]
            return {"reasoning": {field: asked}}
        case "thinking":
            return {"thinking": {"type": "enabled" if asked else "disabled"}, **level}
        case "chat_template_kwargs":
            return {"chat_template_kwargs": {"enable_thinking": bool(asked)}, **level}
        case "reasoning_effort":
            return {"reasoning_effort": effort(turn)}
