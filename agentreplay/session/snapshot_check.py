"""Comparing a test's run with its snapshot."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Literal

from msgspec import Struct, structs

from agentreplay.core.errors import InputError
from agentreplay.core.model.finding import Finding
from agentreplay.core.model.verdict import Run
from agentreplay.core.rules.gates import HIT_RATE_LOW, against_baseline, points_moved
from agentreplay.core.rules.layering import against_snapshot
from agentreplay.core.rules.unchecked import FILE_UNUSABLE
from agentreplay.core.rules.unstable import TIMESTAMP_LEAK
from agentreplay.core.snapshot import Layout, Snapshot, as_sent_today, without_secrets
from agentreplay.core.text import Hide
from agentreplay.session.result import PendingResult
from agentreplay.storage import snapshots
from agentreplay.storage.layers import LayerFolder

_CHURN = 1  # points that the hit rate may move without its baseline being rewritten
_RECORD_AGAIN = "if the edit is meant, make the test pass again, then run `pytest --agent-replay --snapshot-update`"

ProbeMode = Literal["auto", "always", "never"]


class SnapshotCheck(Struct, frozen=True, kw_only=True):
    """One test's snapshot, and what this run may do with it."""

    header: str
    """The test's name within its project, which the snapshot stores."""
    path: Path
    layers: LayerFolder
    max_drop: float
    update: bool
    recording: bool
    """A missing snapshot is written, as with `update`."""
    probe: ProbeMode
    refused: bool = False
    """The test failed after its own recorder or mock had refused a request."""

    def compare(self, result: PendingResult, layouts: list[Layout], hide: Hide) -> None:
        """Adds changed layers and a fallen hit rate to the run's findings, or prepares a snapshot that accepts them.

        A run with a break is neither compared nor accepted, so no update can make a break pass.
        """
        stored = self._load(result)
        result.run.baseline = stored.baseline if stored else None
        result.run = result.acceptance.apply(result.run)
        self._hold_unused_allowances(result, layouts)
        run = result.run
        # A suite with responses of its own often fails on a changed request, and the snapshot may tell why.
        # One that the fake model answers often fails on the reply, and its prompt is worth probing all the same.
        comparable = run.completed or self.refused or run.mode == "faked" or (stored and run.mode == "watched")
        if not (comparable and run.tokens.total) or any(error.rule != HIT_RATE_LOW.id for error in run.errors):
            return

        has_cassette = run.mode in ("replayed", "recorded")
        writing = run.completed and (self.update or (stored is None and self.recording and has_cassette))
        layers, expects = list(stored.conversations.values()) if stored else None, partial(self._expects, result)
        # A layer with a secret never equals its snapshot, which holds a placeholder. So it is always probed.
        differences = list(against_snapshot(layers, layouts, expects))
        unconfirmed = bool(_errors(differences) or result.held_allowances) or not (stored is None or stored.probed)
        due = self.probe == "always" or unconfirmed
        if due or writing:
            sent, layouts = layouts, without_secrets(layouts, hide)[0]
            if layers and _errors(differences):
                today = as_sent_today(layers, sent, layouts, [str(folder) for folder in self.path.parents[:-1]])
                differences = list(against_snapshot(today, layouts, expects))
        if due and self.probe != "never":
            result.layouts = [layout for layout in layouts if layout.shared]

        if writing:
            conversations = {layout.conversation: layout.stored() for layout in layouts}
            probed = not due or self.probe != "never"
            fresh = Snapshot(test=hide(self.header), baseline=run.tokens, conversations=conversations, probed=probed)
            fresh = self._without_churn(stored, fresh, run, differences) if stored else fresh
            result.snapshot = None if fresh == stored else fresh
        elif stored or has_cassette:
            self._report(result, stored, _errors(differences))

    def _report(self, result: PendingResult, stored: Snapshot | None, changes: list[Finding]) -> None:
        run = result.run
        if not run.completed:
            result.add(*(structs.replace(each, help=_RECORD_AGAIN) for each in changes if not _only_lacks(each)))
            return
        if result.layouts and (result.terms.allowances or result.acceptance.for_the_probe(run)):
            result.held_changes, changes = changes, []
        result.add(*changes, *(against_baseline(run, stored.baseline, self.max_drop) if stored else ()))

    def _expects(self, result: PendingResult, rule: str, area: str) -> bool:
        """An allowance names no place, so it takes the probe to tell a time that leaks from one that was edited."""
        allowed = any(allowance.rule == rule for allowance in result.terms.allowances)
        return result.acceptance.expects(rule, area) or (
            allowed and (rule != TIMESTAMP_LEAK.id or self.probe == "never")
        )

    def _hold_unused_allowances(self, result: PendingResult, layouts: list[Layout]) -> None:
        """One for a leak that shows only between runs is used if the probe finds that leak. Without the probe, nobody
        can tell."""
        if any(layout.shared for layout in layouts):
            rules = {allowance.rule for allowance in result.terms.allowances}
            unused = {error.place: error for error in result.run.errors if error.place in rules}
            result.run.findings = [finding for finding in result.run.findings if finding not in unused.values()]
            result.held_allowances = unused if self.probe != "never" else {}

    def _without_churn(self, stored: Snapshot, fresh: Snapshot, run: Run, differences: list[Finding]) -> Snapshot:
        """Keeps each part of the stored one that will do, so that unrelated edits do not meet in it."""
        ours, theirs = (set(map(tuple, snapshot.conversations.values())) for snapshot in (fresh, stored))
        has_settings = any(layer.scope == "setting" for layers in theirs for layer in layers)
        same = ours == theirs or (bool(differences) and not _errors(differences) and has_settings)
        fell = any(against_baseline(run, stored.baseline, self.max_drop))
        moved = fell or abs(points_moved(stored.baseline, fresh.baseline)) > _CHURN
        return Snapshot(
            test=stored.test if same and not moved else fresh.test,
            baseline=fresh.baseline if moved else stored.baseline,
            conversations=stored.conversations if same else fresh.conversations,
            probed=fresh.probed or (stored.probed and same),
        )

    def _load(self, result: PendingResult) -> Snapshot | None:
        """A damaged file fails the run unless it is about to be replaced. One of a newer format never is."""
        try:
            return self.layers.load(self.path) if self.path.exists() else None
        except InputError as error:
            if not self.update or isinstance(error, snapshots.NewerFormat):
                help_ = (
                    "restore it from version control, or write it anew with `pytest --agent-replay --snapshot-update`"
                )
                result.add(FILE_UNUSABLE.finding(str(error), help=help_))
            return None


def _only_lacks(change: Finding) -> bool:
    """A conversation or a marker may be missing only because the test stopped early."""
    return change.request is None or (change.path == "markers" and all(line[0] != "+" for line in change.excerpt))


def _errors(findings: list[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "error"]
