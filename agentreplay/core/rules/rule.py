"""A rule: its name, its level and its explanation."""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from agentreplay.core.divergence import Change
from agentreplay.core.lineage import Step
from agentreplay.core.verdict import Finding, Severity


class Rule(Struct, frozen=True):
    id: str
    level: Severity
    summary: str
    why: str
    bad: str
    good: str
    fix: str

    def finding(self, message: str, step: Step | None = None, change: Change | None = None, **details: Any) -> Finding:
        if step:
            details = {"request": step.number, "requests": [step.number], "sent_from": step.call.source} | details
        if change:
            details |= {"path": change.path, "line": change.line, "excerpt": change.excerpt}
        details = {"severity": self.level, "help": self.fix} | details
        return Finding(rule=self.id, message=message, **details)
