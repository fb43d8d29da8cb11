"""Keeps responses and their items, so that a later request can name them in place of its history.

Each record is encrypted under a secret that is derived from its id and the caller's key, and is
stored under a hash of them. The id is random and is sent only to the caller. So no other key can
find a record, and a copy of the whole store is not enough to read one.
"""

import hmac
import math
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import zstandard

from ..rejections import Rejection
from ..store import Store

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_FORMAT = b"\x01"
_NONCE_BYTES = 12


class ResponseStore:
    """One key's records, each of which is some JSON under an id."""

    def __init__(self, store: Store, key_id: str) -> None:
        self._store, self._key_id = store, key_id

    def encrypt(self, records: Mapping[str, bytes]) -> dict[str, bytes]:
        """What to `put`. It is a step of its own, since for a long history it takes a while."""
        encrypted = {}
        for id_, record in records.items():
            name, cipher = self._derive(id_)
            nonce = os.urandom(_NONCE_BYTES)
            encrypted[name] = (
                _FORMAT + nonce + cipher.encrypt(nonce, zstandard.compress(record, 1), None)
            )
        return encrypted

    async def put(self, encrypted: Mapping[str, bytes], seconds: float) -> None:
        await self._store.put_values(encrypted, seconds)

    async def get(self, ids: Sequence[str], most_bytes: float = math.inf) -> dict[str, bytes]:
        """The records that exist and have not expired. An id that is repeated counts each time."""
        counts = Counter(ids)
        derived = list(map(self._derive, counts))
        values = await self._store.get_values([name for name, _ in derived])
        found = {}
        for (id_, count), (_, cipher), value in zip(counts.items(), derived, values, strict=True):
            if value and value.startswith(_FORMAT):
                nonce, hidden = value[1 : 1 + _NONCE_BYTES], value[1 + _NONCE_BYTES :]
                found[id_] = zstandard.decompress(cipher.decrypt(nonce, hidden, None))
                most_bytes -= len(found[id_]) * count
                if most_bytes < 0:
                    raise Rejection(
                        413, "With what it names, the request is over the limit on a body's size."
                    )
        return found

    async def delete(self, ids: Iterable[str]) -> None:
        for id_ in ids:
            await self._store.delete_value(self._derive(id_)[0])

    def _derive(self, id_: str) -> tuple[str, "AESGCM"]:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        whose = f"response\0{self._key_id}\0{id_}".encode(errors="replace")
        digest = hmac.digest(self._store.secret, whose, "sha512")
        return f"response:{digest[:16].hex()}", AESGCM(digest[32:])
