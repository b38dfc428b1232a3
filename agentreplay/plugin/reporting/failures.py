"""Changing pytest's own reports: redacting them, and bringing them up to date with the final verdict."""

from __future__ import annotations

from typing import NamedTuple

import pytest

from agentreplay.core.model.verdict import Run
from agentreplay.core.text import Hide
from agentreplay.plugin.reporting.tags import ReportedTest
from agentreplay.report.findings import failure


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


def redact_report(report: pytest.TestReport, hide: Hide) -> None:
    """pytest's own traceback and captured output may quote a prompt, and they end up in logs and JUnit files."""
    report.sections = [(title, hide(text)) for title, text in report.sections]
    report.user_properties = [
        (name, value if (hidden := hide(str(value))) == str(value) else hidden)
        for name, value in report.user_properties
    ]
    if hasattr(report, "wasxfail"):
        report.wasxfail = hide(report.wasxfail)
    if isinstance(report.longrepr, tuple):  # a skip's place and reason
        report.longrepr = *report.longrepr[:2], hide(report.longrepr[2])
    elif report.longrepr and (hidden := hide(text := report.longreprtext)) != text:
        headline = getattr(getattr(report.longrepr, "reprcrash", None), "message", text)
        report.longrepr = f"{hide(headline)}\n\n{hidden}"


def add_remark(report: pytest.TestReport, remark: str) -> None:
    if hasattr(report.longrepr, "addsection"):
        report.longrepr.addsection("agentreplay", remark)  # type: ignore[union-attr]
    else:
        report.longrepr = f"{report.longrepr}\n\n{remark}"


def tell_pytest(config: pytest.Config, tests: list[ReportedTest]) -> None:
    """Fails each test whose run has errors. A cause that many share is spelled out for the first of them only."""
    first_with: dict[tuple[object, ...], Run] = {}
    for test in tests:
        run, report = test.result.run, test.report
        if not run.errors:
            continue
        first = first_with.setdefault(tuple((finding.cause, finding.help) for finding in run.errors), run)
        text = failure(run)
        if first is not run:
            text = (
                "\n".join(line for line in text.splitlines() if line.startswith("error[")) + f"\n  as in {first.name}"
            )
        if report.passed:
            _fail_late(config, report, text)
        elif test.failed_by_us:
            report.longrepr = _Failure(text, report)  # type: ignore[assignment]
        else:
            report.sections.append(("agentreplay", text))


def _fail_late(config: pytest.Config, report: pytest.TestReport, text: str) -> None:
    """Turn a pass into a failure, for the summary, the JUnit file and `--last-failed` alike."""
    if reporter := config.pluginmanager.get_plugin("terminalreporter"):
        for reports in reporter.stats.values():
            if report in reports:
                reports.remove(report)
        if not reporter.stats.get("passed"):
            reporter.stats.pop("passed", None)
    report.outcome, report.longrepr = "failed", _Failure(text, report)  # type: ignore[assignment]
    vars(report).pop("wasxfail", None)
    config.hook.pytest_runtest_logreport(report=report)
