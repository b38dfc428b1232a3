"""Where each kind of cache writes its entries. The policy belongs to the model, whichever API carries the request."""

from __future__ import annotations

from itertools import pairwise

from agentreplay.core.prompt import Breakpoint, Model, Problem
from agentreplay.providers import anthropic_blocks as blocks
from agentreplay.providers.reader import Chain, Marks

_MAX_MARKERS = 4
_ANSWER_TOKENS = 3  # they open the answer
_FORCED_TOOL_TOKENS = 100


def claude(head: Chain, history: Chain, automatic: int = 0) -> Marks:
    """Opt-in: the explicit markers, and one at the end if `automatic` gives it a lifetime."""
    marks = head.breakpoints + history.breakpoints
    problems = [
        Problem("messages", f"{trait.removeprefix(blocks.UNMARKABLE)} cannot take a marker")
        for trait in sorted(history.traits)
        if trait.startswith(blocks.UNMARKABLE)
    ]
    candidates = (prefix for chain in (history, head) for prefix in chain.end.backwards())
    if automatic and (last := next((prefix for prefix in candidates if blocks.markable(prefix.block)), None)):
        if not marks or marks[-1].prefix is not last:
            marks += (Breakpoint(last, automatic),)
        elif marks[-1].ttl != automatic:
            problems.append(Problem(last.path, "the top-level marker and the last block's have different lifetimes"))
    if len(head.breakpoints + history.breakpoints) + bool(automatic) > _MAX_MARKERS:
        problems.append(Problem(marks[-1].prefix.path, f"there are more than {_MAX_MARKERS} markers"))
    problems += [
        Problem(later.prefix.path, "a 1h marker follows a 5m one")
        for one, later in pairwise(marks)
        if later.ttl > one.ttl
    ]
    return Marks(marks, tuple(problems))


def implicit(head: Chain, history: Chain, ttl: int = 3600) -> Marks:
    """The whole prompt is cached unasked, and markers mean nothing."""
    return Marks((Breakpoint(history.end if history.end.depth else head.end, ttl),))


def gpt(head: Chain, history: Chain, ttl: int, *, automatic: bool) -> Marks:
    """GPT-5.6 and later: the latest markers, and unless that is switched off, the end of the last input."""
    places = [mark.prefix for mark in head.breakpoints + history.breakpoints]
    if automatic:
        places.append(next((prefix for prefix in history.end.backwards() if not prefix.block.from_model), head.end))
    return Marks(tuple(Breakpoint(prefix, ttl) for prefix in list(dict.fromkeys(places))[-_MAX_MARKERS:]))


def trailer(model: Model, *, forces_tool: bool) -> int:
    """Tokens after the last block. Claude is told there that it must call a tool."""
    return _ANSWER_TOKENS + (_FORCED_TOOL_TOKENS if forces_tool and model.vendor == "anthropic" else 0)
