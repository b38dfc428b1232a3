"""Arranging a run's requests into conversations and the branches off them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from agentreplay.core.conversations.cuts import drops_most, find_cuts
from agentreplay.core.conversations.lineage import Lineage
from agentreplay.core.conversations.restarts import Links
from agentreplay.core.conversations.step import Evidence, Step, replaces_system
from agentreplay.core.model.call import Call
from agentreplay.core.model.prompt import Purpose


def arrange(calls: Sequence[Call]) -> list[Step]:
    """Give each request its parent, its role and its conversation's name. No prompt's wording plays a part."""
    lineage = Lineage()
    steps = [lineage.add(call) for call in calls]
    links = Links(steps)
    for step in steps:
        links.add(step)
    _find_forks(steps)
    for step in steps:
        step.root = step.parent.root if step.parent else step
    find_cuts(steps)
    _name(steps)
    return steps


def _find_forks(steps: list[Step]) -> None:
    """Of the requests that follow one parent, one carries the conversation on, and the rest are forks."""
    last_descendant: dict[Step, int] = {}
    for step in reversed(steps):
        last_descendant[step] = max((last_descendant[child] for child in step.children), default=step.number)

    for parent in steps:
        candidates = []
        for child in parent.children:
            if _is_side_request(child, parent):
                child.role = child.declared or "fork"
            else:
                candidates.append(child)
        candidates.sort(key=lambda c: (bool(c.children) or c.prompt.head is parent.prompt.head, last_descendant[c]))
        for child in candidates[:-1]:
            if parent.parent is None and _part_at_once(child, candidates[-1]):
                child.follow(None)
            elif child.declared or not _edits(child, parent):
                child.role = child.declared or "fork"


def _is_side_request(step: Step, parent: Step) -> bool:
    if step.evidence is not Evidence.HISTORY:
        return step.evidence is not Evidence.RESTART
    if step.prompt.purpose is Purpose.COMPACT:
        return True
    if not step.declared:
        return not step.children and replaces_system(parent.prompt, step.prompt)
    if step.call.fork == parent.call.fork:
        return step.summarises and not step.children and parent.role == "turn"
    if step.declared == "fork" or step.prompt.head is not parent.prompt.head:
        return True
    # A compaction needs no summary call, so what it covers may be the conversation's own turns.
    return not step.children and (step.summarises or not drops_most(step))


def _part_at_once(one: Step, other: Step) -> bool:
    """Whether two requests share a first request and no answer to it, as two conversations that open alike do."""
    shared = one.prompt.history.shared_with(other.prompt.history)
    return one.prompt.head is other.prompt.head and not any(prefix.block.from_model for prefix in shared.backwards())


def _edits(step: Step, parent: Step) -> bool:
    """Whether a request changes a message of its parent's and keeps a later one."""
    old, new = parent.prompt.history, step.prompt.history
    depth = old.shared_with(new).depth
    kept = {prefix.block for prefix in new.since(depth)}
    return any(prefix.block in kept for prefix in old.since(depth))


def _name(steps: list[Step]) -> None:
    """`main` is the conversation that sends the most tokens."""
    sizes: dict[Step, float] = {}
    for step in steps:
        if step.root.opens:
            sizes[step.root] = sizes.get(step.root, 0) + step.prompt.estimated_total
    main = max(sizes, key=sizes.__getitem__, default=None)
    names = {root: f"conversation-{at}" for at, root in enumerate((root for root in sizes if root is not main), 2)}

    taken: Counter[str] = Counter()
    for step in steps:
        if step.opens:
            step.conversation = names.get(step, "main")
        elif step.parent and step.role in ("fork", "compaction"):
            name = f"{step.parent.conversation}/{step.call.fork.name if step.call.fork else step.role}"
            taken[name] += 1
            step.conversation = name if taken[name] == 1 else f"{name}-{taken[name]}"
        elif step.parent:
            step.conversation = step.parent.conversation

    # A failed or pre-warming request is listed with the request that it was a prelude to.
    following = "main"
    by_history: dict[object, str] = {}
    for step in reversed(steps):
        if step.conversation:
            following = by_history[step.prompt.history] = step.conversation
        else:
            step.conversation = by_history.get(step.prompt.history, following)
