"""The summary that ends a pytest run or a command. It stays short however many runs there are, unless verbose."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from msgspec.structs import replace

from agentreplay.core.model.verdict import Run, Verdict
from agentreplay.core.text import count
from agentreplay.report import escaping, findings, overview, picture, wording
from agentreplay.report.overview import Cause, Row

# How many are shown without -v.
_RUNS, _CONVERSATIONS, _CAUSES, _PICTURES, _NOTICES = 15, 5, 8, 3, 10

_STYLES = {
    r"^error\[.*?\]|^FAIL|^agentreplay failed.*": "1;31",
    r"^warning\[.*?\]": "1;33",
    r"^(?:note|accepted)\[.*?\]|(?<=^   = )help:": "1;36",
    r"^agentreplay passed.*": "1;32",
    r"(?<=^   \|  )-.*": "31",
    r"(?<=^   \|  )\+.*|(?<=  )=+(?=[#. ])(?! [a-z])": "32",
    r"(?<=[ =])#+(?=[. ])(?! [a-z])": "33",
}


def summary(verdict: Verdict, *, width: int, verbosity: int, color: bool, detail: bool) -> str:
    """Without `detail`, a run's errors get a line each, since pytest has printed them with the test."""
    ranked = overview.ranked(verdict)
    suite = overview.total([row for _, row in ranked])
    blocks = list(_causes(overview.causes(verdict), verbosity, detail))
    if detail and verbosity >= 0:
        blocks += _pictures([run for run, _ in ranked if run.errors], width, verbosity)
    if ranked and verbosity >= 0:
        blocks.append(_table(ranked, suite, width, verbosity) + overview.footnotes(verdict, suite))
    blocks.append([*_notices(verdict.notices, verbosity), _closing(verdict, suite)])
    text = "\n\n".join("\n".join(map(escaping.line, block)) for block in blocks if block)
    return _paint(text) if color else text


def _limit(default: int, verbosity: int) -> int | None:
    return None if verbosity > 0 else default


def _causes(causes: Sequence[Cause], verbosity: int, detail: bool) -> Iterator[list[str]]:
    for severity, group in groupby(causes, lambda cause: wording.label(cause.finding)):
        alike, brief = list(group), []
        shown = alike[: _limit(_CAUSES, verbosity)]
        in_full = {
            "error": detail,
            "warning": verbosity >= 0,
            "accepted": verbosity > 0 or (detail and verbosity == 0),
            "note": verbosity > 0 or (detail and verbosity == 0),
        }[severity]
        for cause in shown:
            if not cause.runs:
                yield findings.describe(cause.finding).split("\n")
            elif in_full:
                title, *rest = findings.describe(cause.finding).split("\n")
                others = cause.runs[1:] if verbosity > 0 else []
                yield [title, f"   in {cause.reach}", *(f"      {run.name}" for run in others), *rest]
            else:
                # Request numbers are each run's own.
                finding = cause.finding if len(cause.runs) == 1 else replace(cause.finding, request=None, requests=[])
                cost = f": {wording.cost(finding)}" if finding.accepted and finding.lost_tokens else ""
                brief.append(f"{findings.title(finding)} in {wording.counted(cause.runs)}{cost}")
        if rest_of_them := alike[len(shown) :]:
            brief.append(f"{overview.omitted(rest_of_them)} (-v shows all)")
        yield brief


def _pictures(runs: Sequence[Run], width: int, verbosity: int) -> Iterator[list[str]]:
    for run in runs[: _limit(_PICTURES, verbosity)]:
        if bars := picture.draw(run, width=width, limit=_limit(12, verbosity)):
            yield [f"{run.name}: {wording.rates(run.tokens)}", *bars]


def _table(ranked: Sequence[tuple[Run, Row]], suite: Row, width: int, verbosity: int) -> list[str]:
    headings = [name for name in overview.columns([*(row for _, row in ranked), suite]) if name != "baseline"]

    def entry(name: str, row: Row) -> tuple[str, list[str]]:
        cells = row.cells()
        return name, [cells[heading] for heading in headings]

    entries = [(f"     {wording.noun(run for run, _ in ranked)}", headings)]
    shown = ranked[: _limit(_RUNS, verbosity)]
    for run, row in shown:
        entries.append(entry(f"{'ok  ' if row.passed else 'FAIL'} {row.name}", row))
        if run.mode == "file" and len(parts := overview.conversations(run)) > 1:
            worst = parts[: _limit(_CONVERSATIONS, verbosity)]
            entries += [entry(f"       {part.name}", part) for part in worst]
            if hidden := len(parts) - len(worst):
                entries.append((f"       and {count(hidden, 'more conversation')}", []))
    if hidden := len(ranked) - len(shown):
        entries.append((f"     and {hidden:,} more (-v shows all)", []))
    entries.append(entry(f"     {suite.name}", suite))
    return _align(entries, width)


def _align(entries: Sequence[tuple[str, list[str]]], width: int) -> list[str]:
    """Names give way to figures when the terminal is narrow. The first five characters, a status, are kept."""
    sizes = [max(map(len, column)) + 2 for column in zip(*(cells for _, cells in entries if cells), strict=True)]
    names = [escaping.line(name) for name, _ in entries]
    room = min(max(map(len, names)), max(width - sum(sizes), 16))
    return [
        (f"{name[:5]}{wording.shorten(name[5:], room - 5)}".ljust(room) + "".join(map(str.rjust, cells, sizes)))
        if cells
        else name
        for name, (_, cells) in zip(names, entries, strict=True)
    ]


def _notices(notices: Sequence[str], verbosity: int) -> list[str]:
    lines = [line for notice in notices[: _limit(_NOTICES, verbosity)] for line in notice.split("\n")]
    hidden = len(notices) - _NOTICES if verbosity <= 0 else 0
    return [*lines, f"and {count(hidden, 'more notice')} (-v shows all)"] if hidden > 0 else lines


def _closing(verdict: Verdict, suite: Row) -> str:
    return f"agentreplay {wording.outcome(verdict)}" + f"; {wording.rates(suite.tokens)}" * bool(suite.tokens.total)


def _paint(text: str) -> str:
    """Colour goes on last, by the look of each line, so that it can change neither the layout nor the words."""
    styles = list(_STYLES.values())
    pattern = re.compile("|".join(f"({each})" for each in _STYLES), re.MULTILINE)
    return pattern.sub(lambda found: f"\x1b[{styles[(found.lastindex or 1) - 1]}m{found[0]}\x1b[0m", text)
