"""Writes a stream's events as the answer that a protocol's clients expect, streamed or plain.

Blocks never overlap, and text is never held back, so a delta for another part closes the open
block. SDKs run whatever call they are given, so calls go out only after a good ending.
"""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from deltaic import (
    Call,
    Citation,
    ClientAction,
    ContentDelta,
    Error,
    Event,
    Extension,
    Failure,
    Finish,
    FinishReason,
    HostedTool,
    InvalidCall,
    Media,
    Metadata,
    Part,
    PartEnd,
    PartStart,
    Reasoning,
    Response,
    Start,
    Text,
    TokenLogprob,
    ToolDelta,
    Usage,
)
from deltaic.plugin import Block, Encoder, Inbound, Server, encode_json, load_protocol, read_call

from ._signing import Piece, StateSigner, piece_of

_CALL_KINDS = ("call", "client_action")


class ReplyWriter:
    """Writes one answer in the client's protocol.

    Args:
        protocol: The client's protocol, which must have a server half.
        inbound: The client's request, as that server half parsed it.
        reply_id: An id for the answer, without any prefix.
        signer: Signs the provider's state, which the client sends back in its next turn.
        check_calls: Withhold a call to an unknown tool, or one that the library found to break
            its schema. By default it is forwarded as a vendor's API does, for the client to judge.
        server: Writes the answer in place of the protocol's own server half.

    Attributes:
        streaming: The client asked for a stream.
        content_type: The media type of that stream.
        failure: Set by an ending that cannot be passed on as an answer. A stream has then been
            given its error event. For a plain reply, send an HTTP error.
        left_out: The kinds of thing in the answer for which the protocol has no place. It is
            complete once the ending has been written.
    """

    def __init__(
        self,
        protocol: str,
        inbound: Inbound,
        reply_id: str,
        signer: StateSigner,
        *,
        check_calls: bool = False,
        server: Server | None = None,
    ) -> None:
        server = server or load_protocol(protocol).server()
        assert server, f"{protocol} has a server half"
        self._protocol, self._server, self._inbound = protocol, server, inbound
        self._reply_id, self._signer, self._check_calls = reply_id, signer, check_calls
        self.streaming, self.content_type = inbound.request.stream, server.content_type
        self.failure: Failure | None = None
        self.left_out: Sequence[str] = ()
        self._encoder: Encoder | None = None
        self._native_kinds: frozenset[str] = frozenset()
        self._out: list[bytes] = []
        self._blocks: list[Block] = []
        self._block: Block | None = None
        self._index = -1
        """The part that the open block shows, or -1 once that part has ended."""
        self._texts: list[str] = []
        self._logprobs: list[TokenLogprob] = []
        """They come before their text."""
        self._carried: set[int] = set()
        """The parts whose state has gone out in a block, and so needs no call's id to carry it."""
        self._calling = False

    def write(self, events: Sequence[Event]) -> bytes:
        """Return the bytes for some events. A plain reply is nothing until the ending."""
        encoder = self._encoder or self._begin(events)
        out = self._out
        for event in events:
            if type(event) is ContentDelta:
                block = self._block
                if block is None or event.index != self._index:
                    block = self._block_for(encoder, event)
                self._texts.append(event.text)
                if self._logprobs:
                    block.logprobs += self._logprobs
                    self._logprobs.clear()
                if self.streaming:
                    out.append(encoder.delta(block, event.text))
            elif type(event) is ToolDelta:
                continue
            elif type(event) is PartStart:
                self._calling = self._calling or event.kind in _CALL_KINDS
            elif type(event) is PartEnd:
                self._end_part(encoder, event)
            elif type(event) is Metadata:
                self._logprobs += event.logprobs
                if event.citations and encoder.native:
                    self._cite_as_given(encoder, event)
            elif type(event) is Start:
                encoder.native = event.plan.protocol == self._protocol
                self._native_kinds = self._server.native_kinds if encoder.native else frozenset()
            elif type(event) is Finish or type(event) is Error:
                self._end(encoder, event)
        return self._take()

    def keepalive(self) -> bytes:
        """Return bytes that keep a streaming client waiting."""
        encoder = self._encoder or self._begin(())
        return self._take() + encoder.keepalive()

    def _take(self) -> bytes:
        data = b"".join(self._out)
        self._out.clear()
        return data

    def _begin(self, events: Sequence[Event]) -> Encoder:
        """Start the answer with the model's name and the usage, as far as the first events tell."""
        model, usage = None, Usage()
        for event in events:
            if type(event) is Metadata:
                model, counts = model or event.resolved_model, event.attempt_usage or event.usage
                if counts and counts.input_tokens and not usage.input_tokens:
                    usage = counts
        model = model or (events[0].model if events else self._inbound.model)
        encoder = self._encoder = self._server.encoder(self._inbound, self._reply_id, model)
        if self.streaming:
            self._out.append(encoder.begin(usage))
        return encoder

    def _block_for(self, encoder: Encoder, delta: ContentDelta) -> Block:
        kind = "text" if delta.channel == "structured" else delta.channel
        if self._block and self._block.kind == kind == "text" and not encoder.native:
            self._index = delta.index  # Some providers split a sentence at each citation.
            return self._block
        return self._open(encoder, Block(kind=kind), delta.index)

    def _open(self, encoder: Encoder, block: Block, index: int = -1) -> Block:
        self._close(encoder)
        self._block, self._index = block, index
        self._blocks.append(block)
        if self.streaming:
            self._out.append(encoder.open(block))
        return block

    def _close(self, encoder: Encoder, token: str | None = None) -> None:
        if block := self._block:
            block.text, block.token = "".join(self._texts), token
            self._block, self._texts = None, []
            if self.streaming:
                self._out.append(encoder.close(block))

    def _cite_as_given(self, encoder: Encoder, news: Metadata) -> None:
        block = next((each for each in reversed(self._blocks) if each.kind == "text"), None)
        block = block or self._open(encoder, Block(kind="text"))
        block.citations += [Citation(raw=raw) for raw in news.citations]

    def _end_part(self, encoder: Encoder, event: PartEnd) -> None:
        part, index = event.part, event.index
        # After a call has begun, only that call's id can bring a part back in its place.
        signed = part.state and part.kind in self._server.carries_tokens and not self._calling
        if not isinstance(part, (Text, Reasoning)):
            if part.kind not in self._native_kinds or self._calling:
                return
            self._open(encoder, Block(kind="native", part=part), index)
        elif signed and isinstance(part, Reasoning) and not part.text and self._index < 0:
            self._open(encoder, Block(kind="reasoning"), index)
        if not self._block or index != self._index:
            return
        if signed or part.kind in self._native_kinds:
            self._carried.add(index)
        if encoder.native:
            self._block.part = part
        if signed:
            self._close(encoder, self._signer.token([piece_of(0, part)]))
        elif self._block.kind != "text":  # Text stays open for citations, which may come last.
            self._close(encoder)
        self._index = -1

    def _end(self, encoder: Encoder, ending: Finish | Error) -> None:
        response = ending.response
        parts = response.parts
        if response.invalid_calls:
            parts = tuple(map(self._forwarded, parts))
        others = [part for part in parts if type(part) is not Text]
        reason = (
            ending.error if isinstance(ending, Error) else self._reason(encoder, ending, others)
        )
        if isinstance(reason, Failure):
            self.failure = reason
            if self.streaming:
                self._out.append(encoder.fail(reason))
            return
        assert isinstance(ending, Finish)
        if encoder.native:
            encoder.details = response.extensions | {"reason": ending.raw_finish_reason}
        elif response.citations:
            self._cite(response.citations)
        for block, text in self._held_blocks(parts, native=encoder.native) if others else ():
            self._open(encoder, block)
            self._texts.append(text)
            if self.streaming and text:
                self._out.append(encoder.delta(block, text))
        self._close(encoder)
        self.left_out = self._not_written(response, others)
        attempts = response.run.attempts
        usage = attempts[-1].usage if attempts else response.usage
        end = encoder.finish if self.streaming else encoder.whole
        self._out.append(end(self._blocks, reason, usage))

    def _forwarded(self, part: Part) -> Part:
        """Make a call of one that is whole, and has only a wrong name or wrong arguments."""
        if isinstance(part, InvalidCall) and part.whole and not self._check_calls:
            return replace(read_call(part.id, part.name, part.text), state=part.state)
        return part

    def _reason(
        self, encoder: Encoder, finish: Finish, parts: Sequence[Part]
    ) -> FinishReason | Failure:
        """Return the protocol's word for an ending, or why the answer cannot pass as whole."""
        reason, raw = finish.finish_reason, finish.raw_finish_reason
        for part in parts:
            if isinstance(part, Media | ClientAction) and part.kind not in self._native_kinds:
                return _unfit(f"The answer holds {part.kind}, which only /v1/stream can carry.")
        if parts and any(isinstance(part, Call | ClientAction) for part in parts):
            return "tool_calls"
        if encoder.native and raw in self._server.native_reasons:
            return "other"
        if (invalid := finish.response.invalid_calls) or reason == "tool_calls":
            why = "; ".join(f"{call.name!r:.100}: {call.reason}" for call in invalid)
            return _unfit(
                f"The model asked for tools, but no call can be run. {why[:1000]}".strip()
            )
        if reason == "other" and not raw:  # The provider ended the answer, and gave no reason.
            return "stop"
        if reason == "refusal" and reason not in self._server.reasons:
            reason = "content_filter"
        if reason not in self._server.reasons:
            return _unfit(
                f"The provider stopped the answer with the reason {raw or reason!r:.100}."
            )
        return reason

    def _cite(self, citations: Sequence[Citation]) -> None:
        """Give each citation to the text in which its span begins, or else to the last text."""
        if self._block:
            self._block.text = "".join(self._texts)
        starts, start = [], 0
        for block in self._blocks:
            if block.kind == "text":
                starts.append((start, block))
            start += len(block.text) if block.kind in ("text", "refusal") else 0
        for citation in citations if starts else ():
            span = citation.span
            start, block = next(
                (each for each in reversed(starts) if not span or each[0] <= span[0]), starts[0]
            )
            span = span and (max(span[0] - start, 0), min(span[1] - start, len(block.text)))
            block.citations.append(replace(citation, span=span))

    def _held_blocks(self, parts: Sequence[Part], *, native: bool) -> Iterator[tuple[Block, str]]:
        """Yield the calls with their arguments, and the native parts that came among them."""
        groups = iter(self._pieces(parts))
        for index, part in enumerate(parts):
            own = part if native else None
            if isinstance(part, Call):
                id_ = self._signer.call_id(part, next(groups))
                block = Block(kind="call", id=id_, name=part.name, part=own)
                yield block, encode_json(part.arguments).decode()
            elif isinstance(part, ClientAction):
                block = Block(kind="call", id=part.id, name=part.name, part=own)
                yield block, encode_json(part.input).decode()
            elif self._is_native(part) and index not in self._carried:
                yield Block(kind="native", part=part), ""

    def _is_native(self, part: Part) -> bool:
        return part.kind in self._native_kinds and not isinstance(part, Text) and bool(part.state)

    def _pieces(self, parts: Sequence[Part]) -> list[list[Piece]]:
        """For each call, list what its id carries: itself, and state that no block carried."""
        groups: list[list[Piece]] = [[] for part in parts if isinstance(part, Call)]
        position = done = 0
        for index, part in enumerate(parts if groups else ()):
            shown = isinstance(part, Call) or (isinstance(part, Text) and part.text)
            if isinstance(part, InvalidCall) or not (shown or part.state):
                continue
            carried = index in self._carried or self._is_native(part)
            if isinstance(part, Call) or (part.state and not carried):
                groups[min(done, len(groups) - 1)].append(piece_of(position, part))
            position, done = position + 1, done + isinstance(part, Call)
        return groups

    def _not_written(self, response: Response, parts: Sequence[Part]) -> list[str]:
        names = [
            part.kind
            for part in parts
            if isinstance(part, HostedTool | Extension) and not self._is_native(part)
        ]
        writes, native = self._server.writes, self._encoder and self._encoder.native
        if "citations" in response.extensions:
            # Protocols have a place for a web address, but none for another protocol's documents.
            portable = native or all(citation.url for citation in response.citations)
            names += [] if portable and "citations" in writes else ["citations"]
        if response.logprobs and "logprobs" not in writes:
            names.append("logprobs")
        return list(dict.fromkeys(names))


def _unfit(message: str) -> Failure:
    return Failure(origin="validation", type="invalid_answer", message=message)
