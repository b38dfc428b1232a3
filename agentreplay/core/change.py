"""The first difference between two texts or blocks, down to the field and the line."""

from __future__ import annotations

import json
from collections import Counter
from typing import Any

from msgspec import Struct

from agentreplay.core.model.prompt import Block, Kind, Prefix
from agentreplay.core.text import Hide, visible
from agentreplay.core.volatile import Volatility, common_length, volatility

_CONTEXT = 50  # characters shown on each side of a change
_NAMED = 9  # items of a list whose order has changed
_FIRST_WORDS = 24  # characters


class Change(Struct, frozen=True, kw_only=True):
    path: str
    line: int | None = None
    volatility: Volatility | None = None
    old: str | None = None
    new: str | None = None
    """Both sides are whole, so that a secret is hidden before an excerpt cuts through it. None for an absent side."""
    is_json: bool = False
    tool: str = ""
    """The name of the one tool whose definition it is about."""
    items: tuple[list[tuple[str, str]], ...] = ()
    """In place of the two sides, for blocks in another order: each one's name, or else its text."""

    def lines_gone(self) -> list[str]:
        """The old side's lines that the new side lacks, as a snapshot shows them."""
        sides = (side or "" for side in (self.old, self.new))
        texts = (json.dumps(json.loads(side), indent=2, ensure_ascii=False) if self.is_json else side for side in sides)
        old, new = (set(visible(text).split("\n")) for text in texts)
        return sorted(old - new)

    def excerpt(self, hide: Hide) -> list[str]:
        if self.items:
            return [f"{sign} {_named(side, hide)}" for sign, side in zip("-+", self.items, strict=True)]
        if self.old is None or self.new is None:
            return [f"{'+' if self.old is None else '-'} {_clip(hide(self.old or self.new or ''))}"]
        old, new = hide(self.old), hide(self.new)
        if self.is_json:
            _, old, new = _first_difference(json.loads(old), json.loads(new))
        return _excerpt(old, new)


def compare_lists(old: list[Prefix], new: list[Prefix], *, open_ended: bool) -> tuple[Prefix, str, Change]:
    """What happened at the start of two lists whose first blocks differ. A history may have grown as well."""
    old_blocks, new_blocks = [prefix.block for prefix in old], [prefix.block for prefix in new]
    if Counter(old_blocks) == Counter(new_blocks[: len(old)] if open_ended else new_blocks):
        return new[0], "moved", _order(old_blocks, new_blocks[: len(old)], new[0].path, "order")

    if _has_extra(old_blocks, new_blocks):
        return old[0], "was removed", Change(path=old[0].path, old=old_blocks[0].content, tool=_tool(old_blocks[0]))
    if _has_extra(new_blocks, old_blocks):
        return new[0], "was added", Change(path=new[0].path, new=new_blocks[0].content, tool=_tool(new_blocks[0]))
    if old_blocks[0].name != new_blocks[0].name and old_blocks[0].kind is Kind.TOOL:
        return new[0], "moved", _order(old_blocks, new_blocks, new[0].path, None)
    return new[0], "changed", compare(old_blocks[0], new_blocks[0], new[0].path)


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


def _tool(block: Block) -> str:
    return block.name if block.kind is Kind.TOOL else ""


def _order(old: list[Block], new: list[Block], path: str, kind: Volatility | None) -> Change:
    """Only up to the last item that is out of its place."""
    in_place = common_length(old[::-1], new[::-1])
    ours, theirs = (blocks[: len(blocks) - in_place][: _NAMED + 1] for blocks in (old, new))
    return Change(path=path, volatility=kind, items=(list(map(_label, ours)), list(map(_label, theirs))))


def _label(block: Block) -> tuple[str, str]:
    return block.name, "" if block.name else block.content


def _named(items: list[tuple[str, str]], hide: Hide) -> str:
    """An item with no name goes by its first words."""
    names = [hide(name) or f'"{_clip(hide(text), _FIRST_WORDS)}"' for name, text in items[:_NAMED]]
    return visible(", ".join(names + ["…"] * (len(items) > _NAMED)))


def compare(old: Block, new: Block, path: str) -> Change:
    if old.content == new.content:
        return Change(path=path, old=f"role: {old.role}", new=f"role: {new.role}")
    if old.field or new.field:
        return compare_text(old.content, new.content, path + new.field)
    inner, ours, theirs = _first_difference(json.loads(old.content), json.loads(new.content))
    kind = volatility(old.content, new.content)
    return Change(
        path=path + inner,
        line=_line(ours, theirs),
        volatility=kind,
        old=old.content,
        new=new.content,
        is_json=True,
        tool=_tool(new),
    )


def compare_text(old: str, new: str, path: str) -> Change:
    return Change(path=path, line=_line(old, new), volatility=volatility(old, new), old=old, new=new)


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


def _line(old: str, new: str) -> int | None:
    """The number of the first line that differs, if there is more than one line."""
    at = common_length(old, new)
    return old.count("\n", 0, at) + 1 + bool(_added_lines(old, new, at)) if "\n" in old or "\n" in new else None


def _added_lines(old: str, new: str, at: int) -> str:
    """What one text has after the end of the other's last line."""
    return (old + new)[2 * at :].strip() if {old[at : at + 1], new[at : at + 1]} == {"", "\n"} else ""


def _excerpt(old: str, new: str) -> list[str]:
    """Both versions of the first line that differs, around the change."""
    at = common_length(old, new)
    if added := _added_lines(old, new, at):
        return [f"{'+' if len(new) > len(old) else '-'} {_clip(added)}"]
    start = old.rfind("\n", 0, at) + 1
    ours, theirs = (_window(text, start, at) for text in (old, new))
    if ours == theirs:  # one of them has a newline more
        ours, theirs = (side + "<U+000A>" * (text[at : at + 1] == "\n") for side, text in ((ours, old), (theirs, new)))
    return [f"- {ours}", f"+ {theirs}"]


def _window(text: str, line_start: int, at: int) -> str:
    start = max(line_start, at - _CONTEXT)
    rest = text[at : at + _CONTEXT + 1].partition("\n")[0]
    return visible("…" * (start > line_start) + text[start:at] + rest[:_CONTEXT] + "…" * (len(rest) > _CONTEXT))


def _clip(text: str, length: int = 2 * _CONTEXT) -> str:
    shown = text.lstrip("\n")[:length].partition("\n")[0]
    return visible(shown + "…" * (len(shown) < len(text)))
