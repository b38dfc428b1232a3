"""A test's result beside its snapshot, and what is left for the end of the run: the probe, and accepting the layers."""

from __future__ import annotations

import msgspec
import pytest
from msgspec import Struct

from agentreplay.core.errors import InputError
from agentreplay.core.judge import Levels, relevel
from agentreplay.core.rules.gates import HIT_RATE_LOW, against_baseline, points_moved
from agentreplay.core.rules.layering import against_snapshot
from agentreplay.core.rules.unchecked import FILE_UNUSABLE
from agentreplay.core.snapshot import Layout, Snapshot, as_sent_today, without_secrets
from agentreplay.core.text import Hide
from agentreplay.core.verdict import Run
from agentreplay.plugin.project import Project
from agentreplay.storage import snapshots

_CHURN = 1  # points that the hit rate may move without its baseline being rewritten


class Outcome(Struct, kw_only=True):
    test: str
    """As `Locations.test_name` gives it."""
    run: Run
    levels: Levels = {}
    layouts: list[Layout] = []
    """Only if the probe is due."""
    snapshot: Snapshot | None = None
    """To be written to `path`, unless the probe objects."""
    path: str = ""
    secrets: dict[str, int] = {}
    """In the probe: a checksum of the value behind each placeholder in the layouts."""
    recorded: bool = False
    notice: str | None = None


def compare_with_snapshot(run: Run, layouts: list[Layout], item: pytest.Item, project: Project, hide: Hide) -> Outcome:
    """A run with an error is compared with nothing and accepted as nothing: no update can bless a break."""
    locations, stored = project.locations, None
    path = locations.snapshot(item)
    outcome = Outcome(test=locations.test_name(item), run=run, levels=project.settings.rules)
    try:
        stored = snapshots.load(path, locations.show(path)) if path.exists() else None
    except InputError as error:
        if not project.update or isinstance(error, snapshots.NewerFormat):
            help_ = "restore it from version control, or write it anew with `pytest --agent-replay --snapshot-update`"
            run.findings.insert(0, FILE_UNUSABLE.finding(str(error), help=help_))
    run.baseline = stored.baseline if stored else None
    if not run.completed or not run.tokens.total or any(error.rule != HIT_RATE_LOW.id for error in run.errors):
        return outcome

    layers = list(stored.conversations.values()) if stored else None
    # A layer that held a secret never equals its snapshot, which cannot vouch for the secret. So it is always probed.
    changes = list(against_snapshot(layers, layouts))
    due = project.probe == "always" or bool(changes) or not (stored is None or stored.probed)
    writing = project.update or (stored is None and project.record and run.mode != "watched")
    if due or writing:
        layouts = without_secrets(layouts, hide)[0]
        changes = changes and list(against_snapshot(layers and as_sent_today(layers, layouts), layouts))
    if due and project.probe != "never":
        outcome.layouts = [layout for layout in layouts if layout.shared]
    if stored:
        changes += against_baseline(run.tokens, stored.baseline, project.settings.max_drop)
    if writing:
        name = locations.test_name(item, locations.base(item.path))
        fresh = Snapshot(
            test=hide(name),
            baseline=run.tokens,
            conversations={layout.conversation: layout.stored() for layout in layouts},
            probed=not due or project.probe != "never",
        )
        outcome.snapshot = fresh if stored is None or changes else _without_churn(stored, fresh)
        outcome.path = str(locations.snapshot(item, secret=fresh.test != name))
    elif stored or run.mode != "watched":
        run.findings = relevel([*run.findings, *changes], project.settings.rules)
    return outcome


def _without_churn(stored: Snapshot, fresh: Snapshot) -> Snapshot | None:
    """None if the stored one will do."""
    ours, theirs = (set(map(tuple, snapshot.conversations.values())) for snapshot in (fresh, stored))
    if ours != theirs or abs(points_moved(stored.baseline, fresh.baseline)) > _CHURN:
        return fresh
    return msgspec.structs.replace(stored, probed=True) if fresh.probed and not stored.probed else None
