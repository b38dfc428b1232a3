"""Dollars for findings. The price list takes half a second to load, so only a finding that lost tokens loads it."""

from __future__ import annotations

from functools import cache

from agentreplay.core.rules.breakpoints import NO_BREAKPOINT, UNCACHED_HISTORY
from agentreplay.core.rules.breaks import MODEL_CHANGED
from agentreplay.core.verdict import Finding, RequestResult, Run

_SAMPLE = 10_000  # tokens; few enough to stay in every model's lowest price tier


def add_dollars(run: Run) -> None:
    requests = {request.number: request for request in run.requests}
    for finding in run.findings:
        request = requests.get(finding.request or 0) or next(iter(run.requests), None)
        if not finding.lost_tokens or finding.dollars is not None or request is None:
            continue
        if (prices := _prices(request.model, request.vendor)) is None:
            continue
        read, plain, write = prices
        unmarked = finding.rule in (NO_BREAKPOINT.id, UNCACHED_HISTORY.id) or not request.write_tokens
        finding.dollars = finding.lost_tokens * ((plain if unmarked else write) - read)
        if finding.rule == MODEL_CHANGED.id and (before := requests.get(request.parent or 0)):
            _compare_with_staying(finding, before, request, write)


def _compare_with_staying(finding: Finding, before: RequestResult, after: RequestResult, write: float) -> None:
    if prices := _prices(before.model, before.vendor):
        tokens = after.possible_tokens - after.read_tokens
        finding.notes.append(
            f"the history cost ${tokens * write:.4f} to write on {after.model}; "
            f"staying on {before.model} would have read it for ${tokens * prices[0]:.4f}"
        )


@cache
def _prices(model: str, vendor: str) -> tuple[float, float, float] | None:
    """Dollars a token: read, plain and written."""
    from genai_prices import Usage, calc_price

    usages = (
        Usage(input_tokens=_SAMPLE, cache_read_tokens=_SAMPLE),
        Usage(input_tokens=_SAMPLE),
        Usage(input_tokens=_SAMPLE, cache_write_tokens=_SAMPLE),
    )
    try:
        read, plain, write = (float(calc_price(u, model, provider_id=vendor).input_price) / _SAMPLE for u in usages)
    except LookupError:
        return None
    return read, plain, write
