"""Keys. Only the hash of a secret is kept."""

import hashlib
import secrets
from fnmatch import fnmatchcase
from typing import Literal

from msgspec import Struct

Period = Literal["day", "month", "total"]

KEY_VARIABLE = "DELTAIC_GATEWAY_KEY"


class Key(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a key may do. A limit that is None does not apply."""

    id: str
    team: str = ""
    routes: tuple[str, ...] = ("*",)
    """Route names and `provider/model`, as shell patterns."""
    requests_per_minute: int | None = None
    tokens_per_minute: int | None = None
    budget: float | None = None
    """US dollars a period."""
    period: Period = "month"
    metrics: bool = False
    created: str = ""
    revoked: str | None = None

    def may_use(self, model: str) -> bool:
        return any(fnmatchcase(model, pattern) for pattern in self.routes)


OWNER = Key(id="owner", metrics=True)


def new_secret() -> str:
    return f"dk-{secrets.token_urlsafe(32)}"


def digest_of(secret: str) -> str:
    """A fast hash is enough, since a secret has 256 random bits."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def id_of(secret: str) -> str:
    return f"key_{digest_of(secret)[:16]}"
