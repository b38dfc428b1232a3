"""Attaching a test's result to pytest's reports, which xdist sends from a worker to the controller."""

from __future__ import annotations

from collections.abc import Iterable

import pytest
from msgspec import Struct

from agentreplay.session.ipc import pack, unpack
from agentreplay.session.result import PendingResult


class Tag(Struct, kw_only=True):
    """On every report of a test that is checked."""

    item: str
    """The same for all attempts at one test. Unlike a node id, it is never shared with another test."""
    ours: bool
    """The test's failure is agentreplay's and not its own."""
    result: PendingResult | None = None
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


class ReportedTest(Struct):
    """The last attempt at a test, as the controller heard of it."""

    result: PendingResult
    report: pytest.TestReport
    """The one that stands for the test: that of its body, or of a set-up that did not get that far."""
    failed_by_us: bool


def reported_tests(reports: Iterable[pytest.TestReport]) -> list[ReportedTest]:
    """By name. Tests that were skipped, or that failed as `xfail` expects, are left out."""
    main: dict[str, tuple[pytest.TestReport, bool]] = {}
    tests: dict[str, ReportedTest] = {}
    for report in reports:
        tag = Tag.on(report)
        assert tag
        if tag.result:
            tests[tag.item] = ReportedTest(tag.result, *main.pop(tag.item, (report, tag.ours)))
        else:
            main[tag.item] = report, tag.ours
    counted = (test for test in tests.values() if not test.report.skipped)
    return sorted(counted, key=lambda test: test.result.run.name)
