"""Keeping the files of accepted findings up to date, at the end of the run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from agentreplay.core.accepted import Acceptance, Accepted, is_acceptable
from agentreplay.core.model.finding import Finding
from agentreplay.core.model.verdict import Run
from agentreplay.core.text import count
from agentreplay.plugin.invocation import Invocation
from agentreplay.plugin.orphans.pruning import listing
from agentreplay.session.result import PendingResult
from agentreplay.storage import accepted

_LISTED = 10  # entries named in a notice


def for_suite(project: Path, findings: list[Finding], invocation: Invocation, *, whole: bool) -> PendingResult:
    """The findings about a project's tests together, of which the floors can be accepted.

    A part of the suite has another hit rate, so it leaves the entries as they are.
    """
    file = project / accepted.NAME
    acceptance = Acceptance(invocation.accepted_in(file).get(accepted.SUITE, ()), invocation.accept)
    run = acceptance.apply(Run(name=accepted.SUITE, findings=findings, completed=whole or not acceptance.entries))
    return PendingResult(test=run.name, run=run, acceptance=acceptance, accepted_under=(str(file), run.name))


def settle(results: Iterable[PendingResult], gone: Iterable[tuple[str, str]], invocation: Invocation) -> list[str]:
    """Stores what was accepted and drops what no longer occurs, if asked to. Returns what to tell the user.

    `gone` holds a file and a name for each test that has entries, and is gone or calls no model.
    """
    changes: defaultdict[str, dict[str, list[Accepted]]] = defaultdict(dict)
    over: list[tuple[str, Accepted]] = []
    added = 0
    for file, test in gone:
        changes[file][test] = []
        over += [(test, entry) for entry in invocation.accepted_in(Path(file))[test]]
    for result in results:
        (file, test), acceptance, run = result.accepted_under, result.acceptance, result.run
        # A failure may be why a finding did not come.
        unseen = acceptance.unseen(run, stretched=result.stretched) if run.passed else []
        renewed = acceptance.renewed(run) if invocation.accept and run.completed else []
        entries = {(entry.rule, entry.place): entry for entry in [*acceptance.entries, *renewed] if entry not in unseen}
        over += [(test, entry) for entry in unseen]
        added += sum(entry not in acceptance.entries for entry in renewed)
        if set(entries.values()) != set(acceptance.entries):
            changes[file][test] = list(entries.values())

    writing, paths = invocation.accept or invocation.prune, list(map(Path, changes))
    for path in paths if writing else ():
        accepted.save(path, invocation.accepted_in(path) | changes[str(path)])
    headline = f"{count(len(over), 'accepted finding')} no longer {'occurs' if len(over) == 1 else 'occur'}"
    headline += ", now dropped:" if writing else "; `--agent-replay-prune` drops them:"
    lines = [f"{test}: {entry.rule}" + f" at {entry.place}" * bool(entry.place) for test, entry in over]
    stored = f"accepted {count(added, 'finding')} in {', '.join(map(invocation.paths.show, paths))}; commit it"
    return ([stored] if added else []) + listing(headline, lines, _LISTED)


def offer(results: Iterable[PendingResult]) -> list[str]:
    """For a project that has accepted nothing yet. After that, each finding's own help is the better advice."""
    curable = (each for each in results if each.run.completed and any(map(is_acceptable, each.run.findings)))
    files = {result.accepted_under[0] for result in curable}
    if all(Path(file).exists() for file in files):
        return []
    return ["to start from here and fail only on new findings:\n  pytest --agent-replay-accept='found at adoption'"]
