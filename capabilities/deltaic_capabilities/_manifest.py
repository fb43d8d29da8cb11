"""A manifest: where a provider is, and what each of its models can do there."""

import datetime
import hashlib
import re
import tomllib
from collections import defaultdict
from functools import cached_property
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from ._errors import ManifestError, suggest
from ._vocabulary import capability_name

FORMAT = 1

_Count = Annotated[int, Meta(gt=0)]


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

    context_tokens: _Count | None = None
    input_tokens: _Count | None = None
    output_tokens: _Count | None = None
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
    default_api_version: str | None = None
    """The API version for these models and protocols, unless the settings name one."""
    quirks: dict[str, Any] = {}
    """Wire details for the protocol. They are not capabilities and never affect a plan."""

    def __post_init__(self) -> None:
        states: dict[str, str] = {}
        for state in ("supported", "unsupported", "unknown"):
            for name in map(capability_name, getattr(self, state)):
                if states.setdefault(name, state) != state:
                    raise ValueError(f"One rule calls {name} both {states[name]} and {state}")

    def matches(self, protocol: str, api_version: str | None) -> bool:
        return (not self.protocols or protocol in self.protocols) and (
            not self.api_versions or api_version in self.api_versions
        )


class Manifest(_Table, frozen=True, kw_only=True, dict=True):
    """One provider's facts. Later rules win: `defaults`, then `catalog`, then `corrections`."""

    format: _Count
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
        return sorted(self._rules_by_model.keys() - {""})

    def lists(self, model: str) -> bool:
        return model in self._rules_by_model

    def rules_for(self, model: str) -> list[Rule]:
        """The rules that name a model, and those that name none, in order."""
        index = self._rules_by_model
        rules = index.get("", {}) | index.get(model, {})
        return [rules[position] for position in sorted(rules)]

    def api_version_for(self, model: str, protocol: str) -> str | None:
        """The API version to use when the settings name none."""
        rules = reversed(self.rules_for(model))
        named = (rule.default_api_version for rule in rules if rule.matches(protocol, None))
        return next(filter(None, named), self.api_version)

    @cached_property
    def _rules_by_model(self) -> dict[str, dict[int, Rule]]:
        index: dict[str, dict[int, Rule]] = defaultdict(dict)
        for position, rule in enumerate(self.rules):
            for model in rule.models or ("",):
                index[model][position] = rule
        return dict(index)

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
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        fields = (f for each in (Manifest, Rule, Endpoint, Source) for f in each.__struct_fields__)
        stranger = re.search(r"unknown field `(.*?)`", str(error))
        hint = suggest(stranger[1], fields) if stranger else ""
        raise ManifestError(f"{name} is not a valid manifest: {error}.{hint}") from None
