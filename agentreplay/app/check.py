"""Checking recordings that people already have, and merging the results of shards."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

from agentreplay.app.analysis import check_exchanges
from agentreplay.app.gate import redacted
from agentreplay.app.settings import Settings
from agentreplay.cassette import files, importers
from agentreplay.core.errors import InputError
from agentreplay.core.rules.gates import HIT_RATE_LOW
from agentreplay.core.rules.unchecked import FILE_UNUSABLE, NOTHING_CHECKED
from agentreplay.core.text import count
from agentreplay.core.verdict import Run, Verdict
from agentreplay.report import json
from agentreplay.wire.body import Pieces
from agentreplay.wire.exchange import Exchange
from agentreplay.wire.redaction import Redactor

Progress = Callable[[str, Iterable[Exchange]], Iterable[Exchange]]


def check(paths: Iterable[str], settings: Settings, progress: Progress) -> Verdict:
    """A file that cannot be used becomes a failed run of its own, and hides no other."""
    verdict, passed_over = Verdict(), 0
    for name, named in dict(_files(paths)).items():
        try:
            verdict.runs.append(_check_file(name, settings, progress))
        except InputError as error:
            if isinstance(error, importers.NotARecording) and not named:
                passed_over += 1
            else:
                verdict.runs.append(Run(name=name, findings=[FILE_UNUSABLE.finding(str(error), help="")]))
    if passed_over:
        verdict.notices.append(f"passed over {count(passed_over, 'file')} with no recording inside")
    return verdict


def _files(paths: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """Each file, and whether the user named it."""
    for path in paths:
        if path == "-" or not Path(path).is_dir():
            yield path, True
            continue
        for file in sorted(Path(path).rglob("*")):
            hidden = any(part.startswith(".") or part == "node_modules" for part in file.relative_to(path).parts)
            if file.name.lower().endswith(tuple(importers.SUFFIXES)) and not hidden and file.is_file():
                yield str(file), False


def _check_file(path: str, settings: Settings, progress: Progress) -> Run:
    name, redactor = "standard input" if path == "-" else path, Redactor(settings.redact)
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as stream:
            run = check_exchanges(name, progress(name, importers.read(stream, name, Pieces(redactor.piece))), settings)
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from None
    run.findings = redacted(run.findings, redactor)
    return run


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
