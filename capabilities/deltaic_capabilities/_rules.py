"""Rules: the form in which manifests and catalogs state facts about models."""

import datetime
import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Annotated, Any

from msgspec import Meta, Struct, convert

from ._vocabulary import capability_name

Count = Annotated[int, Meta(gt=0, lt=2**53)]
_Dollars = Annotated[float, Meta(ge=0, le=1e6)]
_WILDCARD = re.compile(r"[*?]|\[.*]")


class Table(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """A table in a manifest or a catalog."""


class Source(Table, frozen=True, kw_only=True):
    """Where a fact came from, and when it was true there."""

    title: str
    date: datetime.date
    url: str | None = None


class Rates(Table, frozen=True, kw_only=True):
    """US dollars for a million tokens. A part with no rate costs as the total that it is in."""

    input: _Dollars | None = None
    output: _Dollars | None = None
    cache_read: _Dollars | None = None
    cache_write: _Dollars | None = None
    cache_write_1h: _Dollars | None = None
    reasoning: _Dollars | None = None
    input_audio: _Dollars | None = None
    input_image: _Dollars | None = None
    cache_audio_read: _Dollars | None = None
    cache_image_read: _Dollars | None = None
    output_audio: _Dollars | None = None
    output_image: _Dollars | None = None
    output_video: _Dollars | None = None
    characters: _Dollars | None = None
    """For a million characters. The rates below are each for one of their kind."""
    audio_minute: _Dollars | None = None
    search_unit: _Dollars | None = None
    request: _Dollars | None = None
    web_search: _Dollars | None = None
    file_search: _Dollars | None = None
    code_execution: _Dollars | None = None


class PriceTier(Rates, frozen=True, kw_only=True):
    """The rates for the whole of a request whose input is longer than `above` tokens.

    A rate that is left out stays as it is for shorter requests.
    """

    above: Count


class TokenPrice(Rates, frozen=True, kw_only=True):
    """The `price` fact, such as `price = { input = 2, output = 8 }`."""

    tiers: tuple[PriceTier, ...] = ()

    @property
    def blended(self) -> float | None:
        """Dollars for a million tokens, of which three in four are input. Searches sort by it."""
        if self.input is None:
            return None
        return (3 * self.input + self.output) / 4 if self.output else self.input

    def rates(self, input_tokens: int) -> Rates:
        """The rates that apply to a request with this many input tokens."""
        if not self.tiers:
            return _rates(self, None)
        passed = [tier for tier in self.tiers if input_tokens > tier.above]
        return _rates(self, max(passed, key=lambda tier: tier.above) if passed else None)


@lru_cache(maxsize=1024)
def _rates(price: TokenPrice, tier: PriceTier | None) -> Rates:
    fields = Rates.__struct_fields__
    rates = ((name, getattr(each, name)) for each in (price, tier or price) for name in fields)
    return Rates(**{name: rate for name, rate in rates if rate is not None})


class Values(Table, frozen=True, kw_only=True):
    """The facts that are not a yes or a no."""

    context_tokens: Count | None = None
    """The most tokens that the input and the output may have together."""
    input_tokens: Count | None = None
    """The most tokens of input, where that is less than the context."""
    output_tokens: Count | None = None
    """The most tokens in one answer."""
    min_output_tokens: Count | None = None
    """The least `max_tokens` that is taken."""
    ranges: dict[str, tuple[float, float]] | None = None
    """The least and the most of a sampling option, or of a budget for `reasoning`."""
    temperature_with_top_p: bool | None = None
    """False if a request may hold only one of the two."""
    max_stop_sequences: Count | None = None
    """The most stop sequences in one request."""
    stop_needs_text: bool | None = None
    """A stop sequence that is only white space is rejected."""
    ignored: tuple[str, ...] | None = None
    """The unsupported capabilities whose options the model would accept and ignore."""
    answers_after_assistant: bool | None = None
    """Without prefill, it takes a final assistant message as history, and answers anew."""
    max_tools: int | None = None
    """How many tools may be sent in place of tool search."""
    strict_limits: dict[str, int] | None = None
    """Strict mode's limits on what `Complexity` counts, such as `{ tools = 20 }`."""
    schema_keywords: tuple[str, ...] | None = None
    """What strict mode enforces: `keyword`, `keyword=value`, and shapes such as `recursion`."""
    reasoning_efforts: tuple[str, ...] | None = None
    """The efforts that `reasoning` takes."""
    reasons_by_default: bool | None = None
    """It reasons unless told not to, so conflicts with `reasoning` apply to every request."""
    min_reasoning_tokens: Count | None = None
    """The least reasoning budget. A budget must then also be less than `max_tokens`."""
    needs_reasoning_budget: bool | None = None
    """It takes no efforts, so an effort is sent as a budget."""
    hosted_tools: tuple[str, ...] | None = None
    """The tools that the provider runs itself, such as `web_search`."""
    dimensions: Count | None = None
    """The length of an embedding model's vectors, unless a request asks for another."""
    added_tokens: Count | None = None
    """About how many tokens the provider adds to every prompt. Estimates include them."""
    added_tool_tokens: Count | None = None
    """About how many more it adds to a prompt that has tools."""
    max_inputs: Count | None = None
    """How many texts or documents one request to embed or rerank may hold."""
    max_request_tokens: Count | None = None
    """How many tokens all the texts of one request to embed may have together."""
    max_characters: Count | None = None
    """The longest text that a speech model takes."""
    max_audio_bytes: Count | None = None
    """The largest recording that may be sent to be transcribed."""
    price: TokenPrice | None = None
    """The list price, in US dollars for a million tokens."""
    released: datetime.date | None = None
    """The day on which the model came out."""
    knowledge_cutoff: datetime.date | None = None
    """Where its training data ends. A month is given as its first day."""
    retires: datetime.date | None = None
    """The day on which the provider may stop serving it. A request is still sent."""


class Rule(Values, frozen=True, kw_only=True):
    """Facts from one source. A selector that is left out matches everything."""

    source: str
    note: str | None = None
    models: tuple[str, ...] = ()
    families: tuple[str, ...] = ()
    """Patterns such as `gpt-5*`. The rule holds for each model that fits one, listed or not."""
    excluding: tuple[str, ...] = ()
    """Patterns for the models that the rule does not hold for."""
    protocols: tuple[str, ...] = ()
    api_versions: tuple[str, ...] = ()
    supported: tuple[str, ...] = ()
    unsupported: tuple[str, ...] = ()
    unknown: tuple[str, ...] = ()
    values: dict[str, Any] = {}
    """A plugin's own facts that hold a value. Each name has a dot in it."""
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
        for name in self.values:
            if "." not in name:
                raise ValueError(f'A plugin\'s own fact needs a quoted name like "acme.{name}"')

    def matches(self, protocol: str, api_version: str | None) -> bool:
        """Whether the rule holds over this protocol and API version."""
        return (not self.protocols or protocol in self.protocols) and (
            not self.api_versions or api_version in self.api_versions
        )


def rule_from(facts: Mapping[str, Any], source: str) -> Rule:
    """Make a rule of a table such as `{"tools": True, "output_tokens": 4096}`. None says nothing.

    Raises:
        msgspec.ValidationError: A value is not of its fact's type.
    """
    table: dict[str, Any] = {"source": source, "supported": [], "unsupported": []}
    for name, value in facts.items():
        if name in Rule.__struct_fields__:
            table[name] = value
        elif value is not None:
            table["supported" if value else "unsupported"].append(name)
    return convert(table, Rule)


def first_fit(patterns: Iterable[str], names: Iterable[str]) -> str | None:
    """The first of the patterns that any of the names fits, in any letter case."""
    lowered = [name.lower() for name in names]
    for pattern in patterns:
        plain, longest = _read_pattern(pattern)
        for name in lowered:
            if longest in name and fnmatchcase(name, plain):
                return pattern
    return None


@lru_cache(maxsize=4096)
def _read_pattern(pattern: str) -> tuple[str, str]:
    """Return a pattern in lower case, and the longest text that any name which fits it holds.

    Compiling every pattern would slow a first call by milliseconds, so that text rules most out.
    """
    return pattern.lower(), max(_WILDCARD.split(pattern.lower()), key=len)
