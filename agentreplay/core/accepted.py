"""Accepted findings: errors that a project lives with, and that fail again only if they grow worse."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct, structs

from agentreplay.core.model.finding import Finding
from agentreplay.core.model.verdict import Run
from agentreplay.core.places import BETWEEN_RUNS, STRETCHED, area_of
from agentreplay.core.rules import RULES, unchecked, unstable
from agentreplay.core.rules.gates import HIT_RATE_DROPPED, HIT_RATE_LOW
from agentreplay.core.rules.layering import LAYER_CHANGED
from agentreplay.core.text import count

_MARGIN = 5  # points by which a loss's share of the input may grow, as it does when the prompt is edited
# The check could not be made, or the snapshot is where the change is accepted.
_UNACCEPTABLE = frozenset(rule.id for rule in (*unchecked.RULES, LAYER_CHANGED, HIT_RATE_DROPPED))


class Accepted(Struct, frozen=True, order=True):
    """One rule at one place of a test, and how bad it was."""

    rule: str
    place: str
    requests: int
    percent: int
    """The share of the test's input that it loses, or the points by which it misses a floor."""
    reason: str


class Acceptance(Struct, frozen=True):
    """What one test has had accepted."""

    entries: Sequence[Accepted] = ()
    reason: str = ""
    """If given, whatever else it finds today is accepted too."""

    def apply(self, run: Run) -> Run:
        """Turns the errors that are covered into notes, and says of the others what has grown."""
        if not (self.entries or self.reason):
            return run
        today, known = _entries(run), _by_key(self.entries)
        new_reason = self.reason if run.completed else ""

        def judged(finding: Finding) -> Finding:
            if not (finding.accepted or is_acceptable(finding)):
                return finding
            old, now = known.get(key := (finding.rule, finding.place)), today[key]
            if reason := old.reason if old and not _is_worse(now, old, run) else new_reason:
                return structs.replace(finding, severity="note", accepted=reason, help="")
            grown = f"it was accepted at {_size(old)}, and has grown to {_size(now)}\n" if old else ""
            return structs.replace(
                finding, severity="error", accepted="", help=grown + finding.help.removeprefix(grown)
            )

        return structs.replace(run, findings=list(map(judged, run.findings)))

    def expects(self, rule: str, area: str) -> bool:
        return any(entry.rule == rule and area_of(entry.place) == area for entry in self.entries)

    def for_the_probe(self, run: Run) -> list[Accepted]:
        """Those that may occur though the run alone does not show them. A watched test's clock does not step."""
        hidden = unstable.TIMESTAMP_LEAK.id if run.mode == "watched" else None
        return [entry for entry in self.entries if entry.place.endswith(BETWEEN_RUNS) or entry.rule == hidden]

    def unseen(self, run: Run, *, stretched: bool = False) -> list[Accepted]:
        today, due = _entries(run), (each for each in self.entries if stretched or not each.place.endswith(STRETCHED))
        return [entry for entry in due if (entry.rule, entry.place) not in today]

    def renewed(self, run: Run) -> list[Accepted]:
        """For the findings that the run has had accepted. One that has hardly changed keeps its entry as it is."""
        known = _by_key(self.entries)
        return [
            old if (old := known.get(key)) and _is_alike(now, old) else now
            for key, now in _entries(run).items()
            if now.reason
        ]


def is_acceptable(finding: Finding) -> bool:
    return finding.severity == "error" and finding.rule not in _UNACCEPTABLE


def as_remembered(entry: Accepted, run: Run) -> Finding:
    """Keeps a finding of the probe's in the reports of a run that did not need the probe."""
    return RULES[entry.rule].finding(
        f"the probe has found that {entry.place.removesuffix(BETWEEN_RUNS)} varies",
        severity="note",
        accepted=entry.reason,
        place=entry.place,
        lost_tokens=run.tokens.total * entry.percent // 100,
        help="",
    )


def _by_key(entries: Sequence[Accepted]) -> dict[tuple[str, str], Accepted]:
    return {(entry.rule, entry.place): entry for entry in sorted(entries)}


def _entries(run: Run) -> dict[tuple[str, str], Accepted]:
    """What the run's findings would be stored as. Those that are not accepted have no reason."""
    groups: dict[tuple[str, str], list[Finding]] = {}
    for finding in run.findings:
        if finding.accepted or is_acceptable(finding):
            groups.setdefault((finding.rule, finding.place), []).append(finding)
    return {
        key: Accepted(
            *key,
            requests=len({number for finding in group for number in finding.requests}),
            percent=group[0].shortfall
            or round(100 * sum(each.lost_tokens for each in group) / (run.tokens.total or 1)),
            reason=group[0].accepted,
        )
        for key, group in groups.items()
    }


def _is_worse(now: Accepted, old: Accepted, run: Run) -> bool:
    if now.rule == unstable.UNSTABLE_ORDER.id:  # a random order hits more requests in one run, and fewer in the next
        return False
    # The same loss is a larger share of an input that has shrunk.
    shrunk = now.requests and run.baseline is not None and 0 < run.tokens.lost <= run.baseline.lost
    return now.requests > old.requests or (now.percent > old.percent + _MARGIN and not shrunk)


def _is_alike(now: Accepted, old: Accepted) -> bool:
    close = now.requests == old.requests and abs(now.percent - old.percent) <= _MARGIN
    return now.reason == old.reason and (close or now.rule == unstable.UNSTABLE_ORDER.id)


def _size(entry: Accepted) -> str:
    if entry.rule == HIT_RATE_LOW.id:
        return f"{count(entry.percent, 'point')} under the floor"
    return f"{count(entry.requests, 'request')} and {entry.percent}% of the input"
