"""The server half of Chat Completions."""

import time
from collections.abc import Iterable, Sequence

from deltaic import Failure, FinishReason, Media, Message, TokenLogprob, Usage
from deltaic.plugin import Block, Encoder, Inbound, Json, Received, encode_json, present

from .._rules import chat_rejections, standard_body
from .._search import url_citation, written_logprobs
from .._serving import OpenAIServer, error_object, wire_reason
from ._inbound import parse, read_message

_FIELDS = {"text": "content", "refusal": "refusal", "reasoning": "reasoning_content"}
_OPENINGS = {k: b',"choices":[{"index":0,"delta":{"%b":' % v.encode() for k, v in _FIELDS.items()}
_CLOSING = b'},"finish_reason":null}]}\n\n'


class ChatServer(OpenAIServer):
    """`Inbound.context` says whether the client asked for a stream's usage."""

    path = r"/chat/completions"
    native_kinds = frozenset({"image"})

    def parse(self, path: str, body: bytes) -> Inbound:
        return parse(body)

    def rejections(self, received: Received) -> Iterable[str | Failure]:
        return chat_rejections(received)

    def standard_body(self, received: Received) -> bytes:
        return standard_body(received)

    def read_message(self, item: Json) -> list[Message] | None:
        return read_message(item)

    def encoder(self, inbound: Inbound, reply_id: str, model: str) -> Encoder:
        return ChatEncoder(inbound, reply_id, model)


class ChatEncoder(Encoder):
    def __init__(self, inbound: Inbound, reply_id: str, model: str) -> None:
        super().__init__(inbound, reply_id, model)
        self._head = {"id": f"chatcmpl-{reply_id}", "created": int(time.time()), "model": model}
        self._prefix = (
            b"data: " + encode_json(self._head | {"object": "chat.completion.chunk"})[:-1]
        )
        self._call_index = -1
        self._logprobs_sent = 0

    def begin(self, usage: Usage) -> bytes:
        return self._chunk({"role": "assistant"})

    def open(self, block: Block) -> bytes:
        self._logprobs_sent = 0
        if block.kind != "call":
            return self._chunk({"images": [_image(block)]}) if block.kind == "native" else b""
        self._call_index += 1
        return self._chunk({"tool_calls": [{"index": self._call_index, **_call(block, "")}]})

    def delta(self, block: Block, text: str) -> bytes:
        if block.logprobs:
            new, self._logprobs_sent = block.logprobs[self._logprobs_sent :], len(block.logprobs)
            odds = {"content": written_logprobs(new), "refusal": None}
            return self._chunk({_FIELDS[block.kind]: text}, logprobs=odds)
        if block.kind != "call":
            return b"%b%b%b%b" % (self._prefix, _OPENINGS[block.kind], encode_json(text), _CLOSING)
        fragment = {"index": self._call_index, "function": {"arguments": text}}
        return self._chunk({"tool_calls": [fragment]})

    def close(self, block: Block) -> bytes:
        return b""

    def finish(self, blocks: Sequence[Block], reason: FinishReason, usage: Usage) -> bytes:
        annotations = self._annotations(blocks)
        frames = self._chunk({"annotations": annotations}) if annotations else b""
        if fields := self._fields(usage):
            self._prefix += b"," + encode_json(fields)[1:-1]
        frames += self._chunk({}, finish_reason=wire_reason(blocks, reason))
        if self.inbound.context and (counts := _usage(usage)):
            frames += b'%b,"choices":[],"usage":%b}\n\n' % (self._prefix, encode_json(counts))
        return frames + b"data: [DONE]\n\n"

    def fail(self, failure: Failure) -> bytes:
        return b"data: %b\n\n" % encode_json({"error": error_object(failure)})

    def keepalive(self) -> bytes:
        return b": keep-alive\n\n"  # Vercel's AI SDK reports any other event as an error.

    def whole(self, blocks: Sequence[Block], reason: FinishReason, usage: Usage) -> bytes:
        message: Json = {"role": "assistant", "content": None, "refusal": None}
        said: dict[str, list[str]] = {}
        tokens: list[TokenLogprob] = []
        choice = {"index": 0, "message": message, "finish_reason": wire_reason(blocks, reason)}
        for block in blocks:
            if block.kind == "call":
                message.setdefault("tool_calls", []).append(_call(block, block.text))
            elif block.kind == "native":
                message.setdefault("images", []).append(_image(block))
            elif block.text:
                said.setdefault(_FIELDS[block.kind], []).append(block.text)
            tokens += block.logprobs
        for field, texts in said.items():
            message[field] = "".join(texts)
        if annotations := self._annotations(blocks):
            message["annotations"] = annotations
        if tokens:
            choice["logprobs"] = {"content": written_logprobs(tokens), "refusal": None}
        reply: Json = {**self._head, "object": "chat.completion", "choices": [choice]}
        if counts := _usage(usage):
            reply["usage"] = counts
        return encode_json(reply | self._fields(usage))

    def _chunk(self, delta: Json, **fields: object) -> bytes:
        choice = encode_json({"index": 0, "delta": delta, "finish_reason": None, **fields})
        return b'%b,"choices":[%b]}\n\n' % (self._prefix, choice)

    def _fields(self, usage: Usage) -> Json:
        fields: Json = self.details.get("fields", {})
        return {"service_tier": usage.service_tier, **fields} if usage.service_tier else fields

    def _annotations(self, blocks: Sequence[Block]) -> list[Json]:
        annotations, offset = [], 0
        for block in blocks:
            for each in block.citations:
                if self.native and "type" in each.raw:  # Bare search results go in `fields`.
                    annotations.append(each.raw)
                elif each.url:
                    cited = url_citation(each, offset)
                    annotations.append({"type": "url_citation", "url_citation": cited})
            offset += len(block.text) if block.kind == "text" else 0
        return annotations


def _image(block: Block) -> Json:
    assert isinstance(block.part, Media), "images are this protocol's only native parts"
    return {"type": "image_url", "image_url": {"url": block.part.as_url()}}


def _call(block: Block, arguments: str) -> Json:
    function = {"name": block.name, "arguments": arguments}
    return {"id": block.id, "type": "function", "function": function}


def _usage(usage: Usage) -> Json | None:
    if usage.input_tokens is None and usage.output_tokens is None:
        return None
    inputs, outputs = usage.input_tokens or 0, usage.output_tokens or 0
    counts: Json = {
        "prompt_tokens": inputs,
        "completion_tokens": outputs,
        "total_tokens": inputs + outputs,
    }
    read, written = usage.cache_read_tokens, usage.cache_write_tokens
    if cache := present(cached_tokens=read, cache_write_tokens=written):
        counts["prompt_tokens_details"] = cache
    if usage.reasoning_tokens is not None:
        counts["completion_tokens_details"] = {"reasoning_tokens": usage.reasoning_tokens}
    return counts
