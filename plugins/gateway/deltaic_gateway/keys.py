"""Keys and teams, and what each may use. Only the hash of a key's secret is kept."""

import hashlib
import secrets
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Literal

from msgspec import Struct

Period = Literal["day", "month", "total"]

KEY_VARIABLE = "DELTAIC_GATEWAY_KEY"


class Allowance(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The limits of a key or a team. A limit that is None does not apply."""

    requests_per_minute: int | None = None
    tokens_per_minute: int | None = None
    budget: float | None = None
    """US dollars for each `period`."""
    period: Period = "month"
    created: str = ""


class Team(Allowance, frozen=True, kw_only=True):
    """Limits that all the keys of a team share, in addition to their own."""

    name: str


class Key(Allowance, frozen=True, kw_only=True):
    """What one key may do. Its times are in UTC, in ISO 8601 format."""

    id: str
    name: str = ""
    team: str = ""
    routes: tuple[str, ...] = ("*",)
    """Route names and `provider/model`, as shell patterns."""
    metrics: bool = False
    expires: str | None = None
    revoked: str | None = None

    def may_use(self, model: str) -> bool:
        routes = self.routes
        return "*" in routes or any(fnmatchcase(model, pattern) for pattern in routes)


class Caller(Key, frozen=True, kw_only=True, dict=True):
    """The key that a request came with, together with its team's limits."""

    team_limits: Team | None = None
    refusal: str = ""
    """Why the key no longer works, if it has expired or has been revoked."""

    @cached_property
    def budgeted(self) -> bool:
        """Whether the key or its team has a budget."""
        team = self.team_limits
        return self.budget is not None or (team is not None and team.budget is not None)


OWNER = Caller(id="owner", name="owner", metrics=True)


def new_secret() -> str:
    return f"dk-{secrets.token_urlsafe(32)}"


def digest_of(secret: str) -> str:
    """Hash a secret. A fast hash is enough, since a secret has 256 random bits."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
