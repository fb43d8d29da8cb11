"""List prices, from the data that ships with genai-prices. Nothing is fetched."""

import datetime
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache
from importlib.util import find_spec
from typing import Any

from .usage import Usage


class Price:
    """What one model's tokens cost. It needs `deltaic[prices]`."""

    def __init__(self, current: Callable[[], Any]) -> None:
        self._current = current

    @classmethod
    def per_million(
        cls,
        input: float,
        output: float,
        cache_read: float | None = None,
        cache_write: float | None = None,
    ) -> "Price":
        """A price of your own, in US dollars. Cached tokens cost as input unless priced apart."""
        from genai_prices.types import ModelPrice

        rates = {
            "input": input,
            "output": output,
            "cache_read": cache_read,
            "cache_write": cache_write,
        }
        price = ModelPrice(
            **{f"{k}_mtok": Decimal(str(v)) for k, v in rates.items() if v is not None}
        )
        return cls(lambda: price)

    def cost(self, usage: Usage) -> float | None:
        """US dollars, or None if the counts are missing or contradict each other."""
        import genai_prices

        if usage.input_tokens is None or usage.output_tokens is None:
            return None
        try:
            counts = genai_prices.Usage(
                input_tokens=usage.input_tokens,
                output_tokens=usage.output_tokens,
                cache_read_tokens=usage.cache_read_tokens,
                cache_write_tokens=usage.cache_write_tokens,
            )
            return float(self._current().calc_price(counts)["total_price"])
        except ValueError:
            return None


@lru_cache(maxsize=1024)
def price_of(prices_id: str | None, model: str) -> Price | None:
    """A model's list price per token, if it has one. `prices_id` is from a manifest."""
    if not prices_id or not find_spec("genai_prices"):
        return None
    from genai_prices.data_snapshot import get_snapshot

    try:
        snapshot = get_snapshot()
        provider = snapshot.find_provider(None, prices_id, None)
    except LookupError:
        return None
    if not (listed := provider.find_model(model.lower(), all_providers=snapshot.providers)):
        return None

    def current() -> Any:  # Some prices change with the date or the hour.
        return listed.get_prices(datetime.datetime.now(datetime.UTC))

    # A model that is billed by the second or the image would otherwise seem to be free.
    return Price(current) if current().input_mtok or current().output_mtok else None
