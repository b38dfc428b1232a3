"""The report as one page. It has no script and loads nothing, and its own policy forbids both."""

import re
from collections.abc import Iterator, Sequence
from importlib.resources import files

from agentreplay.core.model.finding import Finding
from agentreplay.core.model.verdict import Run, Verdict
from agentreplay.core.volatile import common_length
from agentreplay.report import overview, timeline, wording
from agentreplay.report.markup import Html, tag
from agentreplay.report.overview import Cause, Row

_OPEN = 3  # this many causes and runs start unfolded
_CAUSES = 8  # and this many causes are listed above the fold that holds the rest

_HEAD = Html(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
)
_KEY = {"read": "read", "written": "written", "uncached": "uncached", "breakpoint": "breakpoint", "break": "broke here"}


def render(verdict: Verdict) -> str:
    ranked = overview.ranked(verdict)
    suite = overview.total([row for _, row in ranked])
    outcome = f"Prompt cache {wording.outcome(verdict)}"
    style = Html(files(__package__).joinpath("report.css").read_text(encoding="utf-8"))
    anchors = {id(run): f"run-{at}" for at, (run, _) in enumerate(ranked)}
    title = tag("p.brand", "agentreplay"), tag(f"h1.{_state(verdict.passed)}", outcome)
    body = tag(
        "main",
        tag("header", tag("hgroup", title), _figures(suite)),
        _causes(overview.causes(verdict), anchors),
        _runs(ranked, suite, anchors),
        tag("footer", (tag("p", text) for text in [*overview.footnotes(verdict, suite), *verdict.notices])),
    )
    page = tag("html", tag("head", _HEAD, tag("title", outcome), tag("style", style)), tag("body", body), lang="en")
    return f"<!doctype html>\n{page}\n"


def _state(passed: bool) -> str:
    return "passed" if passed else "failed"


def _figures(suite: Row) -> Html:
    cells = suite.cells()
    shown = [
        ("hit rate", cells["hit rate"], f"of a possible {cells['ceiling']}"),
        ("reported", cells["reported"], "by the provider"),
        ("change", cells["change"], f"points from {cells['baseline']}"),
        ("tokens lost", cells["tokens lost"], f"of {suite.tokens.total:,} sent"),
    ]
    return tag(
        "div.figures",
        (tag("div", tag("span", name), tag("b", value), tag("span", more)) for name, value, more in shown if value),
    )


def _causes(causes: Sequence[Cause], anchors: dict[int, str]) -> Iterator[Html]:
    cards = []
    for at, cause in enumerate(causes):
        finding = cause.finding
        links = [tag("a", run.name, href=f"#{anchors[id(run)]}") for run in cause.runs]
        reach = tag("span.reach", wording.counted(cause.runs) if cause.runs else "whole suite")
        cards.append(
            tag(
                f"details.finding.{finding.severity}",
                tag("summary", _title(finding), reach),
                _explanation(finding, [tag("dt", "in"), tag("dd.links", links)] if links else []),
                open=at < _OPEN and finding.severity == "error",
            )
        )
    if cards:
        yield tag("h2", "Findings")
        yield from cards[:_CAUSES]
    if rest := causes[_CAUSES:]:
        yield tag("details.rest", tag("summary", overview.omitted(rest)), cards[_CAUSES:])


def _title(finding: Finding) -> list[Html]:
    return [
        tag("span.rule", "accepted: " * bool(finding.accepted) + finding.rule, title=finding.severity),
        tag("span.message", _prose(wording.headline(finding))),
    ]


def _prose(text: str) -> Iterator[str]:
    """What stands in backticks is code, and so are the lines after the first, which are there to be pasted."""
    first, _, rest = text.partition("\n")
    for at, part in enumerate(re.split("`([^`]+)`", first)):
        yield tag("code", part) if at % 2 else part
    if rest:
        yield tag("pre", rest)


def _explanation(finding: Finding, more: Sequence[Html] = ()) -> Html:
    place = wording.position(finding)
    diff = [*([tag("div.place", place)] if place else []), *_diff(wording.excerpt(finding))]
    remarks = (
        part
        for label, text in wording.remarks(finding)
        for part in (tag("dt", label or "code"), tag("dd", _prose(text)))
    )
    return tag("div.explanation", [tag("div.diff", diff)] if diff else [], tag("dl", remarks, more))


def _diff(lines: Sequence[str]) -> Iterator[Html]:
    """Where one line replaces another, the characters that differ are marked."""
    removed, added = ([line[1:] for line in lines if line.startswith(sign)] for sign in "-+")
    for line in lines:
        name = {"-": "del", "+": "ins"}.get(line[:1], "div")
        if name != "div" and len(removed) == len(added) == 1:
            same = common_length(removed[0], added[0])
            start, stop = 1 + same, len(line) - common_length(removed[0][same:][::-1], added[0][same:][::-1])
            yield tag(name, line[:start], tag("mark", line[start:stop]), line[stop:])
        else:
            yield tag(name, line)


def _runs(ranked: Sequence[tuple[Run, Row]], suite: Row, anchors: dict[int, str]) -> Iterator[Html]:
    if not ranked:
        return
    headings = [name for name in overview.columns([*(row for _, row in ranked), suite]) if name != "baseline"]
    key = tag("span.key", (tag("span", tag(f"i.{kind}"), text) for kind, text in _KEY.items()))
    stretch = tag("label", Html('<input type="checkbox" id="stretch">'), "Stretch every bar to full width")
    yield tag("div.section", tag("h2", f"{wording.noun(run for run, _ in ranked).title()}s"), stretch)
    yield tag(
        "div.runs",
        tag("div.headings", key, (tag("span.figure", heading) for heading in headings)),
        (_run(run, row, headings, anchors[id(run)], unfolded=at < _OPEN) for at, (run, row) in enumerate(ranked)),
    )


def _run(run: Run, row: Row, headings: Sequence[str], anchor: str, *, unfolded: bool) -> Html:
    buttons, popovers = [], []
    badges: dict[int, list[Html]] = {}
    for at, finding in enumerate(run.findings):
        target = f"{anchor}-{at}"
        button = tag(f"button.rule.{finding.severity}", finding.rule, popovertarget=target)
        card = tag("div.title", _title(finding)), _explanation(finding)
        popovers.append(tag(f"div.finding.{finding.severity}", card, id=target, popover="auto"))
        buttons.append(button)
        for number in wording.hit_requests(finding):
            badges.setdefault(number, []).append(button)
    tokens, cells = row.tokens, row.cells()
    shares = (timeline.share(part, tokens.total) for part in (tokens.read, tokens.possible))
    summary = tag(
        "summary",
        tag(f"span.name.{_state(run.passed)}", run.name),
        tag("span.meter", style="--read:{};--possible:{}".format(*shares), title=wording.rates(tokens)),
        (tag("span.figure", cells[heading]) for heading in headings),
    )
    # A link to something inside a folded element unfolds it.
    about = tag("p.about", tag("span", run.mode if run.completed else "failed for its own reason"), buttons, id=anchor)
    return tag("details.run", summary, about, timeline.draw(run, badges), popovers, open=unfolded)
