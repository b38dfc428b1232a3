"""The report as one page. It has no script and loads nothing, and its own policy forbids both."""

from collections.abc import Iterator, Sequence
from importlib.resources import files
from os.path import commonprefix

from agentreplay.core.text import visible
from agentreplay.core.verdict import Finding, Run, Verdict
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
    body = tag(
        "main",
        tag("header", tag("p.brand", "agentreplay"), tag(f"h1.{_state(verdict.passed)}", outcome), _figures(suite)),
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
        ("change", cells["change"], f"points from a baseline of {cells['baseline']}"),
        ("tokens lost", cells["tokens lost"], f"on every run, of {suite.tokens.total:,} sent"),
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
    return [tag("span.rule", finding.rule, title=finding.severity), tag("span.message", wording.headline(finding))]


def _explanation(finding: Finding, more: Sequence[Html] = ()) -> Html:
    place = wording.place(finding)
    diff = [*([tag("div.place", place)] if place else []), *_diff(wording.excerpt(finding))]
    remarks = (
        part for label, text in wording.remarks(finding) for part in (tag("dt", label or "code"), tag("dd", text))
    )
    return tag("div.explanation", [tag("div.diff", diff)] if diff else [], tag("dl", remarks, more))


def _diff(lines: Sequence[str]) -> Iterator[Html]:
    """Where one line replaces another, the characters that differ are marked."""
    changed = [line[1:] for line in lines if line.startswith(("-", "+"))]
    paired = [line[0] for line in lines if line.startswith(("-", "+"))] == ["-", "+"]
    start = len(commonprefix(changed))
    end = len(commonprefix([text[start:][::-1] for text in changed]))
    for line in lines:
        name = {"-": "del", "+": "ins"}.get(line[:1], "div")
        if paired and name != "div":
            stop = len(line) - end
            yield tag(name, _piece(line[: start + 1]), tag("mark", _piece(line[start + 1 : stop])), line[stop:])
        else:
            yield tag(name, line)


def _piece(text: str) -> Html:
    """A space that ends a piece of a line does not end the line, so it stays a space."""
    kept = text.rstrip(" ")
    return Html(tag("span", visible(kept)) + " " * (len(text) - len(kept)))


def _runs(ranked: Sequence[tuple[Run, Row]], suite: Row, anchors: dict[int, str]) -> Iterator[Html]:
    if not ranked:
        return
    headings = [name for name in overview.columns([*(row for _, row in ranked), suite]) if name != "baseline"]
    key = tag("span.key", (tag("span", tag(f"i.{kind}"), text) for kind, text in _KEY.items()))
    yield tag("h2", f"{wording.noun(run for run, _ in ranked).title()}s")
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
    about = tag("p.about", tag("span", run.mode if run.completed else "failed for a reason of its own"), buttons)
    return tag("details.run", summary, about, timeline.draw(run, badges), popovers, id=anchor, open=unfolded)
