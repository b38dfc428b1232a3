"""Telling a cut, which replaces the history once, from an edit or a sliding window, which are breaks."""

from __future__ import annotations

from itertools import takewhile

from agentreplay.core.conversations.step import Cut, Evidence, Step
from agentreplay.core.model.call import Fork
from agentreplay.core.model.prompt import Block, Kind
from agentreplay.core.overlap import PASSAGE, overlap

_ABOUT_AS_MUCH = 0.75  # of what a cut keeps, which is the least that it drops


def find_cuts(steps: list[Step]) -> None:
    asides: dict[Step, list[Step]] = {}  # by conversation, since its last cut
    spent: set[Fork] = set()
    for step in steps:
        if step.role in ("fork", "compaction"):
            asides.setdefault(step.root, []).append(step)
        elif step.role == "turn" and step.parent and (step.evidence is Evidence.RESTART or _rewrites(step)):
            large = not any(_rewrites(turn) for turn in (step.parent, *step.children)) and drops_most(step)
            summaries = [aside for aside in asides.get(step.root, ()) if _uses(step, aside, large=large)]
            own = step.call.fork if step.declared == "compaction" else step.call.may_cut
            # A declaration covers any number of large cuts, but only one rewrite of another kind.
            declared = bool(own and (large or own not in spent)) or _compacted_by_server(step)
            declared = declared or any(summary.declared for summary in summaries)
            if declared or large or step.evidence is Evidence.RESTART:
                step.cut = Cut(declared)
                spent.update([own] if own else [])
                asides.pop(step.root, None)
                for summary in summaries:
                    summary.summarises = True


def drops_most(step: Step) -> bool:
    """Whether it drops at least about as much of its parent's history as it has to write again."""
    assert step.parent
    before, density = step.parent.prompt.history, step.prompt.model.density
    depth = before.shared_with(step.prompt.history).depth
    old, new = ([prefix.block for prefix in history.since(depth)] for history in (before, step.prompt.history))
    was_sent = set(old)
    growth = list(takewhile(lambda block: block not in was_sent, reversed(new)))
    replacement = new[: len(new) - len(growth)]

    def size(blocks: list[Block]) -> float:
        return sum(block.tokens(density) for block in blocks)

    kept = overlap(old, replacement, density, PASSAGE).tokens
    # What is new counts too, but a huge tool result, which is what sets most cuts off, must not outweigh the rest.
    return bool(old) and size(old) - size(replacement) >= _ABOUT_AS_MUCH * (kept + min(size(growth), kept))


def _rewrites(step: Step) -> bool:
    """Whether a turn changes its parent's history ahead of the newest user turn."""
    if step.role != "turn" or step.parent is None:
        return False
    before = step.parent.prompt
    replaced = before.history.since(before.history.shared_with(step.prompt.history).depth)
    while replaced and replaced[-1].block.from_model:  # a prefilled answer
        replaced.pop()
    return any(prefix.block.from_model for prefix in replaced) and not step.prompt.drops_only_thinking(before)


def _uses(step: Step, aside: Step, *, large: bool) -> bool:
    """Whether a side request is the summary for this rewrite. One that was never used excuses nothing."""
    if aside.declared == "fork":
        return False
    at_once = aside.parent is step.parent
    return aside.summarises or step.quotes(aside.answer_line()) or bool(aside.declared and (at_once or large))


def _compacted_by_server(step: Step) -> bool:
    assert step.parent
    new, old = (turn.prompt.history.since()[:1] for turn in (step, step.parent))
    return new != old and any(prefix.block.kind is Kind.SUMMARY for prefix in new)
