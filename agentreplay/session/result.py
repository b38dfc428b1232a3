"""A test's result, and what is left to do with it at the end of the whole run."""

from __future__ import annotations

from msgspec import Struct, structs

from agentreplay.core.accepted import Acceptance, as_remembered
from agentreplay.core.decide import Terms, decide
from agentreplay.core.model.finding import Finding
from agentreplay.core.model.verdict import Run
from agentreplay.core.snapshot import Layout, Snapshot
from agentreplay.session.fake.plan import Plan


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
    held_changes: list[Finding] = []
    """Changed layers, which fail unless they are no more than a variation that the test is known to have."""
    varying_lines: list[str] = []
    """Today's lines that were different in the probe."""
    held_allowances: dict[str, Finding] = {}
    """By rule, those that are unused unless the probe finds a use."""
    snapshot: Snapshot | None = None
    """To be written to `path` and `layer_folder`, unless the test fails after all."""
    path: str = ""
    layer_folder: str = ""
    secrets: dict[str, int] = {}
    """In the probe: a checksum of the value behind each placeholder in the layouts."""
    plan: Plan | None = None
    """Only if the test may be stretched."""
    agent: str = ""
    """Equal for tests of which it is enough to stretch one."""
    stretched: bool = False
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
        unused = [finding for rule, finding in self.held_allowances.items() if rule not in rules]
        if standing := unused + [change for change in self.held_changes if not self._only_varies(change)]:
            self.add(*standing)
        if not self.layouts and self.run.completed:
            unprobed = set(self.acceptance.for_the_probe(self.run)).intersection(self.acceptance.unseen(self.run))
            self.run.findings += [as_remembered(entry, self.run) for entry in sorted(unprobed)]

    def _only_varies(self, change: Finding) -> bool:
        removed, added = ([line[2:].strip("…") for line in change.excerpt if line[0] == sign] for sign in "-+")
        varied = all(any(line in varying for varying in self.varying_lines) for line in added)
        return varied and len(removed) == len(added) > 0
