"""What kept calls from being answered or checked."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from msgspec import structs

from agentreplay.core.model.finding import Finding
from agentreplay.intercept import frames
from agentreplay.intercept.router import Blocked


class Incidents:
    """Of one test, or of everything outside tests. They are kept because an agent may swallow any exception."""

    def __init__(self, root: Path, exception: Callable[[str], Blocked]) -> None:
        self._root, self._exception = root, exception
        self.fatal: list[Finding] = []
        """A call that was blocked, or a cassette that could not be read or written."""
        self.unchecked: list[Finding] = []
        """Model calls that went ahead, and that no run's verdict covers."""

    def fail(self, finding: Finding) -> None:
        self.fatal.append(finding)

    def block(self, finding: Finding) -> Blocked:
        """Returns what to raise in place of the current call. Only a first failure is kept: the rest follow from it."""
        if not self.fatal:
            self.fail(self._located(finding))
        return self._exception(f"{finding.rule}: {finding.message}")

    def note_unchecked(self, finding: Finding) -> None:
        if (finding := self._located(finding)) not in self.unchecked:
            self.unchecked.append(finding)

    def _located(self, finding: Finding) -> Finding:
        return structs.replace(finding, sent_from=frames.origin(self._root).line)
