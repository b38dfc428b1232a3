"""Comparing a test's run with its snapshot, and what that leaves to do at the end of the whole run."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from msgspec import Struct, structs

from agentreplay.app.settings import Settings
from agentreplay.core.decide import Levels, Terms, decide
from agentreplay.core.errors import InputError
from agentreplay.core.model.finding import Finding
from agentreplay.core.model.verdict import Run
from agentreplay.core.rules.gates import HIT_RATE_LOW, against_baseline, points_moved
from agentreplay.core.rules.layering import against_snapshot
from agentreplay.core.rules.unchecked import FILE_UNUSABLE
from agentreplay.core.snapshot import Layout, Snapshot, as_sent_today, without_secrets
from agentreplay.core.text import Hide
from agentreplay.storage import snapshots

_CHURN = 1  # points that the hit rate may move without its baseline being rewritten


ProbeMode = Literal["auto", "always", "never"]


class PendingResult(Struct, kw_only=True):
    """A test's result before the end of the whole run, when the probe may still fail it and snapshots are written."""

    test: str
    """Like a node id, but no two tests share it."""
    run: Run
    levels: Levels = {}
    """The user's severities, for what is found later."""
    layouts: list[Layout] = []
    """Only if the probe is due."""
    snapshot: Snapshot | None = None
    """To be written to `path`, unless the test fails after all."""
    path: str = ""
    secrets: dict[str, int] = {}
    """In the probe: a checksum of the value behind each placeholder in the layouts."""
    recorded: bool = False
    """A cassette was written."""
    notice: str | None = None
    project: str = ""
    """The folder of the test's project, if that has settings of its own."""

    def add(self, *findings: Finding) -> None:
        self.run = decide(self.run, findings, Terms(self.levels))


class SnapshotCheck(Struct, frozen=True, kw_only=True):
    """One test's snapshot, and what this run may do with it."""

    test: str
    """As in `PendingResult`."""
    header: str
    """The test's name within its project, which the snapshot stores."""
    path: Path
    name: str
    """What messages call the file."""
    settings: Settings
    update: bool
    recording: bool
    """A missing snapshot is written, as with `update`."""
    probe: ProbeMode

    def compare(self, run: Run, layouts: list[Layout], hide: Hide) -> PendingResult:
        """Adds changed layers and a fallen hit rate to the run's findings, or prepares a snapshot that accepts them.

        A run with a break is neither compared nor accepted, so no update can make a break pass.
        """
        result = PendingResult(test=self.test, run=run, levels=self.settings.rules)
        stored = self._load(result)
        run = result.run
        run.baseline = stored.baseline if stored else None
        if not run.completed or not run.tokens.total or any(error.rule != HIT_RATE_LOW.id for error in run.errors):
            return result

        layers = list(stored.conversations.values()) if stored else None
        # A layer with a secret never equals its snapshot, which holds a placeholder. So it is always probed.
        changes = list(against_snapshot(layers, layouts))
        due = self.probe == "always" or bool(changes) or not (stored is None or stored.probed)
        writing = self.update or (stored is None and self.recording and run.mode != "watched")
        if due or writing:
            sent, layouts = layouts, without_secrets(layouts, hide)[0]
            if changes and layers:
                roots = [str(folder) for folder in self.path.parents[:-1]]
                changes = list(against_snapshot(as_sent_today(layers, sent, layouts, roots), layouts))
        if due and self.probe != "never":
            result.layouts = [layout for layout in layouts if layout.shared]
        if stored:
            changes += against_baseline(run, stored.baseline, self.settings.max_drop)
        if writing:
            fresh = Snapshot(
                test=hide(self.header),
                baseline=run.tokens,
                conversations={layout.conversation: layout.stored() for layout in layouts},
                probed=not due or self.probe != "never",
            )
            result.snapshot = fresh if stored is None or changes else _without_churn(stored, fresh)
        elif stored or run.mode != "watched":
            result.add(*changes)
        return result

    def _load(self, result: PendingResult) -> Snapshot | None:
        """A damaged file fails the run unless it is about to be replaced. One of a newer format never is."""
        try:
            return snapshots.load(self.path, self.name) if self.path.exists() else None
        except InputError as error:
            if not self.update or isinstance(error, snapshots.NewerFormat):
                help_ = (
                    "restore it from version control, or write it anew with `pytest --agent-replay --snapshot-update`"
                )
                result.add(FILE_UNUSABLE.finding(str(error), help=help_))
            return None


def _without_churn(stored: Snapshot, fresh: Snapshot) -> Snapshot | None:
    """None if the stored one will do."""
    ours, theirs = (set(map(tuple, snapshot.conversations.values())) for snapshot in (fresh, stored))
    if ours != theirs or abs(points_moved(stored.baseline, fresh.baseline)) > _CHURN:
        return fresh
    return structs.replace(stored, probed=True) if fresh.probed and not stored.probed else None
