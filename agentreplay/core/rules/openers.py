"""What it means when a conversation's first request loses text that another had sent: a fault, a release, another
agent, or chance."""

from __future__ import annotations

from collections import Counter, defaultdict

from agentreplay.core.cache.loss import Loss
from agentreplay.core.conversations.step import Step, replaces_system, system_text
from agentreplay.core.model.policy import SIGNIFICANT
from agentreplay.core.model.prompt import Kind, Prefix, Prompt, Tier
from agentreplay.core.overlap import PASSAGE, overlap
from agentreplay.core.rules.releases import releases
from agentreplay.core.rules.rule import Case
from agentreplay.core.trace import Trace

_AGENTS = 5  # more prompts than this around one text, each used once, are the work of a value that varies
_AGAIN = 0.9  # of what two requests share, for it to count as sent by a third


def opener_cases(trace: Trace) -> dict[Step, Case]:
    """For each first request that loses something."""
    sources = {
        step: loss.source for step, loss in trace.losses.items() if loss.tokens and loss.source and not step.parent
    }
    if not sources:
        return {}
    heads = Counter(step.prompt.head for step in trace.openers())
    others = {step for step in sources if _is_other_agent(step, trace.losses[step])} - _varying(trace, sources, heads)
    cases = dict.fromkeys(sources, Case.LOSS) | dict.fromkeys(_by_chance(trace, sources, heads), Case.UNRELATED)
    cases |= dict.fromkeys(releases(trace).intersection(sources), Case.RELEASE)
    return cases | dict.fromkeys(others, Case.UNRELATED)


def _is_other_agent(step: Step, loss: Loss) -> bool:
    """Whether two requests were never meant to have one prompt: both their tools and their instructions differ, or
    their instructions have nothing in common."""
    assert loss.source
    assert loss.shared
    theirs, ours = loss.source.prompt, step.prompt
    if theirs.tool_names != ours.tool_names:
        return system_text(theirs) != system_text(ours)
    shared = (prefix.block for prefix in ours.backwards(loss.shared))
    shares_text = any(block.tier >= Tier.SYSTEM and block.kind is not Kind.PARAMS for block in shared)
    if shares_text:
        return False
    # Two long prompts on one subject use the same words, so only their lines tell them apart.
    smaller = min(_system_tokens(theirs), _system_tokens(ours))
    return 10 * loss.resent_system < smaller if smaller >= SIGNIFICANT / 4 else replaces_system(theirs, ours)


def _system_tokens(prompt: Prompt) -> float:
    blocks = (prefix.block for prefix in prompt.head.since())
    return sum(block.text_tokens for block in blocks if block.tier is Tier.SYSTEM) * prompt.model.density


def _varying(trace: Trace, sources: dict[Step, Step], heads: Counter[Prefix]) -> set[Step]:
    """The requests of each group that shares more than tools behind too many prompts for these to be agents."""
    first: dict[Step, Step] = {}
    groups: defaultdict[Step, list[Step]] = defaultdict(list)
    for step, source in sources.items():
        if (loss := trace.losses[step]).behind and not loss.only_tools:
            first[step] = first.get(source, source)
            groups[first[step]].append(step)
    crowds = (
        steps
        for start, steps in groups.items()
        if sum(heads[step.prompt.head] == 1 for step in (start, *steps)) > _AGENTS
    )
    return {step for steps in crowds for step in steps}


def _by_chance(trace: Trace, sources: dict[Step, Step], heads: Counter[Prefix]) -> set[Step]:
    """The requests of each agent whose messages overlap now here and now there, as retrieved passages do.

    A fault costs nearly all of the agent's conversations something, or a third of them the same text each time.
    """
    groups: defaultdict[Prefix, list[Step]] = defaultdict(list)
    for step, source in sources.items():
        if trace.losses[step].behind and step.prompt.head is source.prompt.head:
            groups[step.prompt.head].append(step)

    def is_steady(step: Step) -> bool:
        source = sources[step]
        if (first := sources.get(source)) is None:
            return True
        return _shared(first, step) >= _AGAIN * min(_shared(first, source), _shared(source, step))

    def is_fault(head: Prefix) -> bool:
        later, losing = heads[head] - 1, groups[head]
        return 4 * len(losing) >= 3 * later or (3 * len(losing) >= later and 3 * sum(map(is_steady, losing)) >= later)

    return {step for head, steps in groups.items() if not is_fault(head) for step in steps}


def _shared(earlier: Step, later: Step) -> float:
    old, new = ([prefix.block for prefix in step.prompt.history.since()] for step in (earlier, later))
    return overlap(old, new, 1, PASSAGE).tokens
