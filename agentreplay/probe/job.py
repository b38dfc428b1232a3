"""What the probe's parent and child tell each other."""

from __future__ import annotations

from pathlib import Path

from msgspec import Struct

from agentreplay.core.model.finding import Finding
from agentreplay.core.snapshot import Layout
from agentreplay.session.fake.plan import Plan, Progress


class Job(Struct, frozen=True, kw_only=True):
    """One experiment: the tests that a child runs, and under which conditions."""

    tests: list[str]
    instant: float
    """The time at import, and in tests that have no cassette."""
    seed: int
    """Chooses the hash seed."""
    shift: float
    """Seconds that are added to each read of the clock."""
    lines: list[str] | None = None
    """If given, only the reads made by these lines are shifted."""
    assertions: bool = True
    plans: dict[str, Plan] = {}
    """By test, for stretching each by `turns`."""
    turns: int = 0

    def shift_for(self, line: str | None) -> float:
        return self.shift if self.lines is None or line in self.lines else 0


class Observation(Struct, kw_only=True):
    """What one test sent in a child."""

    test: str
    layouts: list[Layout]
    leaks: list[Finding] = []
    """Times that changed between its turns."""
    readers: list[str] = []
    """Lines that read the clock in the test or before it."""
    secrets: dict[str, int] = {}
    """As in `PendingResult`."""
    failure: str = ""
    progress: Progress | None = None
    findings: list[Finding] = []
    """Of a stretched run."""


def observations_file(job_file: Path) -> Path:
    """The child adds a line to it after each test, so that a crash loses only the rest."""
    return job_file.with_suffix(".jsonl")
