"""What a check found. Every report and every exit code is derived from a `Verdict`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from agentreplay.core.model.finding import SEVERITIES, Finding

Role = Literal["turn", "fork", "compaction", "retry", "prewarm", "failed"]
Mode = Literal["replayed", "recorded", "watched", "faked", "stretched", "file"]


class Tokens(Struct, frozen=True):
    """Counts are added up first and divided last. A rate is None when nothing was measured."""

    total: int = 0
    read: int = 0
    written: int = 0
    possible: int = 0
    """What could have been read: the text that was sent again from a request that would still be cached."""

    @classmethod
    def sum(cls, parts: Iterable[Tokens]) -> Tokens:
        return cls(*map(sum, zip(*((t.total, t.read, t.written, t.possible) for t in parts), strict=True)))

    @property
    def hit_rate(self) -> float | None:
        return self.read / self.total if self.total else None

    @property
    def ceiling(self) -> float | None:
        return self.possible / self.total if self.total else None

    @property
    def efficiency(self) -> float | None:
        return self.read / self.possible if self.possible else None

    @property
    def lost(self) -> int:
        return self.possible - self.read


class RequestResult(Struct, kw_only=True):
    """One request's place and figures."""

    number: int
    conversation: str
    """A fork has a name of its own, such as `main/title`."""
    role: Role = "turn"
    parent: int | None = None
    """The request that this one follows or branches off."""
    model: str = ""
    vendor: str = ""
    total_tokens: int
    read_tokens: int
    write_tokens: int
    possible_tokens: int = 0
    estimated: bool = True
    """No recorded total stands behind these figures."""
    faked: bool = False
    """The fake model answered it."""
    reported: Tokens | None = None
    """The provider's own figures."""
    layers: list[tuple[str, int]] = []
    """Each layer's name and tokens, in prompt order. They add up to the total."""
    breakpoints: list[int] = []
    """Token offsets."""
    broke_at: int | None = None
    """The token offset at which it stopped extending its parent."""

    @property
    def tokens(self) -> Tokens:
        return Tokens(self.total_tokens, self.read_tokens, self.write_tokens, self.possible_tokens)


class Run(Struct, kw_only=True):
    """One test with its function fixtures, or one checked file."""

    name: str
    mode: Mode = "file"
    requests: list[RequestResult] = []
    findings: list[Finding] = []
    baseline: Tokens | None = None
    skipped: int = 0
    """Exchanges that are not model requests."""
    unmodelled: dict[str, int] = {}
    """Requests that were not checked, by the name of their API."""
    best_effort: bool = False
    """The provider does not promise hits, so the hit rate is an upper bound."""
    completed: bool = True
    """False when the test failed for a reason of its own."""
    location: str | None = None
    """The test's own `file:line`."""

    @property
    def tokens(self) -> Tokens:
        return Tokens.sum(request.tokens for request in self.requests)

    @property
    def reported(self) -> Tokens:
        return Tokens.sum(request.reported for request in self.requests if request.reported)

    @property
    def hit_rate(self) -> float | None:
        return self.tokens.hit_rate

    @property
    def ceiling(self) -> float | None:
        return self.tokens.ceiling

    @property
    def efficiency(self) -> float | None:
        return self.tokens.efficiency

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def passed(self) -> bool:
        return self.completed and not self.errors


class Verdict(Struct, kw_only=True):
    """The result of a whole check. It passes if every run completed and nothing is an error."""

    runs: list[Run] = []
    findings: list[Finding] = []
    """About the suite as a whole."""
    notices: list[str] = []
    """Housekeeping for the reader: files written, gates deferred, orphaned cassettes."""
    partial: bool = False
    """The suite's own gates were not applied: it is a shard, or a part of the suite run without the flag."""

    @property
    def tokens(self) -> Tokens:
        return Tokens.sum(run.tokens for run in self.runs)

    @property
    def passed(self) -> bool:
        return all(run.passed for run in self.runs) and all(f.severity != "error" for f in self.findings)

    def causes(self) -> list[list[tuple[Run, Finding]]]:
        """The runs' findings with those of one cause together, errors first."""
        grouped: dict[object, list[tuple[Run, Finding]]] = {}
        for run in self.runs:
            for finding in run.findings:
                grouped.setdefault(finding.cause, []).append((run, finding))
        return sorted(grouped.values(), key=lambda group: SEVERITIES.index(group[0][1].severity))


def percent(rate: float | None) -> str:
    """Rounded down, so that a near miss never reads as the target."""
    return "n/a" if rate is None else f"{int(rate * 1000 + 1e-9) / 10:g}%"
