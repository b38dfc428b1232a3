"""What a rule has to say about a run."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


class Finding(Struct, frozen=True, kw_only=True):
    """One cause, with the requests that it concerns and what it costs."""

    rule: str
    severity: Severity
    message: str
    request: int | None = None
    """The first request that it concerns."""
    requests: list[int] = []
    path: str | None = None
    line: int | None = None
    """Within the text at `path`."""
    place: str = ""
    """The part of the prompt, named so that it holds through edits: `system[0]`, `tools.grep` or `messages`."""
    excerpt: list[str] = []
    """Lines of a diff, each led by `-`, `+` or a space, with invisible characters shown."""
    lost_tokens: int = 0
    """Written or paid in full where they could have been read."""
    shortfall: int = 0
    """Points by which a floor is missed."""
    dollars: float | None = None
    one_off: bool = False
    """The loss is paid once, when the change ships, and not on every run."""
    sent_from: str | None = None
    written_at: str | None = None
    """The user's line that holds the changed text."""
    clock_reads: list[str] = []
    """The user's lines whose clock reads may have reached the prompt."""
    notes: list[str] = []
    help: str = ""
    accepted: str = ""
    """The reason, if it would be an error and the project has accepted it. It is then a note."""

    @property
    def source(self) -> str | None:
        return self.clock_reads[0] if len(self.clock_reads) == 1 else self.written_at or self.sent_from

    @property
    def cause(self) -> tuple[object, ...]:
        """Equal for the findings of different runs that one edit brought about."""
        place = None if self.rule == "unstable-order" else (self.path, self.line)
        changed = () if self.rule in _VARYING else (line for line in self.excerpt if line[0] != " ")
        read_at = self.source if self.clock_reads else None
        return self.rule, self.severity, self.accepted, self.message, place, read_at, *changed


_VARYING = {"timestamp-leak", "unstable-value", "unstable-order"}  # their excerpts differ by nature
