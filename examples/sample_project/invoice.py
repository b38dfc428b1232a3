"""Adds up an order and formats it."""

from dataclasses import dataclass

from pricing import discounted, with_tax


@dataclass
class Line:
    name: str
    quantity: int
    unit_cents: int


def total(lines: list[Line], discount_percent: int = 0) -> int:
    subtotal = sum(line.quantity * line.unit_cents for line in lines)
    return with_tax(discounted(subtotal, discount_percent))


def render(lines: list[Line], discount_percent: int = 0) -> str:
    rows = [f"{line.quantity} x {line.name}" for line in lines]
    euros, cents = divmod(total(lines, discount_percent), 100)
    return "\n".join([*rows, f"Total: {euros}.{cents:02} EUR"])
