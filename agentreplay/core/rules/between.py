"""Loss between conversations: shared text that no breakpoint ends, or that comes behind text that varies."""

from __future__ import annotations

from collections.abc import Iterator

from agentreplay.core.conversations.step import Step
from agentreplay.core.divergence import Divergence, diverge
from agentreplay.core.model.policy import Entries
from agentreplay.core.model.prompt import Tier
from agentreplay.core.overlap import PASSAGE
from agentreplay.core.rules import unstable
from agentreplay.core.rules.breakpoints import MISPLACED_BREAKPOINT, unmarked
from agentreplay.core.rules.breaks import PARAMS_CHANGED
from agentreplay.core.rules.openers import opener_cases
from agentreplay.core.rules.rule import Case, Claim, Rule
from agentreplay.core.trace import Trace
from agentreplay.core.volatile import common_length

UNEXPLAINED_LOSS = Rule(
    "unexplained-loss",
    "error",
    summary="Text is sent again and not read from the cache, and no other rule names the cause.",
    why="The loss is measured before any rule runs, so a cause that has no name costs the same. Most often something "
    "changes ahead of text that several requests share.",
    bad='user(f"{latest_steps}\\n{question}")  # the oldest step is dropped each time',
    good="[*earlier_steps, user(question)]  # only appended to",
    fix="send the text that requests share first and unchanged, and end it with a breakpoint",
)
RULES = (UNEXPLAINED_LOSS,)


def check(trace: Trace) -> Iterator[Claim]:
    for step, case in opener_cases(trace).items():
        loss = trace.losses[step]
        assert loss.source
        if not (loss.behind and (found := diverge(loss.source.prompt, step.prompt))):
            yield from unmarked(trace, step, case)
            continue
        rule, message, help_ = _name(trace, step, found)
        yield rule.claim(
            message,
            step,
            Case.UNRELATED if found.in_params else case,
            found.change,
            lost_tokens=loss.tokens,
            help=help_,
            clock_reads=list(step.call.clock_reads) if rule is unstable.TIMESTAMP_LEAK else [],
            notes=[f"compared with request {loss.source.number}"],
        )


def unexplained(trace: Trace, step: Step, tokens: int) -> Claim:
    source = trace.losses[step].source
    assert source
    notes = [f"compared with request {source.number}"]
    message = "text that is sent again is not read from the cache"
    return UNEXPLAINED_LOSS.claim(message, step, Case.LOSS, lost_tokens=tokens, notes=notes)


def _name(trace: Trace, step: Step, divergence: Divergence) -> tuple[Rule, str, str]:
    """The rule, the message and the help. How the text looks chooses among these, and never whether there is one."""
    change, in_head = divergence.change, divergence.tier is not Tier.MESSAGES
    if divergence.in_params:
        return PARAMS_CHANGED, f"{divergence.subject} differs between conversations", PARAMS_CHANGED.fix
    old, new = change.old or "", change.new or ""
    ends_differently = not change.is_json and common_length(old, new) > max(min(len(old), len(new)) / 2, PASSAGE)
    whole_blocks = trace.uses[step].policy.entries is not Entries.AT_EVERY_TOKEN
    if ends_differently and whole_blocks and divergence.verb == "changed" and not (in_head and change.volatility):
        block = change.path.removesuffix(".text")
        help_ = f"split {block} where the requests part, and put a marker on the shared half"
        return MISPLACED_BREAKPOINT, "requests share the start of a block, and blocks are cached only whole", help_
    if in_head or change.volatility:
        rule, message = unstable.name(change.volatility or "value", divergence, "conversations")
        return rule, message, rule.fix
    return UNEXPLAINED_LOSS, "a message differs ahead of text that requests share", UNEXPLAINED_LOSS.fix
