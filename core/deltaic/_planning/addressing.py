"""Picks the `provider_options` and `provider_headers` that are meant for one target."""

import re
from collections.abc import Mapping
from typing import Any

from .._plugin_api.defaults import merged
from .call import ValidatedCall
from .registry import ProviderEntry, Registry, split

_CREDENTIAL = re.compile(r"(.*-)?(authorization|cookie|key|apikey|token|secret)")


def addressed(
    call: ValidatedCall[Any], target: ProviderEntry, protocol: str, registry: Registry
) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the options and the headers that are keyed by a target's protocol, type or name.

    A credential goes only to the provider that its key names. Under a protocol's name, that is the
    provider of the model that was asked for, and never a fallback's.
    """
    choices = call.choices
    options: dict[str, Any] = {}
    headers: dict[str, str] = {}
    if not (choices.provider_options or choices.provider_headers):
        return options, headers
    names = [registry.target(split(model)[0]).name for model in call.models]
    kind = target.manifest.provider
    # A provider that is set up under another name also gets the options keyed by its `type`, unless
    # the provider of that name is another target of this call.
    keys = (protocol, target.name) if kind in names else (protocol, kind, target.name)
    key_headers = {name.lower() for name in target.manifest.endpoint.key_headers}
    for key in keys:
        if extra := choices.provider_options.get(key):
            options = merged(options, extra) if options else extra
        trusted = key == target.name or (key == protocol and target.name == names[0])
        for name, value in choices.provider_headers.get(key, {}).items():
            name = name.lower()
            if trusted or not (name in key_headers or _CREDENTIAL.fullmatch(name)):
                headers[name] = value
    return options, headers


def add_headers(headers: dict[str, str], added: Mapping[str, str]) -> None:
    """Set headers. One that lists beta features is extended, since the body may rely on any."""
    for name, value in added.items():
        listed = headers.get(name) if name.endswith("-beta") else None
        headers[name] = f"{listed},{value}" if listed else value
