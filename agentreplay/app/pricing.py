"""The price list. It takes half a second to load, so it is loaded only when a price is asked for."""

from __future__ import annotations

from functools import cache

from agentreplay.core.prices import Price

_SAMPLE = 10_000  # tokens; few enough to stay in every model's lowest price tier


@cache
def price_of(model: str, vendor: str) -> Price | None:
    from genai_prices import Usage, calc_price

    usages = (
        Usage(input_tokens=_SAMPLE, cache_read_tokens=_SAMPLE),
        Usage(input_tokens=_SAMPLE),
        Usage(input_tokens=_SAMPLE, cache_write_tokens=_SAMPLE),
    )
    try:
        return Price(*(float(calc_price(usage, model, provider_id=vendor).input_price) / _SAMPLE for usage in usages))
    except LookupError:
        return None
