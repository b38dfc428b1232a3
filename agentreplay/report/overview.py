"""A verdict arranged for reading: one row per run and one entry per cause, the worst first."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from agentreplay.core.model.finding import Finding
from agentreplay.core.model.verdict import RequestResult, Run, Tokens, Verdict, percent
from agentreplay.core.text import count
from agentreplay.report import wording


class Row(Struct, kw_only=True):
    """The figures of a run, of one of its conversations, or of the suite."""

    name: str
    tokens: Tokens
    baseline: Tokens | None = None
    reported: Tokens = Tokens()
    passed: bool = True
    estimated: bool = False
    upper_bound: bool = False

    @property
    def lost(self) -> int:
        return max(self.tokens.lost, 0)

    @property
    def points(self) -> float | None:
        """The move from the baseline, in percentage points."""
        now, before = self.tokens.hit_rate, self.baseline.hit_rate if self.baseline else None
        return None if now is None or before is None else round((now - before) * 100, 1)

    @property
    def rank(self) -> tuple[bool, int, float]:
        return self.passed, -self.lost, self.points or 0

    def cells(self) -> dict[str, str]:
        """By column heading. A cell is empty where there is nothing to say."""
        marks = "<=" * self.upper_bound + "~" * self.estimated if self.tokens.total else ""
        return {
            "baseline": percent(self.baseline.hit_rate) if self.baseline else "",
            "hit rate": marks + percent(self.tokens.hit_rate),
            "reported": percent(self.reported.hit_rate) if self.reported.total else "",
            "ceiling": percent(self.tokens.ceiling),
            "change": "" if self.points is None else f"{self.points:+.1f}" if self.points else "0.0",
            "tokens lost": f"{self.lost:,}",
        }


def columns(rows: Sequence[Row]) -> list[str]:
    """The headings under which some row has something to say."""
    cells = [row.cells() for row in rows]
    return [heading for heading in cells[0] if any(each[heading] for each in cells)]


def requests_row(name: str, requests: Sequence[RequestResult], run: Run) -> Row:
    # A test's recorded usage describes the code that was recorded, not today's.
    reported = [request.reported for request in requests if request.reported and run.mode == "file"]
    return Row(
        name=name,
        tokens=Tokens.sum(request.tokens for request in requests),
        reported=Tokens.sum(reported),
        estimated=any(request.estimated and request.total_tokens for request in requests),
        upper_bound=run.best_effort,
    )


def ranked(verdict: Verdict) -> list[tuple[Run, Row]]:
    pairs = [(run, requests_row(run.name, run.requests, run)) for run in verdict.runs]
    for run, row in pairs:
        row.baseline, row.passed = run.baseline, run.passed
    return sorted(pairs, key=lambda pair: pair[1].rank)


def conversations(run: Run) -> list[Row]:
    grouped: dict[str, list[RequestResult]] = {}
    for request in run.requests:
        grouped.setdefault(request.conversation, []).append(request)
    return sorted((requests_row(name, requests, run) for name, requests in grouped.items()), key=lambda row: row.rank)


def total(rows: Sequence[Row]) -> Row:
    """It has a baseline only if every measured run has one, since the two rates would otherwise cover other tests."""
    measured = [row for row in rows if row.tokens.total]
    baselines = [row.baseline for row in measured if row.baseline]
    return Row(
        name="total",
        tokens=Tokens.sum(row.tokens for row in measured),
        baseline=Tokens.sum(baselines) if baselines and len(baselines) == len(measured) else None,
        reported=Tokens.sum(row.reported for row in measured),
        estimated=any(row.estimated for row in measured),
        upper_bound=any(row.upper_bound for row in measured),
    )


def footnotes(verdict: Verdict, suite: Row) -> list[str]:
    """What a reader must know to take the figures rightly."""
    skipped = sum(run.skipped for run in verdict.runs)
    faked = sum(request.faked for run in verdict.runs for request in run.requests)
    unfinished = [run for run in verdict.runs if not (run.completed or run.errors)]
    notes = [
        (suite.estimated, "~ estimated: some token counts have no recorded total behind them"),
        (suite.upper_bound, "<= upper bound: the provider does not promise cache hits"),
        (suite.reported.total, "hit rate is simulated from a cold cache; reported is the provider's own"),
        (faked, f"the fake model answered {count(faked, 'request')}; no provider has seen them"),
        (skipped, f"skipped {count(skipped, 'exchange')}: not model requests"),
        (unfinished, f"{wording.counted(unfinished)} failed for a reason other than the cache"),
    ]
    return [note for applies, note in notes if applies]


class Cause(Struct):
    finding: Finding
    """The costliest of its findings."""
    runs: list[Run]
    """That finding's run comes first. Empty for a finding about the whole suite."""

    @property
    def reach(self) -> str:
        """`100 tests: tests/test_a.py::test_b and 99 more`"""
        if len(self.runs) < 2:
            return self.runs[0].name if self.runs else "the whole suite"
        return f"{wording.counted(self.runs)}: {self.runs[0].name} and {len(self.runs) - 1:,} more"


def causes(verdict: Verdict) -> list[Cause]:
    """By severity. Within each, a rule comes once before any comes again, so that limits cut repeats."""
    found = []
    for group in verdict.causes():
        group.sort(key=lambda pair: -pair[1].lost_tokens)
        found.append(Cause(group[0][1], list({id(run): run for run, _ in group}.values())))
    found.sort(key=lambda cause: (cause.finding.one_off, -cause.finding.lost_tokens * len(cause.runs)))
    found[:0] = [Cause(finding, []) for finding in verdict.findings]
    seen: Counter[tuple[str, str]] = Counter()

    def rank(cause: Cause) -> tuple[int, int]:
        kind = wording.label(cause.finding), cause.finding.rule
        seen[kind] += 1
        return ("error", "warning", "accepted", "note").index(kind[0]), seen[kind]

    return sorted(found, key=rank)


def omitted(rest: Sequence[Cause]) -> str:
    return f"and {len(rest):,} more: {wording.tally(cause.finding for cause in rest)}"
