"""Layers against each other and against their snapshots."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from agentreplay.core.change import compare_text
from agentreplay.core.layers import SCOPES
from agentreplay.core.model.finding import Finding
from agentreplay.core.rules.rule import Claim, Rule
from agentreplay.core.snapshot import Layout, StoredLayer
from agentreplay.core.trace import Trace

LAYER_CHANGED = Rule(
    "layer-changed",
    "error",
    summary="A `global` or `project` layer differs from its snapshot, or has none.",
    why="Editing a shared layer is fine, but every live conversation writes its prefix again when the edit ships. The "
    "snapshot puts the edit before a reviewer.",
    bad="pytest --agent-replay  # after rewording the system prompt",
    good="pytest --agent-replay --snapshot-update",
    fix="if the edit is meant, accept it with `pytest --agent-replay --snapshot-update`",
)
MISPLACED_LAYER = Rule(
    "misplaced-layer",
    "warning",
    summary="A layer of narrower scope comes before a wider one.",
    why="A layer is shared only as widely as everything before it.",
    bad="system = [session_context, cached(project_memory)]",
    good="system = [cached(project_memory), session_context]",
    fix="order the layers from widest to narrowest: global, project, session",
)
RULES = (LAYER_CHANGED, MISPLACED_LAYER)

_DIFF_LINES = 40
_LONG_LINE = 160


def check(trace: Trace) -> Iterator[Claim]:
    for step in trace.openers():
        layers = trace.layers(step)
        for at, narrow in enumerate(layers):
            wider = [layer for layer in layers[at + 1 :] if SCOPES.index(layer.scope) < SCOPES.index(narrow.scope)]
            if wider:
                tokens = sum(trace.size(step, w.blocks[-1]) - trace.size(step, w.blocks[0].parent) for w in wider)
                yield MISPLACED_LAYER.claim(
                    f"{narrow.scope} layer `{narrow.name}` comes before {wider[0].scope} layer `{wider[0].name}`",
                    step,
                    path=narrow.blocks[0].path,
                    notes=[f"about {max(tokens, 0):,} tokens are written again for each new {narrow.scope}"],
                )
                break


def against_snapshot(stored: Sequence[Sequence[StoredLayer]] | None, layouts: Sequence[Layout]) -> Iterator[Finding]:
    """Conversations are matched by their layers, since concurrent ones start in no fixed order."""
    if stored is None:
        if any(layout.shared for layout in layouts):
            fix = "write it with `pytest --agent-replay --snapshot-update`"
            yield LAYER_CHANGED.finding("the prompt's layers have no snapshot", help=fix)
        return
    ours, theirs = [layout.stored() for layout in layouts], [list(layers) for layers in stored]
    gone = [layers for layers in theirs if _shared(layers) not in map(_shared, ours)]
    fresh = [
        layout for layout, layers in zip(layouts, ours, strict=True) if _shared(layers) not in map(_shared, theirs)
    ]
    for before, layout in zip_longest(gone, fresh):
        yield from _differences(_shared(before or []), layout)


def _shared(layers: Sequence[StoredLayer]) -> list[StoredLayer]:
    return [layer for layer in layers if layer.scope != "session"]


def _differences(before: list[StoredLayer], layout: Layout | None) -> Iterator[Finding]:
    rewritten = layout.rewritten_tokens(before) if layout else 0
    for old, new in zip_longest(before, _shared(layout.stored()) if layout else []):
        if old == new:
            continue
        layer = new or old
        state = "is new" if old is None else "is gone" if new is None else "differs from its snapshot"
        old_text, new_text = (side.text if side else "" for side in (old, new))
        yield LAYER_CHANGED.finding(
            f"{layer.scope} layer `{layer.name}` {state}",
            request=layout.request if layout else None,
            requests=[layout.request] if layout else [],
            sent_from=layout.source if layout else None,
            path=layout.path_of(new, old_text) if layout and new else None,
            excerpt=_diff(old_text, new_text) or [f"- {old.name} ({old.scope})", f"+ {new.name} ({new.scope})"],
            lost_tokens=rewritten,
            one_off=True,
        )
        rewritten = 0  # the first change pays for all that follow


def _diff(old: str, new: str) -> list[str]:
    old, new = (re.sub(r"(?m)^(?:  \| ?|- )", "", text) for text in (old, new))
    lines = list(difflib.unified_diff(old.splitlines(), new.splitlines(), n=1, lineterm=""))[2:]
    if any(len(line) > _LONG_LINE and line[0] in "+-" for line in lines[:_DIFF_LINES]) and old and new:
        return compare_text(old, new, "").excerpt(str)  # in a long line, only an excerpt shows where the change is
    shown = ["  …" if line.startswith("@@") else f"{line[0]} {line[1:_LONG_LINE]}" for line in lines[1:]]
    return shown if len(shown) <= _DIFF_LINES else [*shown[:_DIFF_LINES], f"  … {len(shown) - _DIFF_LINES} more lines"]
