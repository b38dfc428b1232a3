"""Telling a release, which changes the prompt once, from a value that keeps changing it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from statistics import median_low

from agentreplay.core.conversations.step import Step
from agentreplay.core.model.prompt import Prefix, Prompt, Tier
from agentreplay.core.trace import Trace

_APART = 3600  # seconds between releases
_HOTFIX = 600  # seconds, if only one other is that near

Version = Hashable
"""A prompt up to the first block in which it differs from another."""


def releases(trace: Trace) -> set[Step]:
    """The requests that lose text, or that break, because one version of the prompt gives way to another for good."""
    if sum(step.parent is None for step in trace.steps) <= 2:
        return set()
    changes = {step: change for step in trace.steps if (change := _change(trace, step))}
    versions = {version for change in changes.values() for version in change}
    opening: defaultdict[Version, list[int]] = defaultdict(list)
    for step in (step for step in trace.steps if changes and step.parent is None and not step.call.failed):
        for version in versions.intersection(map(step.prompt.key, step.prompt.backwards(step.prompt.end))):
            opening[version].append(step.number)
    began: defaultdict[Version, dict[Hashable, float]] = defaultdict(dict)  # when each change to or from it came
    for step, (old, new) in changes.items():
        for version in (old, new):
            began[version].setdefault(frozenset((old, new)), trace.uses[step].time)

    def is_release(old: Version, new: Version) -> bool:
        """Both open conversations, one of them several. The old one dies out, and no run of others comes with it."""
        if not (opening[old] and opening[new]) or len(opening[old]) + len(opening[new]) <= 2:
            return False
        old, new = sorted((old, new), key=lambda version: opening[version][0])
        times = began[old] | began[new]
        own = times.pop(frozenset((old, new)))
        near = [gap for time in times.values() if (gap := abs(time - own)) <= _APART]
        return opening[old][-1] < median_low(opening[new]) and (not near or (len(near) == 1 and near[0] >= _HOTFIX))

    released = {change for change in set(changes.values()) if is_release(*change)}
    return {step for step, change in changes.items() if change in released}


def _change(trace: Trace, step: Step) -> tuple[Version, Version] | None:
    loss = trace.losses[step]
    if step.parent is None and loss.tokens and loss.source and loss.shared:
        before, shared = loss.source.prompt, loss.shared
    elif step.parent and step.role == "turn" and (found := trace.divergence(step)) and found.tier is not Tier.MESSAGES:
        before, shared = step.parent.prompt, found.shared
    else:
        return None
    return _version(before, shared), _version(step.prompt, shared)


def _version(prompt: Prompt, shared: Prefix) -> Version:
    place = prompt.index(shared) + 1
    end = prompt.head if place <= prompt.index(prompt.head) else prompt.end
    following = (prefix for prefix in prompt.backwards(end) if prompt.index(prefix) == place)
    return prompt.key(next(following, prompt.end))
