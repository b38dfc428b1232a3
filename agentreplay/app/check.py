"""Checking recordings that people already have, and merging the results of shards."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from agentreplay.app.analysis import check_exchanges
from agentreplay.app.recorded import Progress, Source, Traffic, find
from agentreplay.app.secrets import Secrets
from agentreplay.app.settings import Settings
from agentreplay.core.errors import InputError
from agentreplay.core.rules.gates import HIT_RATE_LOW
from agentreplay.core.rules.unchecked import FILE_UNUSABLE, NOTHING_CHECKED
from agentreplay.core.text import count
from agentreplay.core.verdict import Run, Verdict
from agentreplay.http.body import Body, Pieces
from agentreplay.http.exchange import Exchange, Request
from agentreplay.report import json
from agentreplay.storage import files


def check(paths: Iterable[str], settings: Settings, progress: Progress) -> Verdict:
    """What cannot be read fails its own run, and hides nothing else."""
    verdict, passed_over = Verdict(), 0
    for source in find(paths):
        run, unused = _check_source(source, settings, progress)
        verdict.runs += [run] if run else []
        passed_over += unused
    if passed_over:
        verdict.notices.append(f"passed over {count(passed_over, 'file')} with no recording inside")
    return verdict


def _check_source(source: Source, settings: Settings, progress: Progress) -> tuple[Run | None, int]:
    """The run, if there is one, and the number of files that hold no recording."""
    name, pieces = source.name, Pieces()
    traffic = Traffic(source, pieces, progress)
    # The pieces are all the distinct text of the requests, and far shorter than the requests themselves.
    secrets = Secrets(settings.redact, lambda: [Exchange(request=Request("", "", {}, Body({"": list(pieces)})))])
    secrets.redactor.learn_environment(os.environ)
    if traffic.is_foreign:
        return None, len(source.paths)
    try:
        run = check_exchanges(name, traffic.exchanges(), settings, secrets.hide)
    except InputError as error:
        run = Run(name=name)
        traffic.faults.append(str(error))
    run.skipped += traffic.skipped
    for finding in run.findings:
        place = traffic.places.get(finding.request or 0)
        if place and not any(place in note for note in finding.notes):
            finding.notes.append(f"request {finding.request} is at {place}")
    run.findings[:0] = [FILE_UNUSABLE.finding(fault, help="") for fault in traffic.faults]
    return secrets.in_run(run), traffic.passed_over


def merge(paths: Sequence[str]) -> Verdict:
    """The suite's gates are dropped from each shard, to be applied once to the whole."""
    merged, runs = Verdict(), dict[str, Run]()
    for path in paths:
        shard = json.parse(files.read(Path(path), path), path)
        for run in shard.runs:
            if run.name not in runs or not run.passed:  # a test that ran twice counts once, at its worst
                runs[run.name] = run
        merged.findings += [
            finding
            for finding in shard.findings
            if finding not in merged.findings
            and not (finding.rule == HIT_RATE_LOW.id and (shard.partial or len(paths) > 1))
            and not (finding.rule == NOTHING_CHECKED.id and finding.help == NOTHING_CHECKED.fix)
        ]
    merged.runs = sorted(runs.values(), key=lambda run: run.name)
    return merged
