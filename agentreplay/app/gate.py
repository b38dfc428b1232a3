"""From runs to the one verdict, and from the verdict to report files. The plugin and the command both end here."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from agentreplay import report
from agentreplay.app.pricing import price_of
from agentreplay.app.settings import Settings
from agentreplay.core.decide import Terms, decide, decide_for_suite
from agentreplay.core.errors import InputError
from agentreplay.core.model.finding import Finding
from agentreplay.core.model.verdict import Verdict
from agentreplay.core.rules.gates import against_floors
from agentreplay.core.rules.unchecked import NOTHING_CHECKED
from agentreplay.storage import files

Destination = tuple[str, Path]


def destination(option: str, folder: Path) -> Destination:
    format_, _, path = option.partition(":")
    if format_ not in report.FORMATS or not path:
        raise ValueError(f"{option!r} is not FORMAT:PATH with a format of {', '.join(report.FORMATS)}")
    return format_, folder / Path(path).expanduser()


def apply_gates(verdict: Verdict, settings: Settings, fail_under: float | None) -> None:
    """A flag's floor is for whatever ran. The file's floors and `nothing-checked` are for the whole suite."""
    findings: list[Finding] = []
    if verdict.partial:
        findings += against_floors(verdict.tokens, fail_under, None)
    else:
        floor = settings.fail_under if fail_under is None else fail_under
        findings += against_floors(verdict.tokens, floor, settings.min_efficiency)
        if not verdict.tokens.total and all(run.passed for run in verdict.runs):
            findings.append(NOTHING_CHECKED.finding("no model request was checked"))
    verdict.findings += [
        finding for finding in decide_for_suite(findings, settings.rules) if finding not in verdict.findings
    ]
    verdict.runs = [decide(run, (), Terms(), prices=price_of) for run in verdict.runs]


def publish(verdict: Verdict, destinations: Iterable[Destination], root: Path) -> list[str]:
    """Write the report files. On GitHub Actions, also write the job summary and return the annotations to print."""
    for format_, path in destinations:
        files.replace(path, report.render(format_, verdict))
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return []
    from agentreplay.report.github import annotations

    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with Path(summary).open("a", encoding="utf-8") as file:
                file.write(report.render("md", verdict) + "\n")
        except OSError as error:
            raise InputError(f"{summary} could not be written: {error.strerror}") from None
    repository = os.environ.get("GITHUB_WORKSPACE", root)
    return annotations(verdict, root.relative_to(repository).as_posix() if root.is_relative_to(repository) else ".")
