"""How a test's outcome travels on pytest's reports, which cross from an xdist worker to the controller."""

from __future__ import annotations

from collections.abc import Iterable

import pytest
from msgspec import Struct

from agentreplay.plugin.outcome import Outcome
from agentreplay.plugin.parcels import pack, unpack


class Tag(Struct, kw_only=True):
    """On every report of a test that is checked."""

    item: str
    """The same for all attempts at one test. Unlike a node id, it is never shared with another test."""
    ours: bool
    """The test's failure is agentreplay's and not its own."""
    outcome: Outcome | None = None
    """On the teardown report."""

    def put_on(self, report: pytest.TestReport) -> None:
        vars(report)["agentreplay"] = {"item": self.item, "tag": pack(self)}

    @staticmethod
    def on(report: pytest.TestReport) -> Tag | None:
        return unpack(vars(report)["agentreplay"]["tag"], Tag) if hasattr(report, "agentreplay") else None

    @staticmethod
    def item_of(report: pytest.TestReport) -> str | None:
        """Cheaper than unpacking the whole."""
        item: str | None = getattr(report, "agentreplay", {}).get("item")
        return item


class Result(Struct):
    """The last attempt at a test."""

    outcome: Outcome
    report: pytest.TestReport
    """The one that stands for the test: that of its body, or of a set-up that did not get that far."""
    failed_by_us: bool


def final_results(reports: Iterable[pytest.TestReport]) -> list[Result]:
    """By name. Tests that were skipped, or that failed as `xfail` expects, are left out."""
    main: dict[str, tuple[pytest.TestReport, bool]] = {}
    results: dict[str, Result] = {}
    for report in reports:
        tag = Tag.on(report)
        assert tag
        if tag.outcome:
            results[tag.item] = Result(tag.outcome, *main.pop(tag.item, (report, tag.ours)))
        else:
            main[tag.item] = report, tag.ours
    counted = (result for result in results.values() if not result.report.skipped)
    return sorted(counted, key=lambda result: result.outcome.run.name)
