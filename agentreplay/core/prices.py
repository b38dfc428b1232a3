"""What a finding's lost tokens cost."""

from __future__ import annotations

from collections.abc import Callable

from msgspec import Struct, structs

from agentreplay.core.model.finding import Finding
from agentreplay.core.model.policy import SIGNIFICANT
from agentreplay.core.model.verdict import RequestResult, Run
from agentreplay.core.rules.breakpoints import NO_BREAKPOINT, UNCACHED_HISTORY
from agentreplay.core.rules.breaks import MODEL_CHANGED


class Price(Struct, frozen=True):
    """Dollars a token."""

    read: float
    plain: float
    write: float


Prices = Callable[[str, str], Price | None]
"""By a model's name and vendor."""


def priced(findings: list[Finding], run: Run, prices: Prices) -> list[Finding]:
    """A small note goes without a price, since a price list is slow to load and a green run should not wait for it."""
    requests = {request.number: request for request in run.requests}

    def with_price(finding: Finding) -> Finding:
        request = requests.get(finding.request or 0) or next(iter(run.requests), None)
        least = SIGNIFICANT if finding.severity == "note" and not finding.accepted else 1
        if finding.lost_tokens < least or finding.dollars is not None or request is None:
            return finding
        if (price := prices(request.model, request.vendor)) is None:
            return finding
        unmarked = finding.rule in (NO_BREAKPOINT.id, UNCACHED_HISTORY.id) or not request.write_tokens
        dollars = finding.lost_tokens * ((price.plain if unmarked else price.write) - price.read)
        before = requests.get(request.parent or 0) if finding.rule == MODEL_CHANGED.id else None
        notes = _cost_of_staying(before, request, price, prices) if before else []
        return structs.replace(finding, dollars=dollars, notes=[*finding.notes, *notes])

    return list(map(with_price, findings))


def _cost_of_staying(before: RequestResult, after: RequestResult, price: Price, prices: Prices) -> list[str]:
    if (old := prices(before.model, before.vendor)) is None:
        return []
    tokens = after.possible_tokens - after.read_tokens
    return [
        f"the history cost ${tokens * price.write:.4f} to write on {after.model}; "
        f"staying on {before.model} would have read it for ${tokens * old.read:.4f}"
    ]
