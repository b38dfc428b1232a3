"""Deciding: the one place that gives findings their severity, and so says what fails.

It applies the table of cases, then the user's allowances and levels, merges what has one cause, and adds prices.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Literal

from msgspec import Struct, structs

from agentreplay.core.model.call import Allowance
from agentreplay.core.model.finding import SEVERITIES, Finding, Severity
from agentreplay.core.model.policy import SIGNIFICANT
from agentreplay.core.model.verdict import Mode, Run
from agentreplay.core.prices import Prices, priced
from agentreplay.core.rules import RULES, can_be_allowed, gates, unstable
from agentreplay.core.rules.breakpoints import INVALID_BREAKPOINT
from agentreplay.core.rules.layering import LAYER_CHANGED
from agentreplay.core.rules.rule import Case, Claim
from agentreplay.core.rules.unchecked import UNUSED_DECLARATION
from agentreplay.core.text import Hide

Levels = Mapping[str, Severity | Literal["off"]]

_ALLOW = 'or, if it is meant: @pytest.mark.agent_replay(allow={"%s": "the reason"})'
_OTHER_MESSAGES = 3  # listed under a merged finding
_AREA = re.compile(r"^(tools|messages|input)\b.*")  # within which the place of one cause moves from turn to turn


class Terms(Struct, frozen=True):
    """What the user has asked for."""

    levels: Levels = {}
    allowances: Sequence[Allowance] = ()


def decide(
    run: Run, claims: Iterable[Claim | Finding], terms: Terms, *, hide: Hide = str, prices: Prices | None = None
) -> Run:
    """The run with these added to its findings. Those that it has already keep their severity."""
    weighed = _weighed([claim if isinstance(claim, Claim) else Claim(claim) for claim in claims], run.mode)
    findings = [*run.findings, *_levelled(_merged(_allowed(weighed, terms.allowances), hide), terms.levels)]
    if any(finding.severity == "error" and RULES.get(finding.rule) in unstable.RULES for finding in findings):
        # A leak is why the layer differs from its snapshot, and updating the snapshot would be no remedy.
        findings = [finding for finding in findings if finding.rule != LAYER_CHANGED.id]
    return structs.replace(run, findings=sorted(priced(findings, run, prices) if prices else findings, key=_rank))


def decide_for_suite(findings: Iterable[Finding], levels: Levels) -> list[Finding]:
    return decide(Run(name=""), findings, Terms(levels)).findings


def _severity(claim: Claim, mode: Mode, lost: int) -> Severity:
    """`lost` is what the whole run loses to the claim's rule."""
    level, in_test = claim.finding.severity, mode != "file"
    match claim.case:
        case Case.BREAK:  # a test is smaller than production, so there the size proves nothing
            return level if in_test or lost else "note"
        case Case.RELEASE_BREAK:
            return level if in_test else "note"
        case Case.UNDECLARED:
            return level if mode in ("replayed", "recorded", "faked") else "note"
        case Case.LOSS:
            return level if lost >= SIGNIFICANT else "note"
        case Case.RELEASE:
            return level if lost >= SIGNIFICANT and in_test else "note"
        case Case.UNRELATED:
            return "warning" if lost >= SIGNIFICANT else "note"
        case Case.HARMLESS:
            return "note"
    return level


def _weighed(claims: list[Claim], mode: Mode) -> list[Claim]:
    def group(claim: Claim) -> Hashable:
        case = Case.LOSS if claim.case is Case.RELEASE and mode != "file" else claim.case
        return claim.finding.rule, case

    lost: Counter[Hashable] = Counter()
    for claim in claims:
        lost[group(claim)] += claim.finding.lost_tokens
    weighed = []
    for claim in claims:
        severity, finding = _severity(claim, mode, lost[group(claim)]), claim.finding
        if claim.case in (Case.RELEASE, Case.RELEASE_BREAK) and mode == "file":
            message = f"the prompt changed once and stayed: {finding.message}"
            finding = structs.replace(finding, message=message, help="", one_off=True)
        elif severity == "note" and claim.case is Case.UNDECLARED:
            finding = structs.replace(finding, help="")
        elif severity == "error" and mode != "file" and claim.case is not Case.UNDECLARED and _may_be_meant(finding):
            finding = structs.replace(finding, help=f"{finding.help}\n{_ALLOW % finding.rule}")
        weighed.append(structs.replace(claim, finding=structs.replace(finding, severity=severity)))
    return weighed


def _may_be_meant(finding: Finding) -> bool:
    return can_be_allowed(finding.rule) and finding.rule != INVALID_BREAKPOINT.id  # the provider would refuse that


def _allowed(claims: list[Claim], allowances: Sequence[Allowance]) -> list[Claim]:
    claims, unused = list(claims), []
    for allowance in allowances:
        matching = [at for at, claim in enumerate(claims) if claim.finding.rule == allowance.rule]
        for at in [at for at in matching if _at_own_level(claims[at].finding)][: allowance.times]:
            notes = [f"allowed: {allowance.reason}"]
            allowed = structs.replace(claims[at].finding, severity="note", help="", notes=notes)
            claims[at] = structs.replace(claims[at], finding=allowed)
        if not (matching or allowance.optional):
            message = f"`{allowance.rule}` is allowed, but nothing breaks it"
            unused.append(Claim(UNUSED_DECLARATION.finding(message, place=allowance.rule)))
    return [*unused, *claims]


def _merged(claims: list[Claim], hide: Hide) -> list[Finding]:
    """One finding for each cause, however many requests it concerns."""
    causes: dict[Hashable, list[Claim]] = {}
    for claim in claims:
        finding = claim.finding
        area = _AREA.sub(r"\1", finding.path) if finding.path else finding.message
        cause = (finding.rule, finding.severity, claim.case, area)
        causes.setdefault(cause if finding.request and not finding.excerpt else id(claim), []).append(claim)
    return [_as_one(group, hide) for group in causes.values()]


def _as_one(claims: list[Claim], hide: Hide) -> Finding:
    first, *rest = (claim.finding for claim in claims)
    clock_reads = first.clock_reads
    for finding in rest:
        clock_reads = [line for line in clock_reads if line in finding.clock_reads] or clock_reads
    others = [f"request {other.request}: {other.message}" for other in rest if other.message != first.message]
    return structs.replace(
        first,
        requests=list(dict.fromkeys(number for claim in claims for number in claim.finding.requests)),
        excerpt=change.excerpt(hide) if (change := claims[0].change) else first.excerpt,
        lost_tokens=sum(claim.finding.lost_tokens for claim in claims),
        clock_reads=clock_reads,
        notes=[*first.notes, *others[:_OTHER_MESSAGES]],
    )


def _levelled(findings: list[Finding], levels: Levels) -> list[Finding]:
    """A finding that the table or an allowance has lowered stays where it is."""
    return [
        structs.replace(finding, severity=level) if level and _at_own_level(finding) else finding
        for finding in findings
        if (level := levels.get(finding.rule)) != "off"
    ]


def _at_own_level(finding: Finding) -> bool:
    return finding.severity == RULES[finding.rule].level


def _rank(finding: Finding) -> tuple[int, bool, int]:
    """A low hit rate is a symptom, so it comes after its causes."""
    return SEVERITIES.index(finding.severity), RULES.get(finding.rule) in gates.RULES, finding.request or 0
