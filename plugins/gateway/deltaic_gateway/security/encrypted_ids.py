"""The ids by which a key names its jobs and their files.

An id holds all that is needed to find the thing upstream, encrypted for one key under the store's
secret. So any worker can read it, also after a restart, while no client can read, forge or use
another's. The cipher is deterministic, so that a job keeps one id.
"""

import base64
import hmac
import mimetypes
import re
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Literal, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from deltaic import Media, Message, Part
from deltaic.plugin import encode_json

from ..rejections import Rejection

if TYPE_CHECKING:  # cryptography takes 6 MB, which a gateway that serves only chat does without.
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

T = TypeVar("T")
Kind = Literal["job", "file"]

FORMAT = 1
FILES = "/v1/files/"

_ID = re.compile(r"gw(?:job|file)(\d{1,6})_([\w-]+)", re.ASCII)


class File(Struct, frozen=True, array_like=True):
    """A result that lies upstream."""

    model: str
    url: str
    media_type: str | None
    issuer: str | None
    """Decides whether the download may carry a provider's key."""


class EncryptedIds:
    """Writes and reads ids for one key."""

    def __init__(self, secret: bytes, key_id: str) -> None:
        self._secret, self._key_id = secret, key_id.encode()

    def served(self, part: Media, model: str) -> str | None:
        """The path on the gateway that stands for a part's URL."""
        if part.url is None:
            return None
        media_type = part.media_type or mimetypes.guess_type(part.url.partition("?")[0])[0]
        issuer = part.state.issuer if part.state else None
        return FILES + self.write("file", File(model, part.url, media_type, issuer))

    def restore(self, messages: Iterable[Message]) -> list[Message]:
        """A client's messages, with the URLs that its own files have upstream."""
        return [
            replace(message, content=tuple(map(self._restored, message.content)))
            if any(map(file_id, message.content))
            else message
            for message in messages
        ]

    def write(self, kind: Kind, value: object) -> str:
        hidden = self._cipher.encrypt(encode_json(value), [kind.encode(), self._key_id])
        return f"gw{kind}{FORMAT}_{base64.urlsafe_b64encode(hidden).decode().rstrip('=')}"

    def read(self, kind: Kind, id_: str, shape: type[T]) -> T:
        """Raises a 404, which is the same for another key's id as for one that never was."""
        from cryptography.exceptions import InvalidTag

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

    def _restored(self, part: Part) -> Part:
        if not (id_ := file_id(part)):
            return part
        return replace(part, url=self.read("file", id_, File).url)

    @cached_property
    def _cipher(self) -> "AESSIV":
        from cryptography.hazmat.primitives.ciphers.aead import AESSIV

        return AESSIV(hmac.digest(self._secret, b"handles", "sha512"))


def file_id(part: Part) -> str | None:
    """The id of a part that names one of the gateway's files."""
    if isinstance(part, Media) and part.url and part.url.startswith(FILES):
        return part.url.removeprefix(FILES)
    return None
