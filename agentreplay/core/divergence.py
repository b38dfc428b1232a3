"""Where one prompt stops extending another, down to the field and the line."""

from __future__ import annotations

import json
from collections import Counter
from typing import Any

from msgspec import Struct

from agentreplay.core.prompt import Block, Kind, Prefix, Prompt, Tier, in_history
from agentreplay.core.text import Hide, visible
from agentreplay.core.volatile import Volatility, common_length, volatility

_CONTEXT = 50  # characters shown on each side of a change
_NAMED = 5  # tools in one message
_SMALL_TAIL = 1024  # tokens


class Change(Struct, frozen=True, kw_only=True):
    """The first difference between two values."""

    path: str
    line: int | None = None
    excerpt: list[str] = []
    volatility: Volatility | None = None


class Divergence(Struct, frozen=True, kw_only=True):
    shared: Prefix
    tier: Tier
    in_params: bool
    subject: str
    """What differs, in words: `the system prompt`, ``tool `grep` ``."""
    verb: str
    change: Change
    transient: bool = False
    """Only the end of the newest message was replaced, and all before it is still read."""
    thinking_only: bool = False
    """Only thinking is gone, on a model whose server drops it anyway."""

    @property
    def breaks(self) -> bool:
        return not (self.transient or self.thinking_only)


def diverge(before: Prompt, after: Prompt, hide: Hide) -> Divergence | None:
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
        change = compare(old[0].block, new[0].block, "", hide)
        change = Change(path=change.path.lstrip("."), excerpt=change.excerpt)
        subject, verb = f"`{change.path}`", "changed"
    else:
        old, new = ([prefix for prefix in chain if prefix.block.kind is not Kind.PARAMS] for chain in (old, new))
        culprit, verb, change = compare_lists(old, new, hide, open_ended=tier is Tier.MESSAGES)
        subject, verb = _several_tools(old, new, verb) or (_subject(culprit.block), verb)
    return Divergence(
        shared=shared,
        tier=tier,
        in_params=in_params,
        subject=subject,
        verb=verb,
        change=change,
        transient=in_history(shared) and _transient(before, shared, old),
        thinking_only=before.head is after.head and _thinking_only(before, after),
    )


def _transient(before: Prompt, shared: Prefix, replaced: list[Prefix]) -> bool:
    while replaced and replaced[-1].block.from_model:  # a prefilled answer
        replaced = replaced[:-1]
    if any(prefix.block.from_model for prefix in replaced):
        return False
    if before.model.implicit:
        return not shared.block.from_model
    if not before.breakpoints:
        return not replaced
    last = before.breakpoints[-1].prefix
    if not shared.block.from_model and any(mark.prefix is shared for mark in before.breakpoints):
        return before.estimate(last) - before.estimate(shared) < _SMALL_TAIL  # a second marker on it is only wasted
    return before.index(last) <= before.index(shared) and (in_history(last) or not shared.block.from_model)


def _thinking_only(before: Prompt, after: Prompt) -> bool:
    if after.model.keeps_thinking:
        return False
    bare = before.history.without_thinking()
    return after.history.shared_with(bare) is bare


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


def compare_lists(old: list[Prefix], new: list[Prefix], hide: Hide, *, open_ended: bool) -> tuple[Prefix, str, Change]:
    """What happened at the start of two lists whose first blocks differ. A history may have grown as well."""
    old_blocks, new_blocks = [prefix.block for prefix in old], [prefix.block for prefix in new]
    if Counter(old_blocks) == Counter(new_blocks[: len(old)] if open_ended else new_blocks):
        return (
            new[0],
            "moved",
            Change(path=new[0].path, excerpt=_order(old_blocks, new_blocks, hide), volatility="order"),
        )

    if _has_extra(old_blocks, new_blocks):
        return old[0], "was removed", Change(path=old[0].path, excerpt=[f"- {_clip(hide(old_blocks[0].content))}"])
    if _has_extra(new_blocks, old_blocks):
        return new[0], "was added", Change(path=new[0].path, excerpt=[f"+ {_clip(hide(new_blocks[0].content))}"])
    if old_blocks[0].name != new_blocks[0].name and old_blocks[0].kind is Kind.TOOL:
        return new[0], "moved", Change(path=new[0].path, excerpt=_order(old_blocks, new_blocks, hide))
    return new[0], "changed", compare(old_blocks[0], new_blocks[0], new[0].path, hide)


def _has_extra(blocks: list[Block], others: list[Block]) -> bool:
    """The first of `blocks` is one that the others lack, and not a version of their first."""
    if not blocks or not others:
        return bool(blocks)
    if blocks[0].kind is Kind.TOOL:
        return all(other.name != blocks[0].name for other in others)
    if blocks[1:2] == others[1:2]:  # they go on in step
        return False
    if others[0].from_model and not blocks[0].from_model:
        return True
    return blocks[1:2] == others[:1] or (len(others) > 1 and others[0] in blocks and blocks[0] not in others)


def _order(old: list[Block], new: list[Block], hide: Hide) -> list[str]:
    ours, theirs = (", ".join(block.name or hide(block.content)[:40] for block in blocks[:9]) for blocks in (old, new))
    return _excerpt(ours, theirs)[1]


def compare(old: Block, new: Block, path: str, hide: Hide) -> Change:
    if old.content == new.content:
        return Change(path=path, excerpt=[f"- role: {visible(old.role)}", f"+ role: {visible(new.role)}"])
    if old.field or new.field:
        return compare_text(hide(old.content), hide(new.content), path + new.field)
    return compare_json(hide(old.content), hide(new.content), path)


def compare_text(old: str, new: str, path: str) -> Change:
    line, excerpt = _excerpt(old, new)
    return Change(path=path, line=line if "\n" in old + new else None, excerpt=excerpt, volatility=volatility(old, new))


def compare_json(old: str, new: str, path: str) -> Change:
    inner, ours, theirs = _first_difference(json.loads(old), json.loads(new))
    change = compare_text(ours, theirs, path + inner)
    return Change(path=change.path, line=change.line, excerpt=change.excerpt, volatility=volatility(old, new))


def _first_difference(old: Any, new: Any) -> tuple[str, str, str]:
    """The path to the innermost value that differs, and both sides of it as text."""
    if isinstance(old, str) and isinstance(new, str):
        return "", old, new
    if isinstance(old, dict) and isinstance(new, dict):
        if old.keys() == new.keys() and list(old) != list(new):
            return "", ", ".join(old), ", ".join(new)
        for key in old | new:
            if key not in old or key not in new:
                ours, theirs = (_json(side[key]) if key in side else "(absent)" for side in (old, new))
                return f".{key}", ours, theirs
            if _json(old[key]) != _json(new[key]):
                inner, ours, theirs = _first_difference(old[key], new[key])
                return f".{key}{inner}", ours, theirs
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        differing = [at for at in range(len(old)) if _json(old[at]) != _json(new[at])]
        if differing and sorted(map(_json, old)) != sorted(map(_json, new)):
            inner, ours, theirs = _first_difference(old[differing[0]], new[differing[0]])
            return f"[{differing[0]}]{inner}", ours, theirs
    return "", _json(old), _json(new)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _excerpt(old: str, new: str) -> tuple[int, list[str]]:
    """The number of the first line that differs, and both versions of it around the change."""
    at = common_length(old, new)
    line = old.count("\n", 0, at) + 1
    if (old[at : at + 1], new[at : at + 1]) in (("", "\n"), ("\n", "")) and (added := (old + new)[2 * at :].strip()):
        sign = "+" if len(new) > len(old) else "-"
        return line + 1, [f"{sign} {_clip(added)}"]
    start = old.rfind("\n", 0, at) + 1
    ours, theirs = (_window(text, start, at) for text in (old, new))
    if ours == theirs:  # one of them has a newline more
        ours, theirs = (side + "<U+000A>" * (text[at : at + 1] == "\n") for side, text in ((ours, old), (theirs, new)))
    return line, [f"- {ours}", f"+ {theirs}"]


def _window(text: str, line_start: int, at: int) -> str:
    start = max(line_start, at - _CONTEXT)
    rest = text[at : at + _CONTEXT + 1].partition("\n")[0]
    return visible("…" * (start > line_start) + text[start:at] + rest[:_CONTEXT] + "…" * (len(rest) > _CONTEXT))


def _clip(text: str) -> str:
    shown = text.lstrip("\n")[: 2 * _CONTEXT].partition("\n")[0]
    return visible(shown + "…" * (len(shown) < len(text)))
