"""Listing or deleting the files of tests that are gone."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from agentreplay.core.text import count
from agentreplay.plugin.orphans.inventory import Inventory
from agentreplay.plugin.paths import Paths

_LISTED = 10  # files named in one notice


def tidy(inventory: Inventory, outcomes: Mapping[str, str], paths: Paths, *, prune: bool) -> list[str]:
    """Deletes what may go, if asked to, and returns what to tell the user."""
    # A test that passed has shown that it needs no file. One that failed or was deselected may need any of them,
    # and one that skips itself may need those of its own module or name.
    claimants = {
        (claimant.suffix, origin): claimant.node
        for claimant in inventory.claimants
        if outcomes.get(claimant.node) != "passed"
        for origin in (claimant.origins if outcomes.get(claimant.node) == "skipped" else ["any"])
    }
    unused, kept = [], []
    for orphan in inventory.orphans:
        path = Path(orphan.path)
        claimant = next(
            filter(None, (claimants.get((path.suffix, origin)) for origin in [*orphan.origins, "any"])), None
        )
        if use := orphan.possible_use or (claimant and f"it may belong to {claimant}, which has none"):
            kept.append(f"{paths.show(path)}: {use}")
        else:
            unused.append(paths.show(path) + (_delete(path) if prune else ""))
    gone = f"{count(len(unused), 'file')} of tests that are gone"
    notices = listing(f"pruned {gone}:", unused, None) if prune else []
    notices += listing(f"{gone}; `--agent-replay-prune` deletes them:", unused, _LISTED) if not prune else []
    notices += listing(f"kept {count(len(kept), 'file')} that no test in this run uses:", kept, _LISTED)
    return notices or (["nothing was pruned: this run has shown no file to be unused"] if prune else [])


def listing(headline: str, lines: list[str], limit: int | None) -> list[str]:
    more = [f"and {len(lines) - limit:,} more"] if limit and len(lines) > limit else []
    return ["\n  ".join([headline, *lines[:limit], *more])] if lines else []


def _delete(path: Path) -> str:
    try:
        path.unlink()
    except OSError as error:
        return f" (could not be deleted: {error.strerror})"
    with suppress(OSError):
        path.parent.rmdir()
    return ""
