"""The registry: a client's providers, and what it knows of their models."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any

from msgspec.structs import replace

from deltaic_capabilities import (
    TASKS,
    Fact,
    Layer,
    Profile,
    UsageError,
    layer_from,
    resolve,
    suggest,
)

from .._contract.errors import PluginError, SettingsError
from .._plugins import hints, loader
from .._plugins.inprocess import IN_PROCESS
from .._plugins.protocol import Protocol
from .._plugins.provider import Provider
from .settings import Settings, provider_settings


class Target:
    """A provider under the name by which this client calls it."""

    def __init__(self, name: str, provider: Provider, plugin_version: str | None) -> None:
        self.name, self.provider, self.plugin_version = name, provider, plugin_version
        self.manifest = provider.manifest

    @cached_property
    def manifest_digest(self) -> str:
        return self.manifest.digest

    def protocols(self, task: str, pinned: str | None) -> list[Protocol]:
        """The protocols that could carry a task, the preferred one first."""
        names = self.manifest.protocols
        if pinned:
            if pinned not in names:
                raise UsageError(
                    f"{self.name} does not speak {pinned!r}.{suggest(pinned, names)} "
                    f"It speaks {', '.join(names)}."
                )
            return [_protocol(pinned)]
        if (usual := self.provider.settings.protocol) and task in self.protocols(task, usual)[
            0
        ].serves:
            return [_protocol(usual)]
        usable = [_protocol(names[0])]
        for name in names[1:]:
            with suppress(PluginError):  # Only the default protocol has to be installed.
                usable.append(_protocol(name))
        return [each for each in usable if task in each.serves] or usable[:1]


def _protocol(name: str) -> Protocol:
    return IN_PROCESS if name == IN_PROCESS.name else loader.load_protocol(name)


class Registry:
    """Loads each provider on first use, and lays the layers of facts over its manifest."""

    def __init__(self, settings: Settings, given: Mapping[str, Provider], hooks: Any) -> None:
        self._settings, self._hooks = settings, hooks
        self._targets = {name.lower(): Target(name.lower(), p, None) for name, p in given.items()}
        self._overrides: dict[tuple[str, str], Layer] = {}
        self.profile = lru_cache(maxsize=1024)(self._profile)
        for name, table in settings.providers.items():
            self._check_installable(str(table.get("type") or name).lower(), f"[providers.{name}]")
        for model, table in settings.models.items():
            place = f'[models."{model}"]'
            try:
                name, model_name = split(model)
                self._overrides[name, model_name] = layer_from(table, "your override")
            except UsageError as error:
                raise SettingsError(f"{place}: {error}") from None
            if name not in self.providers:
                self._check_installable(name, place)

    @property
    def providers(self) -> list[str]:
        """The names that can go before a model's slash."""
        return sorted({*loader.installed("providers"), *self._settings.providers, *self._targets})

    def target(self, name: str) -> Target:
        if name not in self._targets:
            table = self._settings.providers.get(name, {})
            kind = str(table.get("type") or name).lower()
            if kind not in loader.installed("providers"):
                advice = hints.not_installed(kind, self.providers)
                raise PluginError(f"The provider {kind!r} is not installed.{advice}")
            plugin, manifest = loader.load("providers", kind), loader.load_manifest(kind)
            settings = provider_settings(name, table, plugin.Settings, manifest.endpoint)
            provider = plugin(name, manifest, settings)
            self._targets.setdefault(name, Target(name, provider, loader.provider_version(kind)))
        return self._targets[name]

    def models(self, target: Target) -> list[str]:
        """The models that a manifest or the user's overrides name."""
        own = (model for name, model in self._overrides if name == target.name)
        return sorted({*target.manifest.models, *own})

    def _profile(self, target: Target, model: str, protocol: Protocol) -> Profile:
        settings = target.provider.settings
        profile = resolve(
            target.manifest,
            model,
            protocol.name,
            provider=target.name,
            api_version=settings.api_version,
            layers=self._layers(target, model, protocol),
        )
        listed = profile.listed or (target.name, model) in self._overrides
        return replace(profile, listed=listed, quirks=profile.quirks | settings.quirks)

    def _layers(self, target: Target, model: str, protocol: Protocol) -> Iterator[Layer]:
        for table in self._hooks.deltaic_declare_capabilities(
            provider=target.name, model=model, protocol=protocol.name
        ):
            yield layer_from(table, "a plugin's hook")
        yield self._overrides.get((target.name, model), {})
        # No claim can give a wire format a field that it does not have.
        lacking = Fact(value="unsupported", source=f"the {protocol.name} protocol")
        yield dict.fromkeys(protocol.lacks | ({"chat", *TASKS} - protocol.serves), lacking)

    def _check_installable(self, name: str, place: str) -> None:
        known = loader.installed("providers")
        if name not in known and name not in hints.extras():
            raise SettingsError(
                f"{place}: there is no provider {name!r}.{hints.not_installed(name, known)} "
                "A provider under a name of your own needs a `type`."
            )


def split(model: str) -> tuple[str, str]:
    provider, _, name = model.strip().partition("/") if isinstance(model, str) else ("", "", "")
    if not (provider and name and name.isprintable()):
        raise UsageError(
            f"A model is written provider/model, such as fake/echo, not {model!r:.100}."
        )
    return provider.lower(), name
