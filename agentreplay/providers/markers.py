"""A request's markers as Claude reads them, whichever API carries it, and the hidden text that comes with tools."""

from __future__ import annotations

from itertools import pairwise

from agentreplay.core.model.policy import Entries
from agentreplay.core.model.prompt import Marker, Model, Problem
from agentreplay.providers import anthropic_blocks as blocks
from agentreplay.providers.reader import Chain, Head, Marks

_MAX_MARKERS = 4
_TOOL_CHOICE_TOKENS = 310
_FORCED_TOOL_TOKENS = 100


def read(head: Head, history: Chain, automatic: int = 0) -> Marks:
    """`automatic` is the lifetime of a top-level marker. Only a cache that depends on markers refuses bad ones."""
    if head.model.cache.entries is Entries.AT_MARKERS:
        return _claude(head.chain, history, automatic)
    return Marks(head.chain.markers + history.markers)


def _claude(head: Chain, history: Chain, automatic: int) -> Marks:
    marks = head.markers + history.markers
    problems = [
        Problem("messages", f"{trait.removeprefix(blocks.UNMARKABLE)} cannot take a marker")
        for trait in sorted(history.traits)
        if trait.startswith(blocks.UNMARKABLE)
    ]
    candidates = (prefix for chain in (history, head) for prefix in chain.end.backwards())
    if automatic and (last := next((prefix for prefix in candidates if blocks.markable(prefix.block)), None)):
        if not marks or marks[-1].prefix is not last:
            marks += (Marker(last, automatic),)
        elif marks[-1].ttl != automatic:
            problems.append(Problem(last.path, "the top-level marker and the last block's have different lifetimes"))
    if len(head.markers + history.markers) + bool(automatic) > _MAX_MARKERS:
        problems.append(Problem(marks[-1].prefix.path, f"there are more than {_MAX_MARKERS} markers"))
    problems += [
        Problem(later.prefix.path, "a 1h marker follows a 5m one")
        for one, later in pairwise(marks)
        if later.ttl > one.ttl
    ]
    return Marks(marks, tuple(problems))


def tool_tokens(model: Model, *, offered: bool, forced: bool) -> tuple[int, int]:
    """The hidden text that comes with tools: how much is before them, and how much between system and messages.

    No page gives the split. It is measured on Sonnet 4.5 and 4.6 requests whose last marker is on the system prompt.
    """
    if not (offered and model.tool_overhead):
        return 0, 0
    later = min(model.tool_overhead, _TOOL_CHOICE_TOKENS)
    return model.tool_overhead - later, later + (_FORCED_TOOL_TOKENS if forced else 0)
