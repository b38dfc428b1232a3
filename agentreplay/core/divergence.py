"""Where one prompt stops extending another, and what differs there."""

from __future__ import annotations

from msgspec import Struct, structs

from agentreplay.core.change import Change, compare, compare_lists
from agentreplay.core.model.prompt import Block, Kind, Prefix, Prompt, Tier, in_history

_NAMED = 5  # tools in one message


class Divergence(Struct, frozen=True, kw_only=True):
    shared: Prefix
    tier: Tier
    in_params: bool
    subject: str
    """What differs, in words: `the system prompt`, ``tool `grep` ``."""
    verb: str
    change: Change


def diverge(before: Prompt, after: Prompt) -> Divergence | None:
    """None if `after` starts with all of `before`."""
    shared = before.shared_with(after)
    if before.head is not after.head:
        old, new = before.head.since(shared.depth), after.head.since(shared.depth)
    elif shared is not before.end:
        depth = shared.depth if in_history(shared) else 0
        old, new = before.history.since(depth), after.history.since(depth)
    else:
        return None

    tier = min(chain[0].block.tier for chain in (old, new) if chain)
    old, new = ([prefix for prefix in chain if prefix.block.tier is tier] for chain in (old, new))
    in_params = bool(old and new) and old[0].block.kind is new[0].block.kind is Kind.PARAMS
    if in_params:
        change = compare(old[0].block, new[0].block, "")
        change = structs.replace(change, path=change.path.lstrip("."), line=None, volatility=None)
        subject, verb = f"`{change.path}`", "changed"
    else:
        old, new = ([prefix for prefix in chain if prefix.block.kind is not Kind.PARAMS] for chain in (old, new))
        culprit, verb, change = compare_lists(old, new, open_ended=tier is Tier.MESSAGES)
        subject, verb = _several_tools(old, new, verb) or (_subject(culprit.block), verb)
    return Divergence(shared=shared, tier=tier, in_params=in_params, subject=subject, verb=verb, change=change)


def _subject(block: Block) -> str:
    if block.tier is Tier.TOOLS:
        return f"tool `{block.name}`"
    return "the system prompt" if block.tier is Tier.SYSTEM else "an earlier message"


def _several_tools(old: list[Prefix], new: list[Prefix], verb: str) -> tuple[str, str] | None:
    """Subject and verb, if more tools than the first came or went."""
    ours, theirs = ({p.block.name: None for p in chain if p.block.kind is Kind.TOOL} for chain in (old, new))
    having, lacking = (ours, theirs) if verb == "was removed" else (theirs, ours)
    names = [f"`{name}`" for name in having if name not in lacking]
    if len(names) < 2 or not verb.startswith("was "):
        return None
    *first, last = names if len(names) <= _NAMED else [*names[: _NAMED - 1], f"{len(names) - _NAMED + 1} more"]
    return f"tools {', '.join(first)} and {last}", verb.replace("was", "were")
