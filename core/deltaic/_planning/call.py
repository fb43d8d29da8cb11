"""What every operation's call has in common: the options that steer it, and its validated form."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any, Generic, TypedDict, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from deltaic_capabilities import Needs, OnMissing, Policy, UsageError, capability_name, suggest

from .._contract.limits import Seconds

R = TypeVar("R")
T = TypeVar("T")

_HEADER = re.compile(r"[\w-]+:[ -~]*", re.ASCII)
_LISTS = ("require", "fallbacks")
_OTHER_LIBRARIES = {
    "api_key": "`client.with_options(providers=...)`, or the client's `providers`",
    "api_base": "`base_url` in the client's `providers`",
    "api_version": "`api_version` in the client's `providers`",
    "base_url": "`base_url` in the client's `providers`",
    "custom_llm_provider": "a model name of the form provider/model",
    "drop_params": "`on_missing`",
    "extra_body": "`provider_options`",
    "extra_headers": "`provider_headers`",
    "function_call": "`tool_choice`",
    "functions": "`tools`",
    "instructions": "`system`",
    "max_completion_tokens": "`max_tokens`",
    "max_output_tokens": "`max_tokens`",
    "max_retries": "`retries`",
    "num_retries": "`retries`",
    "output_config": "`schema`, and `reasoning` for the effort",
    "output_format": "`schema`",
    "output_type": "`schema`",
    "parallel_tool_calls": "`parallel_tools`",
    "reasoning_effort": "`reasoning`",
    "request_timeout": "`timeout`",
    "response_format": "`schema`, or `json_mode`",
    "response_model": "`schema`",
    "stop_sequences": "`stop`",
    "stream": "`client.stream` or `client.complete`",
    "stream_options": "`response.usage`, which is always asked for",
    "system_instruction": "`system`",
    "text_format": "`schema`",
    "thinking": "`reasoning`",
    "n": "one call for each answer, such as with `client.map`",
}
"""Other libraries' options that have a counterpart here, or would leak in `provider_options`."""


class CallOptions(TypedDict, total=False):
    """The options that every operation takes."""

    protocol: str | None
    """The wire format to use, such as `openai-chat`. By default the planner chooses."""
    require: Sequence[str] | set[str] | frozenset[str]
    """Refuse the request unless the model is known to have these capabilities."""
    on_missing: OnMissing
    """What to do when the model lacks something that the request needs.

    `emulate`, the default, makes up for it where it can. `refuse` takes only what the provider does
    itself. `drop` is like `emulate`, but may also leave out tools, web search and log
    probabilities.
    """
    fallbacks: Sequence[str]
    """The models to try, in order, if the first cannot serve or fails before any content."""
    retries: int | None
    """How many times to try each model again.

    The default is the client's, which is 2 unless set.
    """
    timeout: float | None
    """A deadline in seconds for the whole call, with its retries, fallbacks and tools."""
    follow_pauses: bool
    """With False, a turn that the provider pauses ends with `length`, and is not continued."""
    request_id: str | None
    """An id of your own for the call's events. By default one is made up."""
    include_raw: bool
    """Give each event the provider's frame that caused it, as `raw_payload`."""
    raise_on_error: bool
    """With False, iterating over a stream that fails gives the `error` event and does not raise."""
    provider_options: Mapping[str, Mapping[str, Any]] | None
    """Fields to merge into the request's body, keyed by a provider's or a protocol's name.

    An example is `{"openai": {"service_tier": "flex"}}`. Objects are merged, lists are joined, and
    None removes a field.
    """
    provider_headers: Mapping[str, Mapping[str, str]] | None
    """HTTP headers to add, keyed by a provider's or a protocol's name."""
    context: Mapping[str, Any] | None
    """Values for your middleware to read, such as a user's id. They are not sent."""


def new_request_id() -> str:
    return f"req_{os.urandom(12).hex()}"


class Choices(Struct, frozen=True, kw_only=True):
    """`CallOptions`, validated. They steer the pipeline, and are not part of the request."""

    protocol: str | None = None
    require: frozenset[str] = frozenset()
    on_missing: OnMissing = "emulate"
    fallbacks: tuple[str, ...] = ()
    retries: Annotated[int, Meta(ge=0)] = 0
    timeout: Seconds | None = None
    follow_pauses: bool = True
    request_id: str = field(default_factory=new_request_id)
    include_raw: bool = False
    raise_on_error: bool = True
    provider_options: dict[str, dict[str, Any]] = field(default_factory=dict)
    provider_headers: dict[str, dict[str, str]] = field(default_factory=dict)
    context: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for headers in self.provider_headers.values():
            if not all(_HEADER.fullmatch(f"{name}:{value}") for name, value in headers.items()):
                raise ValueError("provider_headers may hold only printable ASCII names and values")

    def policy(self, *, strict: bool = False) -> Policy:
        require = self.require and frozenset(map(capability_name, self.require))
        return Policy(on_missing=self.on_missing, require=require, strict=strict)


class ValidatedCall(Struct, Generic[R], frozen=True, kw_only=True):
    """A call whose arguments have been checked, before any target is chosen."""

    model: str
    request: R
    needs: Needs
    policy: Policy
    choices: Choices

    @property
    def models(self) -> list[str]:
        """The model and its fallbacks, each once, in order."""
        fallbacks = self.choices.fallbacks
        return list(dict.fromkeys((self.model, *fallbacks))) if fallbacks else [self.model]


def given_options(options: Mapping[str, Any], known: Collection[str]) -> dict[str, Any]:
    """The options that are set, with a lone string as a list of one. An unknown name is refused."""
    given = {}
    for name, value in options.items():
        if name not in known:
            raise UsageError(f"There is no option {name!r}.{_hint(name, known)}")
        if value is not None:
            given[name] = (value,) if name in _LISTS and isinstance(value, str) else value
    return given


def _hint(name: str, known: Collection[str]) -> str:
    if name in _OTHER_LIBRARIES:
        return f" Use {_OTHER_LIBRARIES[name]}."
    return suggest(name, known) or " What only one provider has goes in `provider_options`."


def read_options(given: Mapping[str, Any], shape: type[T]) -> T:
    """Those of the options that `shape` has fields for, checked against their types."""
    try:
        return msgspec.convert(given, shape)
    except msgspec.ValidationError as error:
        raise UsageError(f"An option is wrong: {error}".replace("`$.", "`")) from None
