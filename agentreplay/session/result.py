"""Comparing a test's run with its snapshot, and what that leaves to do at the end of the whole run."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from msgspec import Struct, structs

from agentreplay.core.accepted import Acceptance, as_remembered
from agentreplay.core.decide import Terms, decide
from agentreplay.core.errors import InputError
from agentreplay.core.model.finding import Finding
from agentreplay.core.model.verdict import Run
from agentreplay.core.places import BETWEEN_RUNS, area_of
from agentreplay.core.rules.gates import HIT_RATE_LOW, against_baseline, points_moved
from agentreplay.core.rules.layering import against_snapshot
from agentreplay.core.rules.unchecked import FILE_UNUSABLE
from agentreplay.core.snapshot import Layout, Snapshot, as_sent_today, without_secrets
from agentreplay.core.text import Hide
from agentreplay.storage import snapshots
from agentreplay.storage.layers import LayerFolder

_CHURN = 1  # points that the hit rate may move without its baseline being rewritten
_RECORD_AGAIN = "if the edit is meant, make the test pass again, then run `pytest --agent-replay --snapshot-update`"

ProbeMode = Literal["auto", "always", "never"]


class PendingResult(Struct, kw_only=True):
    """A test's result before the end of the whole run, when the probe may still fail it and files are written."""

    test: str
    """Like a node id, but no two tests share it."""
    run: Run
    terms: Terms = Terms()
    """For what is found later."""
    acceptance: Acceptance = Acceptance()
    accepted_under: tuple[str, str] = ("", "")
    """The file of accepted findings, and the test's name in it."""
    layouts: list[Layout] = []
    """Only if the probe is due."""
    held: list[Finding] = []
    """Errors that stand unless the probe finds a variation that the test is known to have."""
    snapshot: Snapshot | None = None
    """To be written to `path` and `layer_folder`, unless the test fails after all."""
    path: str = ""
    layer_folder: str = ""
    secrets: dict[str, int] = {}
    """In the probe: a checksum of the value behind each placeholder in the layouts."""
    recorded: bool = False
    """A cassette was written."""
    notice: str | None = None
    project: str = ""
    """The folder of the test's project, if that has settings of its own."""

    def add(self, *findings: Finding) -> None:
        """What the probe finds takes the place of the same finding that the run has had accepted."""
        found = {(finding.rule, finding.place) for finding in findings}
        kept = [old for old in self.run.findings if not (old.accepted and (old.rule, old.place) in found)]
        self.run = decide(structs.replace(self.run, findings=kept), findings, self.terms)
        self.run = self.acceptance.apply(self.run)

    def conclude(self) -> None:
        """After the probe, whether or not that has run."""
        rules = {finding.rule for finding in self.run.findings}
        varying = {area_of(finding.place) for finding in self.run.findings if finding.place.endswith(BETWEEN_RUNS)}
        if standing := [finding for finding in self.held if finding.place not in rules | varying]:
            self.add(*standing)
        if not self.layouts and self.run.completed:
            unprobed = set(self.acceptance.for_the_probe(self.run)).intersection(self.acceptance.unseen(self.run))
            self.run.findings += [as_remembered(entry, self.run) for entry in sorted(unprobed)]

    def expects(self, rule: str, area: str) -> bool:
        return self.acceptance.expects(rule, area) or any(each.rule == rule for each in self.terms.allowances)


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
        result.add()
        self._hold_unused_allowances(result, layouts)
        run = result.run
        # A suite with responses of its own often fails on a changed request, and the snapshot may tell why.
        if not (run.completed or self.refused or (stored and run.mode == "watched")) or not run.tokens.total:
            return
        if any(error.rule != HIT_RATE_LOW.id for error in run.errors):
            return

        layers = list(stored.conversations.values()) if stored else None
        # A layer with a secret never equals its snapshot, which holds a placeholder. So it is always probed.
        differences = list(against_snapshot(layers, layouts, result.expects))
        changed = any(finding.severity == "error" for finding in differences)
        due = self.probe == "always" or changed or bool(result.held) or not (stored is None or stored.probed)
        writing = run.completed and (self.update or (stored is None and self.recording and run.mode != "watched"))
        if due or writing:
            sent, layouts = layouts, without_secrets(layouts, hide)[0]
            if changed and layers:
                roots = [str(folder) for folder in self.path.parents[:-1]]
                today = as_sent_today(layers, sent, layouts, roots)
                differences = list(against_snapshot(today, layouts, result.expects))
        if due and self.probe != "never":
            result.layouts = [layout for layout in layouts if layout.shared]
        changes = [finding for finding in differences if finding.severity == "error"]
        if not run.completed:
            result.add(*(structs.replace(each, help=_RECORD_AGAIN) for each in changes if not _only_lacks(each)))
            return

        dropped = list(against_baseline(run, stored.baseline, self.max_drop)) if stored else []
        if writing:
            fresh = Snapshot(
                test=hide(self.header),
                baseline=run.tokens,
                conversations={layout.conversation: layout.stored() for layout in layouts},
                probed=not due or self.probe != "never",
            )
            if stored:
                fresh = _without_churn(
                    stored, fresh, changed=bool(changes), varied=bool(differences), fell=bool(dropped)
                )
            result.snapshot = None if fresh == stored else fresh
        elif stored or run.mode != "watched":
            if result.layouts and (result.terms.allowances or result.acceptance.for_the_probe(run)):
                result.held, changes = [*result.held, *changes], []
            result.add(*changes, *dropped)

    def _hold_unused_allowances(self, result: PendingResult, layouts: list[Layout]) -> None:
        """One for a leak that shows only between runs is used if the probe finds that leak. Without the probe, nobody
        can tell."""
        if any(layout.shared for layout in layouts):
            rules = {allowance.rule for allowance in result.terms.allowances}
            unused = [error for error in result.run.errors if error.place in rules]
            result.run.findings = [finding for finding in result.run.findings if finding not in unused]
            result.held = unused if self.probe != "never" else []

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


def _without_churn(stored: Snapshot, fresh: Snapshot, *, changed: bool, varied: bool, fell: bool) -> Snapshot:
    """Keeps each part of the stored one that will do, so that unrelated edits do not meet in it."""
    ours, theirs = (set(map(tuple, snapshot.conversations.values())) for snapshot in (fresh, stored))
    has_settings = any(layer.scope == "setting" for layers in theirs for layer in layers)
    same = ours == theirs or (varied and not changed and has_settings)
    moved = fell or abs(points_moved(stored.baseline, fresh.baseline)) > _CHURN
    return Snapshot(
        test=stored.test if same and not moved else fresh.test,
        baseline=fresh.baseline if moved else stored.baseline,
        conversations=stored.conversations if same else fresh.conversations,
        probed=fresh.probed or (stored.probed and same),
    )
