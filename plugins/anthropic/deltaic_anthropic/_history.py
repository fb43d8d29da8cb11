"""Writes a conversation as Messages content blocks."""

from collections.abc import Iterable

from msgspec.structs import replace

from deltaic import (
    Call,
    CallResult,
    ClientAction,
    Document,
    Extension,
    HostedTool,
    Image,
    Media,
    Part,
    Reasoning,
    Text,
    UsageError,
)
from deltaic.plugin import Cache, Json, Request, present, state_of, with_extra

_THINKING = ("thinking", "redacted_thinking")


def cache_control(cache: Cache) -> Json:
    if not cache:
        return {}
    return {"cache_control": {"type": "ephemeral"} | ({} if cache is True else {"ttl": cache})}


def text_blocks(texts: Iterable[Text]) -> list[Json]:
    return _Writer().blocks(texts)


def messages(request: Request, *, system_role: bool) -> list[Json]:
    history = [*request.messages, *([request.pause.message] if request.pause else ())]
    writer = _Writer()
    turns: list[Json] = []
    last_role = None
    for position, message in enumerate(history, 1):
        role, parts = message.role, message.content
        if role == "tool":
            role = "user"
        elif role == "system":
            # Anthropic takes the role only between a user's turn and the answer to it.
            answered = position == len(history) or history[position].role == "assistant"
            if not (system_role and answered and last_role == "user"):
                role, parts = "user", tuple(map(_tagged, parts))
        blocks = writer.blocks(parts)
        while blocks and blocks[-1]["type"] in _THINKING:  # No message may end in thinking.
            blocks.pop()
        if role == last_role:
            turns[-1]["content"] += blocks
        elif blocks:
            turns.append(with_extra(message, {"role": role, "content": blocks}))
            last_role = role

    if not turns or (turns[-1]["role"] == "assistant" and history[-1].role != "assistant"):
        raise UsageError("The last message is only white space, which Anthropic rejects.")
    if turns[-1]["role"] == "assistant" and (last := turns[-1]["content"][-1])["type"] == "text":
        last["text"] = last["text"].rstrip()  # Text to be continued may not end in white space.
    return turns


def _tagged(part: Part) -> Part:
    if isinstance(part, Text) and part.text.strip():
        return replace(part, text=f"<system>{part.text}</system>")
    return part


class _Writer:
    def __init__(self) -> None:
        self._citable = False
        """Whether a source has gone by. A citation whose source was left out gets a 400."""

    def blocks(self, parts: Iterable[Part]) -> list[Json]:
        blocks = []
        for part in parts:
            if type(part) is Text:
                if not part.text or part.text.isspace():
                    continue
                block: Json = {"type": "text", "text": part.text}
                if part.state and self._citable and "citations" in part.state.data:
                    block |= part.state.data
            elif type(part) is CallResult:
                block = self._result(part)
            elif type(part) is Call or type(part) is ClientAction:
                input_ = part.arguments if isinstance(part, Call) else part.input
                block = {"type": "tool_use", "id": part.id, "name": part.name, "input": input_}
                if part.state:
                    block |= part.state.data
            else:
                block = self._other(part)
            if part.extra:
                self._citable = self._citable or part.extra.text is not None
                block = with_extra(part, block, part.text if type(part) is Text else None)
            if part.cache and block["type"] not in _THINKING:
                block = block | cache_control(part.cache)
            blocks.append(block)
        return blocks

    def _other(self, part: Part) -> Json:
        state = state_of(part)
        match part:
            case Reasoning() if "data" in state:
                return {"type": "redacted_thinking", **state}
            case Reasoning(text):
                return {"type": "thinking", "thinking": text, "signature": "", **state}
            case Image():
                return {"type": "image", "source": _source(part)}
            case Document():
                self._citable = True
                return present(
                    type="document",
                    source=_document_source(part),
                    title=part.name or None,
                    citations={"enabled": True} if part.citations else None,
                )
            case HostedTool() | Extension() if "type" in state:
                self._citable = True
                return state
        raise UsageError(f"The Messages protocol cannot carry a part of kind {part.kind!r}.")

    def _result(self, result: CallResult) -> Json:
        block: Json = {"type": "tool_result", "tool_use_id": result.call_id}
        content = result.content
        if not isinstance(content, str):
            block |= present(content=self.blocks(content) or None)
        elif content and not content.isspace():
            block["content"] = content
        if result.is_error:
            block["is_error"] = True
            block.setdefault("content", "The tool failed.")  # An empty error gets a 400.
        return block


def _source(media: Media) -> Json:
    if media.file_id:
        return {"type": "file", "file_id": media.file_id}
    if media.url:
        return {"type": "url", "url": media.url}
    return {"type": "base64", "media_type": media.media_type, "data": media.data}


def _document_source(document: Document) -> Json:
    if document.data is None or document.media_type == "application/pdf":
        return _source(document)
    if document.is_text:
        return {"type": "text", "media_type": "text/plain", "data": document.read_text()}
    raise UsageError(f"A document must be a PDF or text, not {document.media_type}.")
