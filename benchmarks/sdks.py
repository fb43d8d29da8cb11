"""Each official SDK at its cheapest: the raw stream, with text and arguments joined by hand.

The SDKs are given a ready request body, and validate nothing. Both favour them.
"""

import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

KEY = "dummy-key"
Body = dict[str, Any]

_KEPT: list[object] = []


def _keep(client: Any) -> Any:
    """A client that is collected closes its connections, on the time of a later measurement."""
    _KEPT.append(client)
    return client


class Collector:
    def __init__(self) -> None:
        self.text: list[str] = []
        self.calls: dict[object, list[str]] = defaultdict(list)

    def outcome(self) -> tuple[str, list[object]]:
        return "".join(self.text), [json.loads("".join(each)) for each in self.calls.values()]


@dataclass
class Sdk:
    opener: Callable[[str, bool], Callable[[str, Body], Any]]
    """From an address, and whether to be async, to a function that opens a stream."""
    take: Callable[[Collector, Any], None]


def _openai(url: str, is_async: bool) -> Any:
    import openai

    return _keep((openai.AsyncOpenAI if is_async else openai.OpenAI)(base_url=url, api_key=KEY))


def open_chat(url: str, is_async: bool) -> Any:
    create = _openai(url, is_async).chat.completions.create
    return lambda model, body: create(**body)


def take_chat(out: Collector, chunk: Any) -> None:
    if chunk.choices:
        delta = chunk.choices[0].delta
        if text := delta.content or getattr(delta, "reasoning_content", None):
            out.text.append(text)
        for call in delta.tool_calls or ():
            out.calls[call.index].append(call.function.arguments or "")


def open_responses(url: str, is_async: bool) -> Any:
    create = _openai(url, is_async).responses.create
    return lambda model, body: create(**body)


def take_responses(out: Collector, event: Any) -> None:
    if event.type == "response.function_call_arguments.delta":
        out.calls[event.output_index].append(event.delta)
    elif event.type.endswith("text.delta"):
        out.text.append(event.delta)


def open_messages(url: str, is_async: bool) -> Any:
    import anthropic

    client = anthropic.AsyncAnthropic if is_async else anthropic.Anthropic
    create = _keep(client(base_url=url, api_key=KEY)).messages.create
    return lambda model, body: create(**body)


def take_messages(out: Collector, event: Any) -> None:
    if event.type == "content_block_delta":
        delta = event.delta
        if delta.type == "text_delta":
            out.text.append(delta.text)
        elif delta.type == "input_json_delta":
            out.calls[event.index].append(delta.partial_json)
        elif delta.type == "thinking_delta":
            out.text.append(delta.thinking)


def _genai(url: str, is_async: bool) -> Any:
    from google import genai

    client = _keep(genai.Client(api_key=KEY, http_options={"base_url": url}))
    return client.aio if is_async else client


def open_gemini(url: str, is_async: bool) -> Any:
    stream = _genai(url, is_async).models.generate_content_stream
    return lambda model, body: stream(model=model, contents=body["contents"])


def take_gemini(out: Collector, chunk: Any) -> None:
    out.text.append(chunk.text or "")


def open_interactions(url: str, is_async: bool) -> Any:
    create = _genai(url, is_async).interactions.create
    return lambda model, body: create(**body)


def take_interactions(out: Collector, event: Any) -> None:
    if event.event_type == "step.delta":
        out.text.append(event.delta.text)


def open_converse(url: str, is_async: bool) -> Any:
    import botocore.session

    client = botocore.session.get_session().create_client(
        "bedrock-runtime",
        region_name="us-east-1",
        endpoint_url=url,
        aws_access_key_id="dummy",
        aws_secret_access_key=KEY,
    )
    return lambda model, body: client.converse_stream(modelId=model, **body)["stream"]


def take_converse(out: Collector, event: Any) -> None:
    if "contentBlockDelta" in event:
        out.text.append(event["contentBlockDelta"]["delta"]["text"])


def open_cohere(url: str, is_async: bool) -> Any:
    import cohere

    client = (cohere.AsyncClientV2 if is_async else cohere.ClientV2)(api_key=KEY, base_url=url)
    return lambda model, body: client.chat_stream(model=model, messages=body["messages"])


def take_cohere(out: Collector, event: Any) -> None:
    if event.type == "content-delta":
        out.text.append(event.delta.message.content.text)


def open_ollama(url: str, is_async: bool) -> Any:
    import ollama

    client = (ollama.AsyncClient if is_async else ollama.Client)(host=url)
    return lambda model, body: client.chat(model, body["messages"], stream=True)


def take_ollama(out: Collector, line: Any) -> None:
    out.text.append(line.message.content or "")


SDKS = {
    "openai-chat": Sdk(open_chat, take_chat),
    "openai-responses": Sdk(open_responses, take_responses),
    "anthropic-messages": Sdk(open_messages, take_messages),
    "gemini": Sdk(open_gemini, take_gemini),
    "gemini-interactions": Sdk(open_interactions, take_interactions),
    "bedrock-converse": Sdk(open_converse, take_converse),
    "cohere-chat": Sdk(open_cohere, take_cohere),
    "ollama-chat": Sdk(open_ollama, take_ollama),
}
