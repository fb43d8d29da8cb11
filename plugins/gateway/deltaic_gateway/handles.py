"""The ids by which a key names its jobs and their files.

An id holds all that is needed to find the thing upstream, encrypted for one key under the store's
secret. So any worker can read it, also after a restart, while no client can read, forge or use
another's. The cipher is deterministic, so that a job keeps one id.
"""

import base64
import hmac
import re
from typing import Literal, TypeVar

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from deltaic.plugin import encode_json

from .rejections import Rejection

T = TypeVar("T")
Kind = Literal["job", "file"]

FORMAT = 1

_ID = re.compile(r"gw(?:job|file)(\d{1,6})_([\w-]+)", re.ASCII)


class Handles:
    """Writes and reads ids for one key."""

    def __init__(self, secret: bytes, key_id: str) -> None:
        self._cipher = AESSIV(hmac.digest(secret, b"handles", "sha512"))
        self._key_id = key_id.encode()

    def write(self, kind: Kind, value: object) -> str:
        hidden = self._cipher.encrypt(encode_json(value), [kind.encode(), self._key_id])
        return f"gw{kind}{FORMAT}_{base64.urlsafe_b64encode(hidden).decode().rstrip('=')}"

    def read(self, kind: Kind, id_: str, shape: type[T]) -> T:
        """Raises a 404, which is the same for another key's id as for one that never was."""
        found = _ID.fullmatch(id_)
        if found and int(found[1]) > FORMAT:
            raise Rejection(
                400, f"The id is in format {found[1]}, and this gateway reads up to {FORMAT}."
            )
        try:
            hidden = base64.urlsafe_b64decode(found[2] + "==") if found else b""
            value = self._cipher.decrypt(hidden, [kind.encode(), self._key_id])
        except (InvalidTag, ValueError):
            raise Rejection(404, f"This key has no {kind} with that id.") from None
        return msgspec.json.decode(value, type=shape)
