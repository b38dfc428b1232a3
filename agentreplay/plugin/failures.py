"""Bringing pytest's own reports up to date with the verdict, which is complete only when all tests have run."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import pytest

from agentreplay.core.verdict import Run, Verdict
from agentreplay.plugin.outcome import Outcome
from agentreplay.plugin.parcels import unpack
from agentreplay.report.findings import failure

JUDGED = "judged"
"""On a report whose failure is agentreplay's and not the test's own."""


class Reports:
    """What pytest has said about one test."""

    def __init__(self) -> None:
        self.outcome: Outcome | None = None
        self.main: pytest.TestReport | None = None
        self.last: pytest.TestReport | None = None

    @classmethod
    def by_test(cls, reports: Iterable[pytest.TestReport]) -> dict[str, Reports]:
        tests: dict[str, Reports] = {}
        for report in reports:
            test = tests.setdefault(report.nodeid, cls())
            if report.when == "teardown":
                test.outcome, test.last = unpack(vars(report)["agentreplay"], Outcome), report
            else:
                test.main = report
        return tests

    @property
    def excused(self) -> bool:
        """Skipped, or failing as `xfail` expects."""
        return self.main is not None and self.main.skipped


class _Headline(NamedTuple):
    path: str
    lineno: int
    message: str

    def __str__(self) -> str:
        return f"{self.path}:{self.lineno}: {self.message}"


class _Failure:
    """Text with a headline. On CI, pytest's short summary would repeat the whole of a plain string."""

    def __init__(self, text: str, report: pytest.TestReport) -> None:
        self._text = text
        self.reprcrash = _Headline(report.location[0], (report.location[1] or 0) + 1, text.partition("\n")[0])

    def __str__(self) -> str:
        return self._text


def tell_pytest(config: pytest.Config, verdict: Verdict, tests: dict[str, Reports]) -> None:
    """A cause that many tests share is spelled out for the first of them only."""
    first_with: dict[tuple[object, ...], Run] = {}
    for run in verdict.runs:
        test = tests[run.name]
        if not run.errors or not (report := test.main or test.last):
            continue
        first = first_with.setdefault(tuple((finding.cause, finding.help) for finding in run.errors), run)
        text = failure(run)
        if first is not run:
            text = (
                "\n".join(line for line in text.splitlines() if line.startswith("error[")) + f"\n  as in {first.name}"
            )
        if report.passed:
            _fail_late(config, report, text)
        elif vars(report)["agentreplay"] != JUDGED:
            report.sections.append(("agentreplay", text))
        else:
            report.longrepr = _Failure(text, report)  # type: ignore[assignment]


def _fail_late(config: pytest.Config, passed: pytest.TestReport, text: str) -> None:
    """Turn a pass into a failure, for the summary, the JUnit file and `--last-failed` alike."""
    if reporter := config.pluginmanager.get_plugin("terminalreporter"):
        for reports in reporter.stats.values():
            if passed in reports:
                reports.remove(passed)
        if not reporter.stats.get("passed"):
            reporter.stats.pop("passed", None)
    failed = pytest.TestReport(passed.nodeid, passed.location, passed.keywords, "failed", None, "call")
    failed.longrepr = _Failure(text, failed)  # type: ignore[assignment]
    config.hook.pytest_runtest_logreport(report=failed)
