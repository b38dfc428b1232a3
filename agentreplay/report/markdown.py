"""The report for a pull request or a job summary.

Untrusted text appears only in code spans and code blocks, where GitHub makes no links, mentions or markup of it.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from agentreplay.core.model.verdict import Verdict
from agentreplay.core.text import count
from agentreplay.report import escaping, findings, overview, wording
from agentreplay.report.overview import Cause, Row

# Bytes for each part that can grow. With the fixed text they stay under the 65,536 characters of a comment.
_TABLE, _SECTION, _NOTICES = 16_000, 8_000, 3_000
_ROWS, _LINES, _LINE, _NAME = 50, 40, 400, 120


def render(verdict: Verdict) -> str:
    rows = [row for _, row in overview.ranked(verdict)]
    suite = overview.total(rows)
    blocks = [f"## {_status(verdict.passed)} Prompt cache {_plain(wording.outcome(verdict))}"]
    if suite.tokens.total:
        blocks.append(_lead(suite))
    sections: dict[str, list[Cause]] = {"Errors": [], "Paid once": [], "Warnings": [], "Accepted": [], "Notes": []}
    for cause in overview.causes(verdict):
        finding = cause.finding
        kind = "Accepted" if finding.accepted else "Paid once" if finding.one_off else f"{finding.severity.title()}s"
        sections[kind].append(cause)
    if rows:
        blocks.append(_table(rows, suite, wording.noun(verdict.runs)))
        blocks += [f"<sub>{note.replace('<', '&lt;')}</sub>" for note in overview.footnotes(verdict, suite)]
    for heading, causes in sections.items():
        blocks += _section(heading, causes)
    if verdict.notices:
        blocks.append(_block("\n".join(verdict.notices), "text", _NOTICES))
    return "\n\n".join(blocks) + "\n"


def _status(passed: bool) -> str:
    return "✅" if passed else "❌"


def _lead(suite: Row) -> str:
    cells = suite.cells()
    moved = f" (baseline {cells['baseline']})" if suite.points else ""
    loss = f"**{count(suite.lost, 'token')}** lost" if suite.lost else "No tokens lost within a run"
    return f"Hit rate **{_figure(cells['hit rate'])}** of a possible {cells['ceiling']}{moved}. {loss}."


def _figure(cell: str) -> str:
    """Two tildes in a paragraph would strike out what lies between them."""
    return cell.replace("<=", "≤").replace("~", "\\~")


def _table(rows: Sequence[Row], suite: Row, noun: str) -> str:
    headings = overview.columns([*rows, suite])

    def line(status: str, name: str, row: Row) -> str:
        cells = row.cells()
        return f"| {status} | {name} | {' | '.join(_figure(cells[heading]) for heading in headings)} |"

    shown = _within(_TABLE, (line(_status(r.passed), _code(r.name).replace("|", "\\|"), r) for r in rows[:_ROWS]))
    if hidden := len(rows) - len(shown):
        shown.append(f"| | and {hidden:,} more |{' |' * len(headings)}")
    head = [f"| | {noun} | {' | '.join(headings)} |", f"|---|---|{'--:|' * len(headings)}"]
    return "\n".join([*head, *shown, line("", "**total**", suite)])


def _section(heading: str, causes: Sequence[Cause]) -> Iterator[str]:
    if not causes:
        return
    yield f"### {heading}"
    if heading == "Paid once":
        yield "A changed prompt is written to the cache once more when it ships. This is not a loss on every run."
    shown = _within(_SECTION, map(_cause, causes))
    yield from shown
    if rest := causes[len(shown) :]:
        yield f"{_plain(overview.omitted(rest))}. The JSON and HTML reports hold them all."


def _cause(cause: Cause) -> str:
    text = findings.describe(cause.finding, gutter="")
    return f"**{_code(cause.finding.rule)}** in {_code(cause.reach)}\n\n{_block(text, 'diff', _SECTION // 2)}"


def _within(budget: int, parts: Iterable[str]) -> list[str]:
    taken = []
    for part in parts:
        budget -= len(part.encode()) + 2
        if budget < 0:
            break
        taken.append(part)
    return taken


def _plain(text: str) -> str:
    """For our own sentences, in which only a rule id from a report file could be foreign."""
    return re.sub(r"[^A-Za-z0-9 ,:-]", "?", wording.shorten(text, _LINE))


def _code(text: str) -> str:
    shown = wording.shorten(escaping.line(text), _NAME)
    fence = _fence(shown, 1)
    return f"{fence} {shown} {fence}" if len(fence) > 1 or not shown else f"`{shown}`"


def _block(text: str, language: str, budget: int) -> str:
    """A long one loses its middle, since a finding ends with its cost and its fix."""
    lines = [wording.shorten(line, _LINE) for line in escaping.lines(text)]
    head = _within(budget // 2, lines[:_LINES])
    tail = _within(budget // 2, reversed(lines[len(head) :][-_LINES // 2 :]))[::-1]
    hidden = len(lines) - len(head) - len(tail)
    body = "\n".join([*head, *[f"  ({count(hidden, 'more line')})"] * bool(hidden), *tail])
    fence = _fence(body, 3)
    return f"{fence}{language}\n{body}\n{fence}"


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(found) + 1 for found in re.findall("`+", text))])
