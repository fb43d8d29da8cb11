"""Carries opaque state through a client and back.

A protocol writes state into its request much as it finds it, so forged state could put anything
there, a reference to what another tenant stored upstream included. State therefore leaves signed,
for one key, and what comes back without a good signature is left out like any other issuer's.

A token holds *pieces*: the parts of a turn that have state, each with its position. It goes in the
protocol's own field for a signature if there is one, and otherwise in the nearest call's id.
"""

import base64
import hmac
import re
import zlib
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from deltaic import (
    Call,
    CallResult,
    InvalidCall,
    Media,
    Message,
    Part,
    Reasoning,
    State,
    Text,
    UsageError,
)
from deltaic.plugin import echoed, encode_json, own_state

_FORMAT = b"\x01"
_SIGNATURE_BYTES = 16
SIGNED_ID = "call_dx1_"
_PLAIN_ID = re.compile(r"[A-Za-z0-9_-]+")
_UNTRUSTED = echoed("")
_OWN = own_state("", {}).issuer


def is_own(state: State | None) -> bool:
    """Whether state is a block that a protocol's parser kept whole, and not a provider's secret."""
    return state is not None and state.issuer.startswith(_OWN)


class Piece(Struct, frozen=True, array_like=True):
    """A part with state. Of what the client sends back by itself, only an outline is kept."""

    position: int
    part: Part
    checksum: int | None = None
    """Tells which text the state belongs on."""


_PIECES = msgspec.json.Decoder(list[Piece])


def piece_of(position: int, part: Part) -> Piece:
    match part:
        case Text(text) if text:
            return Piece(position, replace(part, text=""), _checksum(text))
        case Call() | InvalidCall():
            return Piece(position, Call(part.id, "", {}, state=part.state))
        case Media():
            return Piece(position, replace(part, data=None, file_id=None, url=""))
    return Piece(position, part)


class StateSigner:
    """Signs state for a client, and restores it from that client's messages. Use one a request.

    Args:
        secret: Known only to whoever serves the clients.
        key_id: Names the client. State that was signed for another is left out.
        most_bytes: The most that the state in one request may expand to. Tokens are compressed,
            so a small request that repeats one could otherwise fill the memory.
    """

    def __init__(self, secret: bytes, key_id: str, most_bytes: int) -> None:
        self._secret, self._key_id, self._room = secret, key_id.encode(), most_bytes

    def token(self, pieces: Sequence[Piece]) -> str:
        """Return the pieces as signed base64."""
        body = _FORMAT + zlib.compress(encode_json(pieces), 1)
        return base64.b64encode(body + self._sign(body)).decode()

    def call_id(self, call: Call, pieces: Sequence[Piece]) -> str:
        """An id that every client accepts. It carries the pieces, of which the call is one."""
        if len(pieces) == 1 and not call.state and _PLAIN_ID.fullmatch(call.id):
            return call.id
        return SIGNED_ID + self.token(pieces).replace("+", "-").replace("/", "_").rstrip("=")

    def signed(self, part: Part) -> Part:
        """Return a part with its state signed, for a client that reads deltaic's own events."""
        if part.state is None:
            return part
        return replace(part, state=echoed(self.token([piece_of(0, part)])))

    def restore(self, messages: Sequence[Message]) -> tuple[Message, ...]:
        """Return a client's messages with the state that was signed for it, and no other.

        Raises:
            UsageError: The state expands to more than `most_bytes`.
        """
        ids: dict[str, str] = {}
        restored: list[Message] = []
        for role, run in groupby(messages, attrgetter("role")):
            if role != "assistant":
                restored += [_without_state(message, ids) for message in run]
                continue
            said = list(run)  # A protocol may split one turn into several messages.
            parts = [part for message in said for part in message.content]
            if any(map(_is_signed, parts)):
                turn = _Turn()
                for part in parts:
                    self._add(turn, part, ids)
                said = [replace(said[0], content=tuple(turn.parts))]
            restored += said
        return tuple(restored)

    def _add(self, turn: "_Turn", part: Part, ids: dict[str, str]) -> None:
        if part.state and not is_own(part.state):
            part = self._with_state(part, part.state)
        if isinstance(part, Call | InvalidCall) and part.id.startswith(SIGNED_ID):
            pieces = self._open(part.id.removeprefix(SIGNED_ID))
            for at, piece in enumerate(pieces):
                if isinstance(call := piece.part, Call):
                    ids[part.id] = call.id
                    turn.weave(pieces[:at])
                    turn.parts.append(replace(part, id=call.id, state=call.state))
                    turn.weave(pieces[at + 1 :])
                    return
        turn.parts.append(part)

    def _with_state(self, part: Part, state: State) -> Part:
        pieces = self._open(str(state.data.get("token", "")))
        own = pieces[0].part if len(pieces) == 1 else None
        if isinstance(own, Call) and isinstance(part, Call | InvalidCall):
            return replace(part, state=own.state)
        if own is None or own.kind != part.kind:
            return replace(part, state=_UNTRUSTED)
        if isinstance(part, Text | Media):
            return replace(part, state=own.state)
        return replace(own, cache=part.cache)

    def _open(self, token: str) -> list[Piece]:
        try:
            signed = base64.b64decode(token.replace("-", "+").replace("_", "/") + "==")
        except ValueError:
            return []
        body, signature = signed[:-_SIGNATURE_BYTES], signed[-_SIGNATURE_BYTES:]
        if not (body.startswith(_FORMAT) and hmac.compare_digest(signature, self._sign(body))):
            return []
        try:  # The bridge's secret is public, so a good signature does not prove a good token.
            pieces = zlib.decompressobj().decompress(body[1:], self._room + 1)
            self._room -= len(pieces)
            if self._room >= 0:
                return _PIECES.decode(pieces)
        except (zlib.error, ValueError, RecursionError):
            return []
        raise UsageError("The state in the messages is over the limit on a body's size.")

    def _sign(self, body: bytes) -> bytes:
        return hmac.digest(self._secret, self._key_id + b"\0" + body, "sha256")[:_SIGNATURE_BYTES]


class _Turn:
    """An assistant's turn, as it is rebuilt."""

    def __init__(self) -> None:
        self.parts: list[Part] = []
        self._sifted = 0
        """No reasoning before this position is a mere echo, without its state."""

    def weave(self, pieces: Sequence[Piece]) -> None:
        """Put pieces back in their places, as far as the client has kept the turn's shape."""
        parts, start = self.parts, self._sifted
        if any(isinstance(piece.part, Reasoning) for piece in pieces):
            parts[start:] = [p for p in parts[start:] if not _is_echo(p)]
            self._sifted = len(parts)
        for piece in pieces:
            if piece.checksum is None:
                parts.insert(piece.position, piece.part)
                continue
            for at, part in enumerate(parts):
                signed = part.state and not is_own(part.state)
                unsigned = isinstance(part, Text) and not signed and part.text
                if unsigned and _checksum(unsigned) == piece.checksum:
                    parts[at] = replace(part, state=piece.part.state)
                    break


def _is_signed(part: Part) -> bool:
    return part.state is not None or SIGNED_ID in (getattr(part, "id", None) or "")


def _is_echo(part: Part) -> bool:
    return isinstance(part, Reasoning) and (part.state is None or is_own(part.state))


def _without_state(message: Message, ids: dict[str, str]) -> Message:
    for part in message.content:
        if part.state or (type(part) is CallResult and (ids or type(part.content) is not str)):
            return replace(message, content=tuple([_plain(p, ids) for p in message.content]))
    return message


def _plain(part: Part, ids: dict[str, str]) -> Part:
    if isinstance(part, CallResult):
        if not isinstance(part.content, str):
            part = replace(part, content=tuple(replace(p, state=None) for p in part.content))
        if part.call_id in ids:
            part = replace(part, call_id=ids[part.call_id])
    return replace(part, state=None) if part.state else part


def _checksum(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))
