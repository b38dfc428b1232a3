"""Checking recordings that people already have, and merging the results of shards."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

from msgspec import structs

from agentreplay.app import settings
from agentreplay.app.analysis import check_exchanges
from agentreplay.app.gate import apply_gates
from agentreplay.app.recorded import Progress, Source, Traffic, find
from agentreplay.app.secrets import Secrets
from agentreplay.app.settings import Settings
from agentreplay.core.decide import Terms, decide
from agentreplay.core.errors import InputError
from agentreplay.core.model.finding import Finding
from agentreplay.core.model.verdict import Run, Verdict
from agentreplay.core.rules.gates import HIT_RATE_LOW
from agentreplay.core.rules.unchecked import FILE_UNUSABLE, NOTHING_CHECKED
from agentreplay.core.text import count
from agentreplay.http.body import Body, Pieces
from agentreplay.http.exchange import Exchange, Request
from agentreplay.report import json
from agentreplay.storage import files


def check(*paths: str | os.PathLike[str], fail_under: float | None = None) -> Verdict:
    """Judge cassettes and request logs as `agentreplay check` does, with the settings of the current folder.

    `fail_under` is a floor for their total hit rate, in percent.
    """
    project = settings.load(Path.cwd())
    verdict = check_files([os.fspath(path) for path in paths], project)
    apply_gates(verdict, project, fail_under)
    return verdict


def check_files(paths: Iterable[str], project: Settings, progress: Progress = lambda _, items: items) -> Verdict:
    """What cannot be read fails its own run, and hides nothing else."""
    verdict, passed_over = Verdict(), 0
    for source in find(paths):
        run, unused = _check_source(source, project, progress)
        verdict.runs += [run] if run else []
        passed_over += unused
    if passed_over:
        verdict.notices.append(f"passed over {count(passed_over, 'file')} with no recording inside")
    return verdict


def _check_source(source: Source, project: Settings, progress: Progress) -> tuple[Run | None, int]:
    """The run, if there is one, and the number of files that hold no recording."""
    name, pieces = source.name, Pieces()
    traffic = Traffic(source, pieces, progress)
    # The pieces are all the distinct text of the requests, and far shorter than the requests themselves.
    secrets = Secrets(project.redact, lambda: [Exchange(request=Request("", "", {}, Body({"": list(pieces)})))])
    secrets.notice(sorted(traffic.headers))
    if traffic.is_foreign:
        return None, len(source.paths)
    try:
        run = check_exchanges(name, traffic.exchanges(), project, secrets.hide)
    except InputError as error:
        run = Run(name=name)
        traffic.faults.append(str(error))
    run.skipped += traffic.skipped
    run = structs.replace(run, findings=[_with_place(finding, traffic.places) for finding in run.findings])
    run = decide(run, [FILE_UNUSABLE.finding(fault, help="") for fault in traffic.faults], Terms())
    return secrets.in_run(run), traffic.passed_over


def _with_place(finding: Finding, places: dict[int, str]) -> Finding:
    place = places.get(finding.request or 0)
    if not place or any(place in note for note in finding.notes):
        return finding
    return structs.replace(finding, notes=[*finding.notes, f"request {finding.request} is at {place}"])


def merge(paths: Sequence[str]) -> Verdict:
    """The suite's gates are dropped from each shard, to be applied once to the whole."""
    merged, counted = Verdict(), Counter[Hashable]()
    for path in paths:
        shard = json.parse(files.read(Path(path), path), path)
        # A test that two shards ran counts once. Its name alone does not tell, since two projects may both have it.
        here = Counter[Hashable]()
        for run in shard.runs:
            here[key := (run.name, run.tokens, run.passed)] += 1
            merged.runs += [run] * (here[key] > counted[key])
        counted |= here
        merged.findings += [
            finding
            for finding in shard.findings
            if finding not in merged.findings
            and not (finding.rule == HIT_RATE_LOW.id and (shard.partial or len(paths) > 1 or finding.accepted))
            and not (finding.rule == NOTHING_CHECKED.id and finding.help == NOTHING_CHECKED.fix)
        ]
    merged.runs.sort(key=lambda run: run.name)
    return merged
