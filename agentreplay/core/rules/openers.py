"""What it means when a conversation's first request loses text that another had sent: a fault, a release, or
another agent."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable

from agentreplay.core.cache.loss import Loss
from agentreplay.core.conversations.step import Step, replaces_system, system_text
from agentreplay.core.model.prompt import Kind, Prefix, Prompt, Tier
from agentreplay.core.rules.rule import Case
from agentreplay.core.trace import Trace

_RELEASES_APART = 3600  # seconds

Version = Hashable
"""A prompt up to the first block in which it differs from another."""


def opener_cases(trace: Trace) -> dict[Step, Case]:
    """For each first request that loses something."""
    changes: dict[Step, tuple[Version, Version]] = {}
    involving: defaultdict[Version, list[Step]] = defaultdict(list)
    for step, loss in trace.losses.items():
        if step.parent is None and loss.tokens and loss.source and loss.shared:
            changes[step] = _version(loss.source.prompt, loss.shared), _version(step.prompt, loss.shared)
            for version in changes[step]:
                involving[version].append(step)
    opening: defaultdict[Version, list[Step]] = defaultdict(list)
    for step in (step for step in trace.steps if changes and step.parent is None and not step.call.failed):
        for version in involving.keys() & map(step.prompt.key, step.prompt.backwards(step.prompt.end)):
            opening[version].append(step)

    def is_release(step: Step) -> bool:
        """One version follows another for good, one of them serves several conversations, and no third comes soon."""
        (old, new), uses = changes[step], trace.uses
        others = (other for version in (old, new) for other in involving[version] if other is not step)
        return (
            len(opening[old]) + len(opening[new]) > 2
            and opening[old][-1].number < step.number
            and all(abs(uses[other].time - uses[step].time) > _RELEASES_APART for other in others)
        )

    return {
        step: Case.OTHER_AGENT
        if _is_other_agent(step, trace.losses[step])
        else Case.RELEASE
        if is_release(step)
        else Case.LOSS
        for step in changes
    }


def _version(prompt: Prompt, shared: Prefix) -> Version:
    following = (prefix for prefix in prompt.backwards(prompt.end) if prompt.index(prefix) == prompt.index(shared) + 1)
    return prompt.key(next(following, prompt.end))


def _is_other_agent(step: Step, loss: Loss) -> bool:
    """Whether two requests were never meant to have one prompt: both their tools and their instructions differ, or
    they have nothing but tools in common."""
    assert loss.source
    assert loss.shared
    theirs, ours = loss.source.prompt, step.prompt
    if theirs.tool_names != ours.tool_names:
        return system_text(theirs) != system_text(ours)
    shared = (prefix.block for prefix in ours.backwards(loss.shared))
    shares_text = any(block.tier >= Tier.SYSTEM and block.kind is not Kind.PARAMS for block in shared)
    return not shares_text and (loss.only_tools or not loss.behind) and replaces_system(theirs, ours)
