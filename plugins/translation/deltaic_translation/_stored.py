"""Stored responses of the Responses API, as records that the caller keeps under their names.

A request that names stored things is rewritten to hold them, as if the client had sent its whole
history. The items stay as the JSON that they came in, so storing them costs no second parse.
"""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Raw, Struct

from deltaic.plugin import decode_request, encode_json

PREVIOUS = "previous_response_id"


class _Head(Struct):
    """The fields of a request that bear on storage."""

    model: str = ""
    input: str | list[Raw] | None = None
    store: bool | None = None
    previous_response_id: str | None = None


class _Item(Struct):
    type: Any = None
    role: Any = None
    id: str | None = None

    @property
    def reference(self) -> str | None:
        """The id that the item stands for. A reference may leave its type out."""
        refers = self.type == "item_reference" or not (self.type or self.role)
        return self.id if refers else None


class _Stored(Struct):
    id: str
    output: list[Raw]


class _Ending(Struct):
    response: Raw


_HEAD = msgspec.json.Decoder(_Head)
_ITEM = msgspec.json.Decoder(_Item)
_STORED = msgspec.json.Decoder(_Stored)


class StoredTurn:
    """One request's body, on its way from what was sent to the whole conversation.

    Attributes:
        names: The records that the request refers to. If there are any, call `fill_in` with them,
            and then `rewrite`.
    """

    def __init__(self, body: bytes) -> None:
        try:
            self.head = _HEAD.decode(body)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            # This mends what it can, such as surrogates, and otherwise names the fault.
            self.head = _HEAD.decode(body := encode_json(decode_request(body)))
        given, previous = self.head.input, self.head.previous_response_id
        if isinstance(given, str):
            given = [Raw(encode_json({"role": "user", "content": given}))]
        self.body, self.items = body, given or []
        self._references = {
            position: f"item {id_}"
            for position, item in enumerate(self.items)
            if len(item) < 512 and (id_ := _reference(item))
        }
        self._previous = [f"input {previous}", f"response {previous}"] if previous else []
        self.names = [*self._references.values(), *self._previous]
        if self.names:
            decode_request(body)  # A body that is too deep to rewrite is refused now.

    def fill_in(self, found: Mapping[str, bytes]) -> str | None:
        """Put the records in their places. Return the first field whose record is missing."""
        for position, name in self._references.items():
            if name not in found:
                return f"input[{position}]"
            self.items[position] = Raw(found[name])
        if not all(name in found for name in self._previous):
            return PREVIOUS
        if self._previous:
            earlier, response = (found[name] for name in self._previous)
            items = msgspec.json.decode(earlier, type=list[Raw])
            self.items = [*items, *_STORED.decode(response).output, *self.items]
        return None

    def rewrite(self, *, keep_previous: bool = False) -> None:
        """Make `body` hold the whole conversation."""
        fields = msgspec.json.decode(self.body, type=dict[str, Raw])
        if not keep_previous:
            fields.pop(PREVIOUS, None)
        self.body = encode_json(fields | {"input": self.items})

    def input_record(self, reply_id: str) -> dict[str, bytes]:
        """Return the record of the conversation that the reply with this id answers."""
        return {f"input resp_{reply_id}": encode_json(self.items)}


def response_records(data: bytes, *, streamed: bool = False) -> dict[str, bytes]:
    """Return the records of a response and its items, from the last bytes that were written."""
    if streamed:  # The last event holds the whole response.
        last = data.rpartition(b"\ndata: ")[2]
        data = bytes(msgspec.json.decode(last, type=_Ending).response)
    response = _STORED.decode(data)
    items = {f"item {_ITEM.decode(item).id}": bytes(item) for item in response.output}
    return {f"response {response.id}": data, **items}


def _reference(item: Raw) -> str | None:
    try:
        return _ITEM.decode(item).reference
    except msgspec.ValidationError:  # The protocol's parser says what is wrong with it.
        return None
