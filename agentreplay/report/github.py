"""Workflow commands that put findings on the lines of a pull request. They need no token."""

import re
from pathlib import PurePosixPath

from agentreplay.core.model.verdict import Verdict
from agentreplay.report import escaping, findings, overview
from agentreplay.report.overview import Cause

_PER_LEVEL = 10  # GitHub shows no more of a step's errors, or of its warnings
_MESSAGE = 4000  # and cuts a message at 4,096 characters


def annotations(verdict: Verdict, folder: str = ".") -> list[str]:
    """One for each cause but notes, which ask for no change. `folder` leads from the repository to the project."""
    causes = overview.causes(verdict)
    levels = ([cause for cause in causes if cause.finding.severity == level] for level in ("error", "warning"))
    return [_command(cause, folder) for level in levels for cause in level[:_PER_LEVEL]]


def _command(cause: Cause, folder: str) -> str:
    finding = cause.finding
    properties = {**_position(cause, folder), "title": f"agentreplay: {finding.rule}"}
    listed = ",".join(f"{key}={_escape(escaping.line(value), '%:,')}" for key, value in properties.items())
    message = f"{findings.describe(finding)}\n{escaping.line(f'in {cause.reach}')}"
    return f"::{finding.severity} {listed}::" + _escape(message[:_MESSAGE], "%\n")


def _position(cause: Cause, folder: str) -> dict[str, str]:
    source = cause.finding.source
    if not source and cause.runs:
        run = cause.runs[0]
        source = run.location or (run.name if run.mode == "file" else None)
    if not source:
        return {}
    source = str(PurePosixPath(folder, source))
    found = re.fullmatch(r"(?P<file>.+):(?P<line>[0-9]+)", source)
    return found.groupdict() if found else {"file": source}


def _escape(text: str, special: str) -> str:
    return text.translate({ord(character): f"%{ord(character):02X}" for character in special})
