"""The phrases that the formats share, so that all of them say the same."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby

from agentreplay.core.model.finding import Finding
from agentreplay.core.model.verdict import Run, Tokens, Verdict, percent
from agentreplay.core.rules.unchecked import UNCHECKED_REQUEST
from agentreplay.core.text import count


def outcome(verdict: Verdict) -> str:
    """`failed: 2 of 5 tests`. Whatever was seen and not checked is named, so that a pass claims no more than it may."""
    if verdict.passed:
        checked = sum(bool(run.tokens.total) for run in verdict.runs)
        result = f"passed: {count(checked, noun(verdict.runs))} checked"
    else:
        failed = sum(not run.passed for run in verdict.runs)
        reasons = [f"{failed:,} of {counted(verdict.runs)}"] if failed else []
        reasons += dict.fromkeys(finding.rule for finding in verdict.findings if finding.severity == "error")
        result = f"failed: {', '.join(reasons)}"
    findings = [*verdict.findings, *(finding for run in verdict.runs for finding in run.findings)]
    if accepted := sum(bool(finding.accepted) for finding in findings):
        result += f", {count(accepted, 'finding')} accepted"
    apis = sum((Counter(run.unmodelled) for run in verdict.runs), Counter[str]())
    unchecked = [f"{count(number, 'request')} to {api}" for api, number in apis.most_common()]
    if any(finding.rule == UNCHECKED_REQUEST.id for finding in verdict.findings):
        unchecked.append("calls outside a test")
    return result + f", {' and '.join(unchecked)} not checked" * bool(unchecked)


def noun(runs: Iterable[Run]) -> str:
    kinds = {"file" if run.mode == "file" else "test" for run in runs}
    return kinds.pop() if len(kinds) == 1 else "run"


def counted(runs: Sequence[Run]) -> str:
    return count(len(runs), noun(runs))


def rates(tokens: Tokens) -> str:
    return f"hit rate {percent(tokens.hit_rate)} of a possible {percent(tokens.ceiling)}"


def headline(finding: Finding) -> str:
    numbers = sorted(hit_requests(finding))
    if not numbers:
        return finding.message
    stretches = [[number for _, number in group] for _, group in groupby(enumerate(numbers), lambda p: p[1] - p[0])]
    spans = ", ".join(f"{each[0]}-{each[-1]}" if len(each) > 1 else str(each[0]) for each in stretches[:5])
    rest = sum(map(len, stretches[5:]))
    return f"{finding.message} (request{'s' * (len(numbers) > 1)} {spans}{f' and {rest:,} more' * bool(rest)})"


def hit_requests(finding: Finding) -> set[int]:
    return {number for number in (finding.request, *finding.requests) if number is not None}


def label(finding: Finding) -> str:
    return "accepted" if finding.accepted else finding.severity


def position(finding: Finding) -> str | None:
    return f"{finding.path}, line {finding.line}" if finding.path and finding.line else finding.path


def excerpt(finding: Finding) -> list[str]:
    """The space after the sign of an empty line is not prompt text, and must not be shown as a trailing one."""
    return [text.rstrip(" ") if len(text) <= 2 else text for text in finding.excerpt]


def remarks(finding: Finding) -> list[tuple[str, str]]:
    """What follows the excerpt, each with its label. The lines of code have none."""
    labelled = [("cost", cost(finding)), ("", _origin(finding)), *(("note", note) for note in finding.notes)]
    return [(name, text) for name, text in [*labelled, ("accepted", finding.accepted), ("help", finding.help)] if text]


def cost(finding: Finding) -> str:
    if not finding.lost_tokens:
        return ""
    tokens = f"about {count(round(finding.lost_tokens, 3 - len(str(finding.lost_tokens))), 'token')}"
    if finding.one_off:
        return f"{tokens} written again, paid once when this change ships{_price(finding.dollars, '')}"
    return f"{tokens} written again instead of read{_price(finding.dollars, ' a run')}"


def _price(dollars: float | None, period: str) -> str:
    if dollars is None:
        return ""
    return f" (under $0.01{period})" if dollars < 0.01 else f" (${dollars:,.2f}{period})"


def _origin(finding: Finding) -> str:
    parts = []
    if reads := finding.clock_reads:
        parts.append(f"clock read at {'one of ' * (len(reads) > 1)}{', '.join(reads)}")
    elif finding.written_at:
        parts.append(f"text written at {finding.written_at}")
    if finding.sent_from:
        parts.append(f"request sent from {finding.sent_from}")
    return ", ".join(parts)


def tally(findings: Iterable[Finding]) -> str:
    """`12 tools-changed, 1 cold-fork`"""
    return ", ".join(f"{number:,} {rule}" for rule, number in Counter(f.rule for f in findings).most_common())


def shorten(text: str, width: int) -> str:
    """Cut out the middle, keeping more of the end, where node ids and paths differ."""
    if len(text) <= width:
        return text
    head = (width - 3) // 4
    return f"{text[:head]}...{text[head + 3 - width :]}"
