"""Every rule. A family of rules is one module, with its explanations in `RULES` and its `check` beside them."""

from agentreplay.core.rules import breakpoints, breaks, doubts, forks, gates, layering, unchecked, unstable

CHECKS = (breaks.check, unstable.check, forks.check, breakpoints.check, layering.check, doubts.check)
RULES = {
    rule.id: rule
    for family in (breaks, unstable, forks, breakpoints, layering, gates, doubts, unchecked)
    for rule in family.RULES
}
