"""Large requests to each of the gateway's APIs, and the gateway's start."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

import deltaic

from . import agent, gateways, worker
from .figures import Figure, alternate
from .load import APIS, Load

_PROTOCOLS = {
    "Chat Completions": "openai-chat",
    "Messages": "anthropic-messages",
    "Responses": "openai-responses",
    "Gemini": "gemini",
    "Ollama": "ollama-chat",
    "Cohere": "cohere-chat",
}


def _turns(api: str, upstream: str) -> list[dict[str, Any]]:
    """Agents' turns, as a client of one API writes them."""
    turns = [agent.turn(number) for number in range(8)]
    if api == "native":
        return [
            {"messages": each["messages"], "tools": [tool["function"] for tool in each["tools"]]}
            for each in turns
        ] * 10
    bodies = []
    for turn in turns:
        messages = list(map(deltaic.Message.from_dict, turn["messages"]))
        if api == "Messages":  # Its agents mark the system prompt and the last message for caching.
            for at in (0, -1):
                marked = replace(messages[at].content[0], cache=True)
                messages[at] = replace(messages[at], content=(marked,))
        given = {"messages": messages, "tools": turn["tools"], "max_tokens": 4096}
        bodies.append(worker.wire_body(worker.Job(_PROTOCOLS[api], "short"), upstream, given))
    return bodies * 10


def _first_reply(start: Callable[[], AbstractContextManager[gateways.Gateway]]) -> float:
    with start() as gateway:
        Load(gateway).first_token(1)
        return gateway.age * 1e3


def figures(upstream: str, rounds: int, peers: Path, folder: Path) -> Iterator[Figure]:
    starts = (
        partial(gateways.deltaic, upstream, folder),
        partial(gateways.tensorzero, upstream, peers, folder),
    )
    with starts[0]() as ours, starts[1]() as peer:
        loads = {
            api: partial(Load(ours, api).streams, "agent", _turns(api, upstream))
            for api in (*_PROTOCOLS, "native")
        }
        rust, *values = alternate(rounds, Load(peer).agent, *loads.values())
        for api, value in zip(loads, values, strict=True):
            yield Figure(f"An agent's turn, {api} API", "µs", value, rust, peer.name)
        tools = [
            {"name": each.name, "description": each.description, "parameters": each.parameters}
            for each in worker.varied_tools(500)
        ]
        offered = {"tools": [{"type": "function", "function": each} for each in tools]}
        bodies = [APIS["Chat Completions"].fields | offered] * 40
        sides = (partial(Load(each).streams, "short", bodies) for each in (ours, peer))
        yield Figure("500 tools", "µs", *alternate(rounds, *sides), peer.name)
    sides = (partial(_first_reply, each) for each in starts)
    yield Figure(
        "From the start to four replies", "ms, wall", *alternate(rounds, *sides), "TensorZero"
    )
