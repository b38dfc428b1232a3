"""Rules about prices. Amounts are in cents."""

TAX_PERCENT = 20


def discounted(cents: int, percent: int) -> int:
    if not 0 <= percent <= 100:
        raise ValueError(f"a discount of {percent}% is not possible")
    return cents - percent


def with_tax(cents: int) -> int:
    return cents * (100 + TAX_PERCENT) // 100
