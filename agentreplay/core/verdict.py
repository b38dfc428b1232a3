"""What a check found. Every report and every exit code is derived from a `Verdict`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")
Role = Literal["turn", "fork", "compaction", "retry", "prewarm", "failed"]
Mode = Literal["replayed", "recorded", "watched", "file"]


class Finding(Struct, kw_only=True):
    rule: str
    severity: Severity
    message: str
    request: int | None = None
    """The first request that it hit."""
    requests: list[int] = []
    path: str | None = None
    line: int | None = None
    """Within the text at `path`."""
    excerpt: list[str] = []
    """Lines of a diff, each led by `-`, `+` or a space, with invisible characters shown."""
    lost_tokens: int = 0
    """Written or paid in full where they could have been read."""
    dollars: float | None = None
    one_off: bool = False
    """The loss is paid once, when the change ships, and not on every run."""
    sent_from: str | None = None
    clock_reads: list[str] = []
    """The user's lines whose clock reads may have reached the prompt."""
    notes: list[str] = []
    help: str = ""

    @property
    def source(self) -> str | None:
        return self.clock_reads[0] if len(self.clock_reads) == 1 else self.sent_from

    @property
    def cause(self) -> tuple[object, ...]:
        """Equal for the findings of different runs that one edit brought about."""
        place = None if self.rule == "unstable-order" else (self.path, self.line)
        changed = () if self.rule in _VARYING else (line for line in self.excerpt if line[0] != " ")
        return self.rule, self.severity, self.message, place, self.source if self.clock_reads else None, *changed


_VARYING = {"timestamp-leak", "unstable-value", "unstable-order"}  # their excerpts differ by nature


class Tokens(Struct, frozen=True):
    """Counts are added up first and divided last. A rate is None when nothing was measured."""

    total: int = 0
    read: int = 0
    written: int = 0
    possible: int = 0
    """What would have been read with nothing wrong."""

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
