"""The requests that a provider would answer with a 400."""

from __future__ import annotations

import re

from agentreplay.core.model.prompt import Kind, Prefix, Prompt

_RESULT_OF = re.compile(r'"tool_(?:use|call)_id":"([^"]*)"')
_ANY = "*"  # the model's turn holds something that may stand for a call


class Refusals:
    def __init__(self) -> None:
        self._open: dict[Prefix, frozenset[str]] = {}  # the calls that still lack a result there

    def reason(self, prompt: Prompt, total: int) -> str | None:
        if prompt.problems:
            return f"{prompt.problems[0].path}: {prompt.problems[0].message}"
        if (window := prompt.model.window) and total > window:
            return f"prompt is too long: {total} tokens > {window} maximum"
        return self._unpaired(prompt.history)

    def _unpaired(self, history: Prefix) -> str | None:
        """Trimming a history between a call and its result is the usual way to get there."""
        new, known = [], history
        while known.depth and known not in self._open:
            new.append(known)
            known = known.parent
        calls = self._open.get(known, frozenset())
        for prefix in reversed(new):
            block = prefix.block
            if block.from_model and not prefix.parent.block.from_model:
                if calls - {_ANY}:
                    break
                calls = frozenset()
            if block.from_model and block.kind in (Kind.CALL, Kind.OTHER):
                calls |= {block.anchor if block.kind is Kind.CALL and block.anchor else _ANY}
            elif block.kind is Kind.RESULT and (found := _RESULT_OF.search(block.content)):
                if not calls & {found[1], _ANY}:
                    return f"{prefix.path}: the tool result for {found[1]} follows no such call"
                calls -= {found[1]}
            self._open[prefix] = calls
        return f"the tool call {min(calls - {_ANY})} is followed by no result" if calls - {_ANY} else None
