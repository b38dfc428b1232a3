"""The one exit for a run: all that is stored or shown of it is redacted here.

The analysis sees what was really sent, so that a placeholder can never hide a break. Nothing is searched for secrets
until some text is about to leave, which on a green run is seldom.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from functools import cache

from msgspec import structs

from agentreplay.core.verdict import Finding, Run
from agentreplay.http.exchange import Exchange
from agentreplay.redaction import Redactor


class Secrets:
    def __init__(self, patterns: Iterable[re.Pattern[str]], traffic: Callable[[], Iterable[Exchange]] = list) -> None:
        """`traffic` gives the run's exchanges so far. What looks like a secret in any of them is one everywhere."""
        self.redactor = Redactor(patterns)
        self._traffic = traffic
        self._searched = False

    def more_traffic(self) -> None:
        self._searched = False

    def hide(self, text: str) -> str:
        """Give it whole texts. In an excerpt, a secret may be cut in half or parted from its name."""
        if not self._searched:
            self._searched = True
            self.redactor.learn(self._traffic())
        return self.redactor.text(text)

    def in_finding(self, finding: Finding) -> Finding:
        return structs.replace(
            finding,
            message=self.hide(finding.message),
            path=finding.path and self.hide(finding.path),
            excerpt=list(map(self.hide, finding.excerpt)),
            notes=list(map(self.hide, finding.notes)),
            help=self.hide(finding.help),
        )

    def in_run(self, run: Run) -> Run:
        findings, name = list(map(self.in_finding, run.findings)), cache(self.redactor.text)
        requests = [
            structs.replace(request, conversation=name(request.conversation), model=name(request.model))
            for request in run.requests
        ]
        return structs.replace(run, name=name(run.name), requests=requests, findings=findings)
