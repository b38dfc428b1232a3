"""Where each kind of cache writes its entries. The policy belongs to the model, whichever API carries the request."""

from __future__ import annotations

from itertools import pairwise

from agentreplay.core.prompt import Breakpoint, Model, Problem
from agentreplay.providers import anthropic_blocks as blocks
from agentreplay.providers.reader import Chain, Marks

_MAX_MARKERS = 4
_TOOL_CHOICE_TOKENS = 310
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


def tool_tokens(model: Model, *, offered: bool, forced: bool) -> tuple[int, int]:
    """The hidden text that comes with tools: how much is before them, and how much between system and messages.

    No page gives the split. It is measured on Sonnet 4.5 and 4.6 requests whose last marker is on the system prompt.
    """
    if not (offered and model.tool_overhead):
        return 0, 0
    later = min(model.tool_overhead, _TOOL_CHOICE_TOKENS)
    return model.tool_overhead - later, later + (_FORCED_TOOL_TOKENS if forced else 0)
