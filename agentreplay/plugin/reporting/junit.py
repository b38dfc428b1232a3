"""Making the JUnit file agree with the verdict.

pytest's writer settles each test as it ends, but the probe may fail a test after that. So the writer is kept from the
reports until the run is over.
"""

from __future__ import annotations

from typing import Any

import pytest

from agentreplay.core.model.verdict import Verdict
from agentreplay.core.text import PLACEHOLDER
from agentreplay.plugin.reporting.tags import ReportedTest, Tag
from agentreplay.report.findings import describe


class JUnit:
    """Takes the writer's place from `hold` to `release`, and then gives it the final reports."""

    def __init__(self, config: pytest.Config) -> None:
        self._plugins = config.pluginmanager
        self._wanted = bool(getattr(config.known_args_namespace, "xmlpath", None))
        self._writer: Any = None
        self._held: list[pytest.TestReport] = []

    def hold(self) -> None:
        if self._wanted:
            self._wanted = False
            self._writer = next((p for p in self._plugins.get_plugins() if type(p).__name__ == "LogXML"), None)
            if self._writer:
                self._plugins.unregister(self._writer)
                self._plugins.register(self, "agentreplay-junit")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._held.append(report)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        """Under xdist, collection ends after the tests' loop has begun."""
        self._writer.pytest_collectreport(report)

    def stop_listening(self) -> None:
        if self._writer:
            self._plugins.unregister(self)

    def release(self, verdict: Verdict, tests: list[ReportedTest]) -> None:
        if not self._writer:
            return
        self._plugins.register(self._writer)
        redacted = {test.report.nodeid: name for test in tests if PLACEHOLDER.search(name := test.result.run.name)}
        for report in [*_last_attempts(self._held), *_gate_reports(verdict)]:
            if report.nodeid in redacted:
                report.nodeid = redacted[report.nodeid]
            self._writer.pytest_runtest_logreport(report)


def _last_attempts(reports: list[pytest.TestReport]) -> list[pytest.TestReport]:
    """Without the attempts that a rerun plugin has superseded."""
    items = {(report.nodeid, report.location): item for report in reports if (item := Tag.item_of(report))}

    def test_of(report: pytest.TestReport) -> object:
        place = report.nodeid, report.location
        return Tag.item_of(report) or items.get(place, place)

    last = {test_of(report): getattr(report, "rerun", 0) for report in reports}
    return [report for report in reports if getattr(report, "rerun", 0) == last[test_of(report)]]


def _gate_reports(verdict: Verdict) -> list[pytest.TestReport]:
    """A failed test case for each of the suite's own errors, since some dashboards read nothing but this file."""
    texts: dict[str, list[str]] = {}
    for finding in verdict.findings:
        if finding.severity == "error":
            texts.setdefault(finding.rule, []).append(describe(finding))
    reports = []
    for rule, parts in texts.items():
        node, location = f"agentreplay::{rule}", ("agentreplay", None, rule)
        reports.append(pytest.TestReport(node, location, {}, "failed", "\n\n".join(parts), "call"))
        reports.append(pytest.TestReport(node, location, {}, "passed", None, "teardown"))
    return reports
