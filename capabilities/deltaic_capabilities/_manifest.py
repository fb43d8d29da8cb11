"""A manifest: where a provider is, and what each of its models can do there."""

import datetime
import hashlib
import tomllib
from typing import Any

import msgspec
from msgspec import Struct

from ._errors import ManifestError, suggest
from ._vocabulary import capability_name

FORMAT = 1


class _Table(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Source(_Table, frozen=True, kw_only=True):
    """Where a fact came from, and when it was true there."""

    title: str
    date: datetime.date
    url: str | None = None


class Endpoint(_Table, frozen=True, kw_only=True):
    """A provider's address and the way that it takes a key."""

    base_url: str | None = None
    base_url_env: tuple[str, ...] = ()
    key_env: tuple[str, ...] = ()
    key_required: bool = True
    key_headers: dict[str, str] = msgspec.field(
        default_factory=lambda: {"authorization": "Bearer "}
    )
    """Each header that carries the key, with the text that goes before the key."""
    request_id_headers: tuple[str, ...] = ("x-request-id", "request-id")
    variables: dict[str, tuple[str, ...]] = {}
    """The environment variables that fill the provider's other settings."""
    loads_local_models: bool = False
    """The server reads whichever model is named from its own disk."""


class Values(_Table, frozen=True, kw_only=True):
    """The facts that are not a yes or a no."""

    context_tokens: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    max_tools: int | None = None
    schema_keywords: tuple[str, ...] | None = None
    """What strict mode enforces: `keyword`, `keyword=value`, and the shapes that it accepts."""
    reasoning_efforts: tuple[str, ...] | None = None
    reasons_by_default: bool | None = None
    retires: datetime.date | None = None


class Rule(Values, frozen=True, kw_only=True):
    """Facts from one source. A selector that is left out matches everything."""

    source: str
    note: str | None = None
    models: tuple[str, ...] = ()
    protocols: tuple[str, ...] = ()
    api_versions: tuple[str, ...] = ()
    supported: tuple[str, ...] = ()
    unsupported: tuple[str, ...] = ()
    unknown: tuple[str, ...] = ()
    quirks: dict[str, Any] = {}
    """Wire details for the protocol. They are not capabilities and never affect a plan."""

    def __post_init__(self) -> None:
        for name in (*self.supported, *self.unsupported, *self.unknown):
            capability_name(name)

    def matches(self, model: str, protocol: str, api_version: str | None) -> bool:
        return (
            (not self.models or model in self.models)
            and (not self.protocols or protocol in self.protocols)
            and (not self.api_versions or api_version in self.api_versions)
        )


class Manifest(_Table, frozen=True, kw_only=True):
    """One provider's facts. Later rules win: `defaults`, then `catalog`, then `corrections`."""

    format: int
    provider: str
    version: str
    title: str = ""
    tested_against: str = ""
    protocols: tuple[str, ...]
    """The protocols that the provider speaks. The first is its default."""
    api_version: str | None = None
    default_output_tokens: int = 8192
    """The output limit for unlisted models, on protocols that must be given one."""
    catalog_ids: tuple[str, ...] = ()
    """The provider's names in the model catalog from which `catalog` is generated."""
    prices_id: str | None = None
    """The provider's name in genai-prices."""
    endpoint: Endpoint = Endpoint()
    sources: dict[str, Source] = {}
    defaults: tuple[Rule, ...] = ()
    catalog: tuple[Rule, ...] = ()
    corrections: tuple[Rule, ...] = ()

    def __post_init__(self) -> None:
        if not self.protocols:
            raise ValueError("`protocols` must name at least one protocol")
        for rule in self.rules:
            if rule.source not in self.sources:
                hint = suggest(rule.source, self.sources)
                raise ValueError(f"The source {rule.source!r} is not under [sources].{hint}")
            if strangers := set(rule.protocols) - set(self.protocols):
                raise ValueError(f"A rule names {min(strangers)!r}, which is not in `protocols`")

    @property
    def rules(self) -> tuple[Rule, ...]:
        return (*self.defaults, *self.catalog, *self.corrections)

    @property
    def models(self) -> list[str]:
        return sorted({model for rule in self.rules for model in rule.models})

    @property
    def digest(self) -> str:
        """A hash of the content, which comments, spacing and line endings do not change."""
        return "sha256:" + hashlib.sha256(msgspec.json.encode(self, order="sorted")).hexdigest()


def parse_manifest(data: bytes, name: str) -> Manifest:
    """Read a manifest from TOML. `name` says which file it is, in errors."""
    try:
        table = tomllib.loads(data.decode("utf-8-sig"))
        if isinstance(found := table.get("format"), int) and found > FORMAT:
            raise ManifestError(
                f"{name} is in manifest format {found}, and this deltaic reads up to format "
                f"{FORMAT}. Upgrade deltaic, or install an older release of the plugin."
            )
        return msgspec.convert(table, Manifest)
    except (ValueError, msgspec.ValidationError) as error:
        raise ManifestError(f"{name} is not a valid manifest: {error}") from None
