"""The one exit for a run: all that is stored or shown of it is redacted here.

The analysis sees what was really sent, so that a placeholder can never hide a break. Nothing is searched for secrets
until some text is about to leave, which on a green run is seldom.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from msgspec import structs

from agentreplay.core.model.finding import Finding
from agentreplay.core.model.verdict import Run
from agentreplay.http.exchange import Exchange
from agentreplay.redaction import Redactor
from agentreplay.redaction.known import SHORTEST

_UNLIKE_WORDS = re.compile(
    r"[=:]|[^\s_.-]{16}|(?=[^\s_.-]{8})[^\s_.-]*(?:\d[A-Za-z]|[A-Za-z]\d)"
    r"|^(?=.{9}).*(?!True|False|None)[A-Z]"  # a capital, in enough text to hold a secret
)


class Secrets:
    def __init__(self, patterns: Sequence[re.Pattern[str]], traffic: Callable[[], Iterable[Exchange]] = list) -> None:
        """`traffic` gives the run's exchanges so far. What looks like a secret in any of them is one everywhere."""
        self._patterns, self._traffic = patterns, traffic
        self._redactor = Redactor(patterns)
        self._headers: list[tuple[str, str]] = []
        self._environments: list[Mapping[Any, Any]] = []
        self._environment: Mapping[Any, Any] = {}
        self._behind = True
        self._searched = False
        self.notice()

    def notice(self, headers: Iterable[tuple[str, str]] = (), variables: Mapping[str, str] | None = None) -> None:
        """Call it whenever there is more traffic. It also notes the environment, which a test may change briefly."""
        self._behind = True
        self._headers += headers
        stored = getattr(os.environ, "_data", os.environ)  # reading `os.environ` itself decodes every entry
        if stored != self._environment:
            self._environment = dict(stored)
            self._environments.append(self._environment)
        self._environments += [variables] if variables else []

    @property
    def redactor(self) -> Redactor:
        """It knows all that has been noticed."""
        if self._behind:
            self._behind, self._searched = False, True
            headers, environments, self._headers, self._environments = self._headers, self._environments, [], []
            self._redactor.learn_headers(dict.fromkeys(headers))
            for environment in [*environments, os.environ]:
                self._redactor.learn_environment({os.fsdecode(k): os.fsdecode(v) for k, v in environment.items()})
            self._redactor.learn(self._traffic())
        return self._redactor

    def hide(self, text: str) -> str:
        """Give it whole texts. In an excerpt, a secret may be cut in half or parted from its name."""
        return self.redactor.text(text)

    def in_name(self, name: str) -> str:
        """The name of a test, file or model can hold a secret only in a test's parameters, or by a user's pattern.

        Most parameters are plain words and numbers, which are not worth a search of all the traffic.
        """
        parameters = name.partition("[")[2]
        suspect = _UNLIKE_WORDS.search(parameters) or (len(parameters) > SHORTEST and self._was_noticed(parameters))
        return self.hide(name) if self._patterns or suspect else name

    def in_finding(self, finding: Finding) -> Finding:
        return structs.replace(
            finding,
            message=self.hide(finding.message),
            path=finding.path and self.hide(finding.path),
            place=finding.place and self.hide(finding.place),
            excerpt=list(map(self.hide, finding.excerpt)),
            notes=list(map(self.hide, finding.notes)),
            help=self.hide(finding.help),
        )

    def in_run(self, run: Run) -> Run:
        findings = list(map(self.in_finding, run.findings))
        requests = [
            structs.replace(request, conversation=self.in_name(request.conversation), model=self.in_name(request.model))
            for request in run.requests
        ]
        return structs.replace(run, name=self.in_name(run.name), requests=requests, findings=findings)

    def _was_noticed(self, text: str) -> bool:
        """Whether it may hold the value of a header or a variable."""
        variables = (os.fsdecode(value) for environment in self._environments for value in environment.values())
        values = {*variables, *(value.rpartition(" ")[2] for _, value in self._headers)}
        return self._searched or any(len(value) >= SHORTEST and value in text for value in values)
