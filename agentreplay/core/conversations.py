"""Arranging a run's requests into conversations and the branches off them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from agentreplay.core.call import Call
from agentreplay.core.lineage import DISTINCT, Lineage, Step, anchors
from agentreplay.core.prompt import Kind, Prompt, Purpose, Tier
from agentreplay.core.volatile import resemblance

_ASKS_FOR_SUMMARY = re.compile(r"summar|compact|condense|recap", re.IGNORECASE)
_SUMMARY = 100  # characters: more than a title, or a note that messages were dropped


def arrange(calls: Sequence[Call]) -> list[Step]:
    """Give each request its parent, its role and its conversation's name."""
    lineage = Lineage()
    steps = [lineage.add(call) for call in calls]
    _attach_declared(steps)
    _find_forks(steps)
    _name(steps)
    return steps


def asks_for_summary(step: Step) -> bool:
    if step.role == "compaction":
        return True
    newest = step.prompt.newest_message()
    return bool(newest) and newest[-1].kind is Kind.TEXT and bool(_ASKS_FOR_SUMMARY.search(newest[-1].content, 0, 2000))


def holds_summary(step: Step, side_calls: Sequence[Step]) -> bool:
    """A request has swapped old messages for the answer to one of these calls, however that was asked for."""
    assert step.parent
    old, new = step.parent.prompt.history, step.prompt.history
    depth = old.shared_with(new).depth
    kept = {prefix.block for prefix in old.since(depth)}
    fresh = takewhile(lambda block: block not in kept, (prefix.block for prefix in new.since(depth)))
    text = "\n".join(block.content for block in fresh if block.kind is Kind.TEXT)
    # Where the answer is not on record, any text of a summary's length has to do.
    return new.depth < old.depth and len(text) >= _SUMMARY and any(_telling_line(call) in text for call in side_calls)


def _telling_line(step: Step) -> str:
    """What to know a request's answer by when it is quoted. Empty if the answer is not on record."""
    lines = (line for anchor in anchors(step.call.reply.blocks) for line in anchor.splitlines())
    return max(lines, key=len, default="")[:200]


def _attach_declared(steps: list[Step]) -> None:
    """Link what content alone cannot: a declared fork that shares no history, and the restart after a compaction."""
    latest: Step | None = None
    quoting: dict[Step, Step] = {}  # first requests, with the compaction whose summary they hold
    unquoted: list[Step] = []
    openers = [step for step in steps if step.role == "turn" and step.parent is None]
    for step in steps:
        if step.role != "turn":
            continue
        if step.parent is None and (compaction := quoting.get(step) or _restarted(step, unquoted)):
            unquoted = [other for other in unquoted if other is not compaction]
            step.follow(compaction.parent or compaction)
            step.restarts = True
        elif step.parent is None and step.call.fork and latest:
            step.follow(_branching_point(latest, step.prompt))
        if step.declared == "compaction" and not step.restarts:
            later = (opener for opener in openers if opener.number > step.number and opener not in quoting)
            if len(line := _telling_line(step)) >= DISTINCT and (
                restart := next((o for o in later if _quotes(o, line)), None)
            ):
                quoting[restart] = step
            else:
                unquoted.append(step)
        if not step.declared or step.restarts:
            latest = step


def _branching_point(latest: Step, fork: Prompt) -> Step:
    opening = latest
    while opening.parent:
        opening = opening.parent
    return opening if fork.shared_with(opening.prompt) is opening.prompt.end else latest


def _quotes(step: Step, line: str) -> bool:
    """In the history, or in the system prompt, where a summary breaks the cache."""
    return any(line in prefix.block.content for prefix in step.prompt.backwards(step.prompt.end))


def _restarted(step: Step, compactions: list[Step]) -> Step | None:
    """Where no request holds its summary, a compaction is followed by the next fresh history like its own."""
    for compaction in reversed(compactions):
        parent = compaction.parent or compaction
        went_on = compaction.children or any(child.number > compaction.number for child in parent.children)
        if not went_on and not step.call.fork and not _replaces_system(parent.prompt, step.prompt):
            return compaction
    return None


def _find_forks(steps: list[Step]) -> None:
    """Of the requests that follow one parent, one carries the conversation on, and the rest are forks."""
    last_descendant: dict[Step, int] = {}
    for step in reversed(steps):
        last_descendant[step] = max((last_descendant[child] for child in step.children), default=step.number)

    for parent in steps:
        candidates = []
        for child in parent.children:
            if child.declared and not child.restarts and child.call.fork != parent.call.fork:
                child.role = child.declared
            elif child.prompt.purpose is Purpose.COMPACT:
                child.role = "compaction"
            elif not child.children and not child.restarts and _replaces_system(parent.prompt, child.prompt):
                child.role = "fork"
            else:
                candidates.append(child)
        ranked = sorted(
            candidates, key=lambda c: (bool(c.children) or c.prompt.head is parent.prompt.head, last_descendant[c])
        )
        for child in ranked[:-1]:
            if parent.parent is None and child.parts_at_once_from(ranked[-1]):
                child.leave_parent()
            elif not child.rewrites:
                child.role = "fork"


def _replaces_system(before: Prompt, after: Prompt) -> bool:
    if before.head is after.head:
        return False
    old, new = _system_text(before), _system_text(after)
    return old != new and not (old and old in new) and resemblance(old, new) < 0.3


def _system_text(prompt: Prompt) -> str:
    blocks = (prefix.block for prefix in prompt.head.since())
    return "\n".join(block.content for block in blocks if block.tier is Tier.SYSTEM and block.kind is Kind.TEXT)


def _name(steps: list[Step]) -> None:
    taken: Counter[str] = Counter()

    def unique(name: str) -> str:
        taken[name] += 1
        return name if taken[name] == 1 else f"{name}-{taken[name]}"

    for step in steps:
        if step.role in ("fork", "compaction") and step.parent:
            step.conversation = unique(
                f"{step.parent.conversation}/{step.call.fork.name if step.call.fork else step.role}"
            )
            step.root = step.parent.root
        elif step.role in ("turn", "retry") and step.parent:
            step.conversation, step.root = step.parent.conversation, step.parent.root
        elif step.role == "turn":
            taken[""] += 1
            step.conversation = "main" if taken[""] == 1 else f"conversation-{taken['']}"

    # A failed or pre-warming request is listed with the request that it was a prelude to.
    following = "main"
    by_history: dict[object, str] = {}
    for step in reversed(steps):
        if step.conversation:
            following = by_history[step.prompt.history] = step.conversation
        else:
            step.conversation = by_history.get(step.prompt.history, following)
