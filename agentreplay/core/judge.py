"""From a trace to a run's result: findings with the user's exemptions applied, and each request's figures."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal

from agentreplay.core.call import Allowance
from agentreplay.core.lineage import Step
from agentreplay.core.rules import CHECKS, RULES, gates
from agentreplay.core.rules.layering import MISPLACED_LAYER
from agentreplay.core.rules.unchecked import UNUSED_DECLARATION
from agentreplay.core.trace import Trace
from agentreplay.core.verdict import SEVERITIES, Finding, RequestResult, Run, Severity, Tokens

Levels = Mapping[str, Severity | Literal["off"]]


def judge(name: str, trace: Trace, allowances: Sequence[Allowance], levels: Levels) -> Run:
    hits = [finding for check in CHECKS for finding in check(trace)]
    lost: Counter[int | None] = Counter()
    for hit in hits:
        if hit.rule != MISPLACED_LAYER.id:  # its loss falls on other runs
            lost[hit.request] = max(lost[hit.request], hit.lost_tokens)
    return Run(
        name=name,
        requests=[_result(trace, step, lost[step.number]) for step in trace.steps],
        findings=relevel(_merged(_allowed(hits, allowances)), levels),
        best_effort=any(step.prompt.model.best_effort for step in trace.steps),
    )


def relevel(findings: Iterable[Finding], levels: Levels) -> list[Finding]:
    """Apply the user's severities. A finding that its rule has already excused stays a note."""
    kept = []
    for finding in findings:
        level = levels.get(finding.rule, finding.severity)
        if level != "off":
            if finding.severity == RULES[finding.rule].level:
                finding.severity = level
            kept.append(finding)
    # A low hit rate is a symptom, so it comes after its causes.
    return sorted(kept, key=lambda f: (SEVERITIES.index(f.severity), RULES[f.rule] in gates.RULES, f.request or 0))


def _allowed(hits: list[Finding], allowances: Sequence[Allowance]) -> Iterator[Finding]:
    for allowance in allowances:
        matching = [hit for hit in hits if hit.rule == allowance.rule and hit.severity == RULES[hit.rule].level]
        for hit in matching[: allowance.times]:
            hit.severity, hit.help, hit.notes = "note", "", [f"allowed: {allowance.reason}"]
        if not any(hit.rule == allowance.rule for hit in hits):
            yield UNUSED_DECLARATION.finding(f"`{allowance.rule}` is allowed, but nothing breaks it")
    yield from hits


def _merged(hits: Iterable[Finding]) -> Iterable[Finding]:
    """One finding for each cause, however many requests it hit."""
    causes: dict[object, Finding] = {}
    for hit in hits:
        area = re.sub(r"^(tools|messages|input)\b.*", r"\1", hit.path) if hit.path else hit.message
        first = causes.setdefault((hit.rule, hit.severity, area), hit)
        if first is not hit:
            first.requests += [number for number in hit.requests if number not in first.requests[-1:]]
            first.lost_tokens += hit.lost_tokens
            first.clock_reads = [line for line in first.clock_reads if line in hit.clock_reads] or first.clock_reads
            if hit.message != first.message and len(first.notes) < 3:
                first.notes.append(f"request {hit.request}: {hit.message}")
    return causes.values()


def _result(trace: Trace, step: Step, lost: int) -> RequestResult:
    outcome, usage, divergence = trace.outcomes[step], step.call.reply.usage, trace.divergences.get(step)
    layers, covered = [], 0
    if outcome.total:
        for layer in trace.layers(step):
            end = min(max(trace.size(step, layer.blocks[-1]), covered), outcome.total)
            layers.append((layer.name, end - covered))
            covered = end
        layers.append(("messages", outcome.total - covered))
    return RequestResult(
        number=step.number,
        conversation=step.conversation,
        role=step.role,
        parent=step.parent.number if step.parent else None,
        model=step.prompt.model.name,
        vendor=step.prompt.model.vendor,
        total_tokens=outcome.total,
        read_tokens=outcome.read,
        write_tokens=outcome.written,
        possible_tokens=min(outcome.read + lost, outcome.total),
        estimated=outcome.estimated and not step.call.failed,
        reported=Tokens(usage.total, usage.read, usage.written) if usage and not step.call.recorded else None,
        layers=layers,
        breakpoints=[trace.size(step, mark.prefix) for mark in step.prompt.breakpoints] if outcome.total else [],
        broke_at=trace.size(step, divergence.shared) if divergence and not divergence.transient else None,
    )
