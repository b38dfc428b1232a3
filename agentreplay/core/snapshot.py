"""A conversation's layers in the form that is stored, compared and sent between processes."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct, structs

from agentreplay.core.layers import Scope
from agentreplay.core.prompt import Block
from agentreplay.core.text import visible
from agentreplay.core.trace import Trace
from agentreplay.core.verdict import Tokens


class StoredLayer(Struct, frozen=True):
    name: str
    scope: Scope
    text: str
    """Each block's path, then its lines indented. A session layer keeps only the paths."""


class Snapshot(Struct, kw_only=True):
    test: str
    baseline: Tokens
    conversations: dict[str, list[StoredLayer]]
    probed: bool = True
    """False if it was stored with the probe off, which leaves the probe due."""


class SentLayer(Struct, frozen=True):
    name: str
    scope: Scope
    blocks: list[tuple[str, Block]]
    """Each with its path."""
    start: int
    """Tokens before it."""
    end: int


class Layout(Struct, frozen=True):
    """The layers of a conversation's first request."""

    conversation: str
    request: int
    source: str | None
    layers: list[SentLayer]

    @property
    def shared(self) -> list[SentLayer]:
        return [layer for layer in self.layers if layer.scope != "session"]

    def stored(self) -> list[StoredLayer]:
        return [StoredLayer(layer.name, layer.scope, "\n".join(_sections(layer))) for layer in self.layers]

    def rewritten_tokens(self, before: Sequence[StoredLayer]) -> int:
        """What is written again once, from the first shared layer that is not in `before` to the end of the last."""
        changed = (sent for sent, now in zip(self.layers, self.stored(), strict=True) if now not in before)
        return next((self.shared[-1].end - sent.start for sent in changed if sent.scope != "session"), 0)

    def path_of(self, layer: StoredLayer, old_text: str) -> str:
        """The layer's first block that its old text lacks."""
        sent = self.layers[self.stored().index(layer)]
        sections = zip(sent.blocks, _sections(sent), strict=True)
        return next((path for (path, _), text in sections if f"{text}\n-" not in f"{old_text}\n-"), sent.blocks[-1][0])


def layouts(trace: Trace, root: str) -> list[Layout]:
    """One for each distinct set of shared layers, with the project's folder masked."""
    folder = re.compile(rf"(?<![\w/])(?:{re.escape(root)}|{re.escape(json.dumps(root)[1:-1])})(?![\w-])")

    def masked(block: Block) -> Block:
        found = len(root) > 1 and root.rpartition("\\")[2] in block.content
        return structs.replace(block, content=folder.sub("<root>", block.content)) if found else block

    distinct: dict[object, Layout] = {}
    for step in trace.openers():
        layers = trace.layers(step)
        key = tuple(prefix.block for layer in layers if layer.shared for prefix in layer.blocks)
        if layers and key not in distinct:
            sent = [
                SentLayer(
                    layer.name,
                    layer.scope,
                    [(prefix.path, masked(prefix.block)) for prefix in layer.blocks],
                    trace.size(step, layer.blocks[0].parent),
                    trace.size(step, layer.blocks[-1]),
                )
                for layer in layers
            ]
            distinct[key] = Layout(step.conversation, step.number, step.call.source, sent)
    return list(distinct.values())


def _sections(layer: SentLayer) -> list[str]:
    if layer.scope == "session":
        return [f"- {path}" for path, _ in layer.blocks]
    return [f"- {path}\n{_readable(block)}" for path, block in layer.blocks]


@lru_cache(maxsize=1024)  # a suite's tests mostly send the same tools
def _readable(block: Block) -> str:
    """Proof against editors that trim lines and checkouts that change line endings."""
    text = block.content if block.field else json.dumps(json.loads(block.content), indent=2, ensure_ascii=False)
    lines = visible(text.replace("<U+", "<U+003C>U+")).split("\n")
    return "\n".join(f"  | {line}" if line else "  |" for line in lines)
