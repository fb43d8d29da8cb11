"""A profile holds everything that is known of one model over one protocol."""

import datetime
import hashlib
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import repeat, takewhile
from operator import attrgetter
from typing import Any, get_args

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ._catalog import RECORDED
from ._errors import UsageError, suggest
from ._manifest import Claim, Manifest
from ._names import NameMatch
from ._rules import Values
from ._unknown_names import warn_of_unknown
from ._vocabulary import CAPABILITIES, Support, capability_name

VALUES = Values.__struct_fields__
_VALUE_NAMES = frozenset(VALUES)
_values_of = attrgetter(*VALUES)
_SUPPORTS = get_args(Support)


class Fact(Struct, frozen=True, kw_only=True):
    """A capability's support, or a limit's value, with the place that it came from."""

    value: Any
    source: str
    date: datetime.date | None = None
    note: str | None = None
    inherited_from: str | None = None
    """If the source spoke of a family or of another model, this is its pattern or its name."""
    from_catalog: bool = False
    """True if it comes from a public catalog, and has not been checked against the provider."""

    @property
    def citation(self) -> str:
        """The source in words, for a message."""
        inherited = self.inherited_from and f"inherited from {self.inherited_from}"
        return ", ".join(str(part) for part in (self.source, self.date, inherited) if part)


Layer = Mapping[str, Fact]

_UNKNOWN = Fact(value="unknown", source="no source")


class Profile(Struct, frozen=True, kw_only=True, dict=True):
    """What a model can do at one provider, over one protocol and API version.

    Example:
        ```py
        profile = client.capabilities("openai/gpt-5.2")
        profile.supports("tools"), profile.value("context_tokens"), profile["tools"].source
        ```
    """

    provider: str
    model: str
    protocol: str
    api_version: str | None
    listed: bool
    """Whether the manifest, or any layer over it, names this model."""
    default_output_tokens: int
    facts: dict[str, Fact]
    quirks: dict[str, Any]
    matched: tuple[NameMatch, ...] = ()
    """The rules that led from the name to the model whose facts it has, in order."""
    overridden: tuple[str, ...] = ()
    """The names of the facts that come from the user's settings."""

    @property
    def name(self) -> str:
        """The model as a client takes it: `provider/model`."""
        return f"{self.provider}/{self.model}"

    def __getitem__(self, name: str) -> Fact:
        """The fact of that name. One that no layer states is `unknown`."""
        if name in self.facts:
            return self.facts[name]
        return _UNKNOWN if name in _VALUE_NAMES else self.facts.get(fact_name(name), _UNKNOWN)

    def supports(self, capability: str) -> bool:
        """Say whether a capability is known to be supported. An unknown one gives False."""
        return bool(self[capability].value == "supported")

    def value(self, name: str) -> Any:
        """Return a fact's value, such as that of `output_tokens`, or None if it is not known."""
        value = self[name].value
        return None if value == "unknown" else value

    @property
    def output_limit(self) -> int:
        """The limit to send when a protocol requires one and the caller gave none."""
        return self.value("output_tokens") or self.default_output_tokens

    def retired(self, today: datetime.date) -> bool:
        """Whether the day on which the provider stops serving the model is known to have come."""
        return bool((retires := self.value("retires")) and retires <= today)

    @cached_property
    def priced_as(self) -> tuple[str, ...]:
        """The names under which to look for the model's list price, in order."""
        bases = takewhile(lambda step: "price" not in step.except_facts, self.matched)
        return self.model, *(step.model for step in bases)

    @cached_property
    def digest(self) -> str:
        """A hash of the known facts and the quirks, from every layer. Sources do not change it."""
        known = {name: fact.value for name, fact in self.facts.items() if fact.value != "unknown"}
        content = msgspec.json.encode((known, self.quirks), order="sorted", enc_hook=repr)
        return "sha256:" + hashlib.sha256(content).hexdigest()

    def to_dict(self) -> dict[str, Any]:
        """Return the profile as plain JSON data."""
        result: dict[str, Any] = msgspec.to_builtins(self)
        return result


def resolve(
    manifest: Manifest,
    model: str,
    protocol: str | None = None,
    *,
    provider: str | None = None,
    api_version: str | None = None,
    like: tuple[Manifest, str] | None = None,
    layers: Iterable[Layer] = (),
) -> Profile:
    """Work out a model's profile.

    Args:
        manifest: The manifest of the provider that serves the model.
        model: The model's name at that provider.
        protocol: The protocol, if not the manifest's first.
        provider: The client's name for the provider, if not the manifest's.
        api_version: The API version, if not the one that the manifest gives.
        like: A manifest and a model in it, whose facts and quirks this model has.
        layers: Facts to lay over the manifest's. Later layers win.
    """
    protocol = protocol or manifest.protocols[0]
    home, name = like or (manifest, model)
    same_provider = home.provider == manifest.provider
    api_version = api_version or manifest.api_version_for(
        name if same_provider else model, protocol
    )
    claims = home.claims_for(name) if same_provider else _borrow(manifest, home, name, protocol)
    facts = dict.fromkeys(CAPABILITIES, _UNKNOWN)
    quirks: dict[str, Any] = {}
    for claim in claims:
        if claim.rule.matches(protocol, api_version):
            if like and not claim.inherited_from and _is_about_models(claim):
                claim = replace(claim, inherited_from=f"{home.provider}/{name}")
            stated, left_out = _facts(claim), claim.except_facts
            facts.update((e for e in stated if e[0] not in left_out) if left_out else stated)
            quirks.update(claim.rule.quirks)
    for layer in layers:
        facts.update(layer)
    said = [NameMatch(rule="like", model=f"{home.provider}/{name}")] if like else []
    return Profile(
        provider=provider or manifest.provider,
        model=model,
        protocol=protocol,
        api_version=api_version,
        listed=home.lists(name),
        default_output_tokens=manifest.default_output_tokens,
        facts=facts,
        quirks=quirks,
        matched=(*said, *home.resolve_name(name)),
    )


def _borrow(host: Manifest, home: Manifest, model: str, protocol: str) -> Iterator[Claim]:
    """The rules for a model at `host` that is like one at `home`, another provider."""
    endpoint = [claim for claim in host.claims_for("") if not _is_about_models(claim)]
    yield from endpoint
    spoken = protocol in home.protocols
    for claim in home.claims_for(model):
        # Over a protocol that its home lacks, only what is said of the model itself can hold.
        if spoken or _is_about_models(claim):
            rule = claim.rule if spoken else replace(claim.rule, quirks={})
            yield replace(claim, rule=rule, except_facts=claim.except_facts | {"retires"})
    yield from (claim for claim in endpoint if claim.rule in host.corrections)


def _is_about_models(claim: Claim) -> bool:
    return bool(
        claim.from_catalog
        or claim.rule.source == RECORDED
        or claim.rule.models
        or claim.rule.families
    )


def _facts(claim: Claim) -> Iterator[tuple[str, Fact]]:
    rule = claim.rule

    def fact(value: Any) -> Fact:
        return Fact(
            value=value,
            source=claim.source.title,
            date=claim.source.date,
            note=rule.note,
            inherited_from=claim.inherited_from,
            from_catalog=claim.from_catalog,
        )

    for support in _SUPPORTS:
        if names := getattr(rule, support):
            yield from zip(map(capability_name, names), repeat(fact(support)))
    for name, value in zip(VALUES, _values_of(rule), strict=True):
        if value is not None:
            yield name, fact(value)
    for name, value in rule.values.items():
        yield name.lower(), fact(value)


def layer_from(
    table: Mapping[str, Any], source: str, date: datetime.date | None = None
) -> dict[str, Fact]:
    """Make a layer of a table such as `{"streaming": "unsupported", "output_tokens": 4096}`."""
    layer = {}
    for name, value in table.items():
        # TOML reads a bare `acme.batching` as a nested table.
        if isinstance(value, Mapping) and "." not in name and name.strip().lower() not in VALUES:
            layer.update(layer_from({f"{name}.{k}": v for k, v in value.items()}, source, date))
        else:
            key = fact_name(name)
            if key in VALUES and value != "unknown":
                value = _value(key, value)
            elif "." not in key or "+" in key or _is_support(value):
                value = _support(name, value)
            layer[key] = Fact(value=value, source=source, date=date)
    return layer


def plugin_layer(
    table: Mapping[str, Any], source: str, date: datetime.date | None = None
) -> dict[str, Fact]:
    """`layer_from` for a plugin's table, in which an unknown name is ignored with a warning."""
    known = {}
    for name, value in table.items():
        try:
            known[name if isinstance(value, Mapping) else fact_name(name)] = value
        except UsageError:
            warn_of_unknown(name, [*CAPABILITIES, *VALUES], source.capitalize())
    return layer_from(known, source, date)


def fact_name(name: str) -> str:
    """Check the name of a capability or a limit, and return its standard spelling."""
    if (key := name.strip().lower()) in VALUES:
        return key
    if key not in CAPABILITIES and not {"+", "."} & set(key):
        hint = suggest(key, [*CAPABILITIES, *VALUES])
        raise UsageError(f"There is no capability or limit {name!r}.{hint}")
    return capability_name(key)


def _value(name: str, value: object) -> Any:
    try:
        return getattr(msgspec.convert({name: value}, Values, strict=False), name)
    except msgspec.ValidationError as error:
        raise UsageError(str(error)) from None


def _is_support(value: object) -> bool:
    return isinstance(value, bool) or str(value).strip().lower() in _SUPPORTS


def _support(name: str, value: object) -> str:
    if isinstance(value, bool):
        return "supported" if value else "unsupported"
    if (word := str(value).strip().lower()) in _SUPPORTS:
        return word
    raise UsageError(
        f"{name} must be 'supported', 'unsupported' or 'unknown', not {value!r}."
        + suggest(word, _SUPPORTS)
    )
