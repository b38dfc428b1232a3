"""Explaining: the rules name the cause of each measured loss. A family of rules is one module."""

from collections.abc import Iterator

from msgspec import structs

from agentreplay.core.rules import between, breakpoints, breaks, forks, gates, layering, uncertain, unchecked, unstable
from agentreplay.core.rules.rule import Case, Claim, Rule
from agentreplay.core.trace import Trace

# Where two rules could explain a loss, the earlier one does.
_CHECKS = (breaks.check, forks.check, breakpoints.check, between.check, layering.check, uncertain.check)
RULES: dict[str, Rule] = {
    rule.id: rule
    for family in (breaks, unstable, forks, breakpoints, between, layering, gates, uncertain, unchecked)
    for rule in family.RULES
}


def can_be_allowed(rule: str) -> bool:
    """Only a rule about requests can."""
    return RULES[rule] not in (*gates.RULES, *unchecked.RULES, layering.LAYER_CHANGED)


def explain(trace: Trace) -> Iterator[Claim]:
    """Every lost token is claimed exactly once, so the findings add up to the measured loss."""
    unclaimed = {step.number: loss.tokens for step, loss in trace.losses.items()}
    for claim in (claim for check in _CHECKS for claim in check(trace)):
        number, wanted = claim.payer or claim.finding.request, claim.finding.lost_tokens
        if number is None or not wanted:
            yield claim
            continue
        tokens = min(wanted, unclaimed[number])
        unclaimed[number] -= tokens
        if tokens or claim.case is Case.BREAK:  # a break stands at any size, and all else only for its loss
            yield structs.replace(claim, finding=structs.replace(claim.finding, lost_tokens=tokens))
    for step in trace.steps:
        if tokens := unclaimed[step.number]:
            yield between.unexplained(trace, step, tokens)
