"""Layers against each other and against their snapshots."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from typing import Any

from agentreplay.core.change import compare_text
from agentreplay.core.layers import SCOPES
from agentreplay.core.model.finding import Finding
from agentreplay.core.places import area_of
from agentreplay.core.rules import unstable
from agentreplay.core.rules.rule import Claim, Rule
from agentreplay.core.snapshot import Layout, StoredLayer
from agentreplay.core.trace import Trace
from agentreplay.core.volatile import volatility

LAYER_CHANGED = Rule(
    "layer-changed",
    "error",
    summary="A `global` or `project` layer, the model or the markers differ from the snapshot, or there is none.",
    why="Editing a shared layer is fine, but every live conversation writes its prefix again when the edit ships. The "
    "snapshot puts the edit before a reviewer. It also shows the loss of a marker that a short test does not need.",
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

Expects = Callable[[str, str], bool]
"""Whether an area of the prompt is known to vary, by the rule that names the variation."""

_SETTINGS = {"model": "the model differs from its snapshot", "markers": "the markers differ from their snapshot"}
_NAME = re.compile(r'"name": "([^"]*)"')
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


def against_snapshot(
    stored: Sequence[Sequence[StoredLayer]] | None, layouts: Sequence[Layout], expects: Expects = lambda *_: False
) -> Iterator[Finding]:
    """Conversations are matched by their layers, since concurrent ones start in no fixed order.

    A difference that is nothing but an expected variation is a note.
    """
    if stored is None:
        if any(layout.shared for layout in layouts):
            fix = "write it with `pytest --agent-replay --snapshot-update`"
            yield LAYER_CHANGED.finding("the prompt's layers have no snapshot", help=fix)
        return
    if not any(layer.scope == "setting" for layers in stored for layer in layers):  # format 1 has none
        layouts = [layout.without_settings() for layout in layouts if layout.shared]
    ours = {_watched(layout.stored()): layout for layout in layouts}
    theirs = dict.fromkeys(filter(None, map(_watched, stored)))
    gone, fresh = ([layers for layers in one if layers not in other] for one, other in ((theirs, ours), (ours, theirs)))
    for before, now in zip_longest(gone, fresh, fillvalue=()):
        yield from _differences(before, now, ours.get(now), expects)


def _watched(layers: Sequence[StoredLayer]) -> tuple[StoredLayer, ...]:
    return tuple(layer for layer in layers if layer.scope != "session")


def _pairs(before: Sequence[StoredLayer], now: Sequence[StoredLayer]) -> list[tuple[Any, Any]]:
    """The model, the texts by position, then the markers. A conversation that comes or goes is known by its texts."""
    settings = list(zip(*([each for each in side if each.scope == "setting"] for side in (before, now)), strict=False))
    texts = list(zip_longest(*([each for each in side if each.scope != "setting"] for side in (before, now))))
    return [*settings[:1], *texts, *settings[1:]] or list(zip_longest(before[:1], now[:1]))


def _differences(
    before: Sequence[StoredLayer], now: Sequence[StoredLayer], layout: Layout | None, expects: Expects
) -> Iterator[Finding]:
    rewritten = layout.rewritten_tokens(before) if layout else 0
    for old, new in _pairs(before, now):
        if old == new:
            continue
        old_text, new_text = (side.text if side else "" for side in (old, new))
        path = layout.path_of(new, old_text) if layout and new else None
        varies = old and new and new.scope != "setting" and volatility(old_text, new_text)
        yield LAYER_CHANGED.finding(
            _message(old, new),
            severity="note" if varies and expects(unstable.rule_for(varies).id, area_of(path or "")) else "error",
            request=layout.request if layout else None,
            requests=[layout.request] if layout else [],
            sent_from=layout.source if layout else None,
            path=path,
            excerpt=_reordering(old_text, new_text)
            or _diff(old_text, new_text)
            or [f"- {old.name} ({old.scope})", f"+ {new.name} ({new.scope})"],
            lost_tokens=rewritten,
            one_off=True,
        )
        rewritten = 0  # the first change pays for all that follow


def _message(old: StoredLayer | None, new: StoredLayer | None) -> str:
    layer, state = new or old, "is new" if old is None else "is gone" if new is None else "differs from its snapshot"
    assert layer
    if layer.scope != "setting":
        return f"{layer.scope} layer `{layer.name}` {state}"
    return _SETTINGS[layer.name] if old and new else f"a conversation with no tools or system prompt {state}"


def _reordering(old: str, new: str) -> list[str]:
    """The names alone, if the same tools come in another order."""
    ours, theirs = (re.split(r"(?m)^- .*\n", f"{text}\n")[1:] for text in (old, new))
    if ours == theirs or sorted(ours) != sorted(theirs) or not all(map(_NAME.search, ours)):
        return []
    moved = [pair for pair in zip(ours, theirs, strict=True) if pair[0] != pair[1]]
    names = ([_NAME.findall(tool)[0] for tool in side] for side in zip(*moved, strict=True))
    return [f"{sign} {', '.join(side)}"[:_LONG_LINE] for sign, side in zip("-+", names, strict=True)]


def _diff(old: str, new: str) -> list[str]:
    old, new = (re.sub(r"(?m)^(?:  \| ?|- )", "", text) for text in (old, new))
    lines = list(difflib.unified_diff(old.splitlines(), new.splitlines(), n=1, lineterm=""))[2:]
    if any(len(line) > _LONG_LINE and line[0] in "+-" for line in lines[:_DIFF_LINES]) and old and new:
        return compare_text(old, new, "").excerpt(str)  # in a long line, only an excerpt shows where the change is
    shown = ["  …" if line.startswith("@@") else f"{line[0]} {line[1:_LONG_LINE]}" for line in lines[1:]]
    return shown if len(shown) <= _DIFF_LINES else [*shown[:_DIFF_LINES], f"  … {len(shown) - _DIFF_LINES} more lines"]
