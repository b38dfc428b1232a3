"""Floors and baselines for the hit rate."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from agentreplay.core.model.finding import Finding
from agentreplay.core.model.verdict import Run, Tokens, percent
from agentreplay.core.places import BETWEEN_RUNS
from agentreplay.core.rules import unstable
from agentreplay.core.rules.breakpoints import CACHE_EXPIRED
from agentreplay.core.rules.rule import Rule

HIT_RATE_LOW = Rule(
    "hit-rate-low",
    "error",
    summary="The hit rate is under `fail_under`, or its share of the ceiling is under `min_efficiency`.",
    why="A run starts cold, so N requests cannot pass (N-1)/N. For short tests, gate on efficiency.",
    bad="@pytest.mark.agent_replay(fail_under=90)  # on a test of four turns",
    good="@pytest.mark.agent_replay(min_efficiency=95)",
    fix="fix the losses that the other findings name, or lower the floor",
)
HIT_RATE_DROPPED = Rule(
    "hit-rate-dropped",
    "error",
    summary="Against the committed baseline, the hit rate fell more than `max_drop` points beyond its ceiling's fall.",
    why="Some losses are only notes, such as a large reminder after the last breakpoint, and still cost money.",
    bad="content = [cached(result), text(whole_repository_map)]",
    good="system = [cached(RULES), cached(whole_repository_map)]",
    fix="if the fall is meant, accept it with `pytest --agent-replay --snapshot-update`",
)
RULES = (HIT_RATE_LOW, HIT_RATE_DROPPED)

_BY_CHANCE = (unstable.TIMESTAMP_LEAK.id, unstable.UNSTABLE_ORDER.id)
_NOISE = 1e-9  # 29 of 100 is not under 29%, whatever floats say


def against_floors(tokens: Tokens, fail_under: float | None, min_efficiency: float | None) -> Iterator[Finding]:
    rate, efficiency = tokens.hit_rate, tokens.efficiency
    if fail_under is not None and rate is not None and 100 * rate < fail_under - _NOISE:
        message = f"the hit rate is {percent(rate)}, under the floor of {fail_under:g}%"
        missed = _missed("fail_under", fail_under, rate)
        if 100 * (tokens.ceiling or 0) < fail_under:
            notes = [f"even with nothing wrong it could only reach {percent(tokens.ceiling)}"]
            help_ = "record a longer session, lower the floor, or gate on `min_efficiency` instead"
            yield HIT_RATE_LOW.finding(message, notes=notes, help=help_, **missed)
        else:
            yield HIT_RATE_LOW.finding(message, **missed)
    if min_efficiency is not None and efficiency is not None and 100 * efficiency < min_efficiency - _NOISE:
        message = f"the hit rate is {percent(efficiency)} of its ceiling, under the floor of {min_efficiency:g}%"
        yield HIT_RATE_LOW.finding(message, **_missed("min_efficiency", min_efficiency, efficiency))


def _missed(name: str, floor: float, rate: float) -> dict[str, Any]:
    return {"place": name, "shortfall": round(floor - 100 * rate)}


def against_baseline(run: Run, baseline: Tokens, max_drop: float) -> Iterator[Finding]:
    """A ceiling that falls, as when a tool returns more text, takes the hit rate with it and loses nothing.

    That is no excuse if an entry expired, since a shortened TTL lowers the ceiling too.
    """
    tokens, expired = run.tokens, any(finding.rule == CACHE_EXPIRED.id for finding in run.findings)
    excused = 0 if expired else max(100 * ((baseline.ceiling or 0) - (tokens.ceiling or 0)), 0)
    # A variation that is accepted or allowed may hit more requests by chance, as an order or a real clock does.
    by_chance = (each for each in run.findings if each.rule in _BY_CHANCE and each.severity == "note")
    known = 100 * sum(each.lost_tokens for each in by_chance if not each.place.endswith(BETWEEN_RUNS)) / tokens.total
    if -points_moved(baseline, tokens) - excused - known > max_drop + _NOISE:
        message = f"the hit rate fell from {percent(baseline.hit_rate)} to {percent(tokens.hit_rate)}"
        beyond = f" beyond the ceiling's own fall of {excused:.1f}" if excused else ""
        notes = [f"`max_drop` allows {max_drop:g} points{beyond}"]
        yield HIT_RATE_DROPPED.finding(message, notes=notes)


def points_moved(before: Tokens, after: Tokens) -> float:
    return 100 * ((after.hit_rate or 0) - (before.hit_rate or 0))
