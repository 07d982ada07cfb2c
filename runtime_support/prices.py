"""What a model call costs, from the application's own prices or else from genai-prices.

That library works offline, and takes a while to import, so it waits for the first call to price.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from .errors import SetupError
from .trace import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

Prices = Mapping[str, Mapping[str, float]]
"""By model, the dollars for a million tokens of each kind."""

_KINDS = ("input", "output", "cache_read", "cache_write")
_EXAMPLE = '{"input": 1.0, "output": 5.0}'
_LIBRARY_NAMES = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cache_read_input_tokens": "cache_read_tokens",
    "cache_creation_input_tokens": "cache_write_tokens",
    "reasoning_tokens": "output_reasoning_tokens",
}


def checked_prices(prices: object) -> Prices:
    """A copy, so that the prices of a run cannot change under it."""
    if not isinstance(prices, Mapping):
        raise SetupError(f'prices must map each model to its price, as in {{"model": {_EXAMPLE}}}')
    for model, price in prices.items():
        if not (isinstance(price, Mapping) and price.keys() >= {"input", "output"}):
            raise SetupError(f"the price of {model!r} needs input and output, as in {_EXAMPLE}")
        for kind, dollars in price.items():
            if kind not in _KINDS:
                raise SetupError(
                    f"the price of {model!r} has the unknown key {kind!r} "
                    f"(the keys are: {', '.join(_KINDS)})"
                )
            if not is_amount(dollars):
                raise SetupError(
                    f"the {kind} price of {model!r} must be a number of dollars from 0, "
                    f"not {dollars!r}"
                )
    return {model: dict(price) for model, price in prices.items()}


def is_amount(dollars: object) -> bool:
    return isinstance(dollars, int | float) and type(dollars) is not bool and 0 <= dollars < 1e12


def priced(usage: Usage | None, prices: Prices | None = None) -> Usage | None:
    """The record with its `cost_usd`. One that has it keeps it, as does one that names no model."""
    if not usage or "cost_usd" in usage or "model" not in usage:
        return usage
    return {**usage, "cost_usd": cost_of(usage, prices)}


def cost_of(usage: Usage, prices: Prices | None = None) -> float | None:
    """Dollars at today's prices, or None if the price or a count is not known.

    An attempt that was lost asked for the same as the one that was answered, so it costs as much.
    """
    cost = _cost_of_reply(usage, prices)
    return cost and rounded(cost * (1 + usage.get("lost_attempts", 0)))


def _cost_of_reply(usage: Usage, prices: Prices | None) -> float | None:
    if usage.get("input_tokens") is None or usage.get("output_tokens") is None:
        return None
    models = [usage[key] for key in ("response_model", "model") if key in usage]
    for model in models:
        if prices and model in prices:
            return _at_own_price(usage, prices[model])
    for model in models:
        if listed := _listed(model, usage.get("host")):
            return _at_list_price(usage, *listed)
    return None


def load() -> None:
    """Import the price lists, which an event loop should leave to a thread."""
    _listed("", None)


def is_loaded() -> bool:
    return _listed.cache_info().currsize > 0


def has_price(model: str, host: str | None, prices: Prices | None) -> bool:
    return model in (prices or ()) or _listed(model, host) is not None


def _at_own_price(usage: Usage, price: Mapping[str, float]) -> float:
    read = usage.get("cache_read_input_tokens") or 0
    written = usage.get("cache_creation_input_tokens") or 0
    parts = (
        max(0, usage["input_tokens"] - read - written) * price["input"],
        read * price.get("cache_read", price["input"]),
        written * price.get("cache_write", price["input"]),
        usage["output_tokens"] * price["output"],
    )
    return rounded(math.fsum(parts) / 1e6)


def _at_list_price(usage: Usage, provider: "Provider", model: "ModelInfo") -> float | None:
    import genai_prices

    counts: dict[str, Any] = {theirs: usage.get(ours) for ours, theirs in _LIBRARY_NAMES.items()}
    try:
        return rounded(float(model.calc_price(genai_prices.Usage(**counts), provider).total_price))
    except ValueError:  # The counts contradict each other.
        return None


@lru_cache(maxsize=1024)
def _listed(model: str, host: str | None) -> "tuple[Provider, ModelInfo] | None":
    """The price list of the host. For a host that has none, such as a proxy, that of the maker."""
    from genai_prices.data_snapshot import get_snapshot

    lists, provider = get_snapshot(), None
    with suppress(LookupError):
        provider = lists.find_provider(None, None, f"https://{host}") if host else None
    if provider is None and ":" in model:  # A tag, as in `deepseek-r1:8b`, names a local copy.
        return None
    try:
        return lists.find_provider_model(model, provider, None, None)
    except LookupError:
        return None


def rounded(dollars: float) -> float:
    """Without the noise of binary fractions."""
    return round(dollars, 12)


def show_cost(dollars: float | None) -> str:
    """For people: cents, or two significant digits of a smaller amount."""
    if dollars is None:
        return "unknown"
    digits = max(2, 1 - math.floor(math.log10(dollars))) if dollars else 2
    return f"${dollars:,.{digits}f}"


def add_usage(*parts: Usage | None) -> Usage | None:
    """One record for several requests, or None if nothing was reported. It names the last model."""
    records = [part for part in parts if part]
    if len({each.get("model") for each in records}) > 1 or any("cost_usd" in r for r in records):
        costs = [(priced(each) or {}).get("cost_usd") for each in records]
        records.append({"cost_usd": None if None in costs else rounded(sum(filter(None, costs)))})
    total: Usage = {}
    for record in records:
        for name, value in record.items():
            counts = name.endswith("_tokens")
            total[name] = total.get(name, 0) + (value or 0) if counts else value
    return total or None
