"""The models that the configured providers serve, each with its price and its limits."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct
from msgspec.structs import replace

from deltaic import AsyncClient, Bill, DeltaicError, Price, Profile, SettingsError, Usage, price_of
from deltaic.plugin import Provider, read_table

from ..settings import PriceSettings, Settings

# Some protocols put a model's name in the URL's path.
MODEL_NAME = re.compile(r"(?!.*\.\.)[\w.:@+=/-]{1,256}", re.ASCII)


class FlatPrice(Price):
    """So many dollars, whatever was used."""

    def __init__(self, dollars: float) -> None:
        self._dollars = dollars

    def cost(self, usage: Usage) -> float:
        return self._dollars


class _UsualPrice(Price):
    """The price that the library would put on a bill for a model, from whichever source has it."""

    def __init__(self, profile: Profile, prices_id: str | None) -> None:
        self._fact = profile.value("price")
        self._bill = Bill(
            model=profile.name,
            prices_id=prices_id,
            models=profile.priced_as,
            usage=Usage(),
            own_rates="price" in profile.overridden,
        )

    def exists(self) -> bool:
        bill = self._bill
        return bool(self._fact) or any(price_of(bill.prices_id, name) for name in bill.models)

    def cost(self, usage: Usage) -> float | None:
        rates = self._fact and self._fact.rates(usage.input_tokens or 0)
        return replace(self._bill, usage=usage, rates=rates).cost


class RouteTarget(Struct, frozen=True):
    """One model at one provider."""

    name: str
    provider: Provider
    model: str
    price: Price | None
    price_is_own: bool
    """The operator gave the price, so it wins over a figure that the provider reports."""
    output_limit: int
    output_limit_known: bool
    job_price: Price | None = None
    window: int | None = None
    """The most tokens that the model reads."""


class Catalog:
    """Makes targets. Making a catalog checks every provider and price in the settings."""

    def __init__(self, client: AsyncClient, settings: Settings) -> None:
        self._client = client
        self.providers = {name: client.provider(name) for name in client.settings.providers}
        if not self.providers:
            raise SettingsError(
                "The gateway serves only the providers that the settings name, and they name none. "
                "Add a table such as [providers.fake] or [providers.openai]."
            )
        for provider in self.providers.values():
            provider.check()
        self._prices: dict[str, Price] = {}
        self._job_prices: dict[str, Price] = {}
        for model, table in settings.prices.items():
            place = f'[gateway.prices."{model}"]'
            own = read_table(table, PriceSettings, place)
            with located(place):
                name = self.target(model).name
            if own.input is not None and own.output is not None:
                self._prices[name] = Price.per_million(
                    own.input, own.output, own.cache_read, own.cache_write
                )
            if own.job is not None:
                self._job_prices[name] = FlatPrice(own.job)

    def target(self, name: str) -> RouteTarget:
        profile = self._client.capabilities(name)
        if (provider := self.providers.get(profile.provider)) is None:
            raise SettingsError(f"there is no [providers.{profile.provider}] table.")
        name = f"{provider.name}/{profile.model}"
        own = self._prices.get(name)
        usual = _UsualPrice(profile, provider.manifest.prices_id)
        return RouteTarget(
            name=name,
            provider=provider,
            model=profile.model,
            price=own or (usual if usual.exists() else None),
            price_is_own=own is not None,
            output_limit=profile.output_limit,
            output_limit_known=profile.value("output_tokens") is not None,
            job_price=self._job_prices.get(name),
            window=profile.value("input_tokens") or profile.value("context_tokens"),
        )

    def listed(self, provider: str) -> list[str]:
        """The models that a provider's manifest or the `[models]` table names."""
        overridden = (each.partition("/") for each in self._client.settings.models)
        own = [model for name, _, model in overridden if name.lower() == provider]
        return [*self.providers[provider].manifest.models, *own]

    def knows(self, name: str) -> bool:
        """Whether `provider/model` is listed, or is an alias or a snapshot of a listed model."""
        return self._client.capabilities(name).listed


@contextmanager
def located(place: str) -> Iterator[None]:
    """Say where in the settings an error was found."""
    try:
        yield
    except DeltaicError as error:
        raise SettingsError(f"{place}: {error}") from None
