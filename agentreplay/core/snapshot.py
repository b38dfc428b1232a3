"""A conversation's layers in the form that is stored, compared and sent between processes."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache, reduce
from itertools import product
from typing import Literal

from msgspec import Struct, structs

from agentreplay.core.change import Change, compare_lists
from agentreplay.core.layers import DEFAULT_SESSION, Scope
from agentreplay.core.markers import describe_markers
from agentreplay.core.model.prompt import Block, Kind, Prefix, Tier
from agentreplay.core.model.verdict import Tokens
from agentreplay.core.text import PLACEHOLDER, Hide, visible
from agentreplay.core.trace import Trace
from agentreplay.core.volatile import common_length, resemblance

_ROOT = "<root>"
_WORD = re.compile(r"\S*")


StoredScope = Scope | Literal["setting"]
"""The model and the markers are no text, and are stored and compared like a layer all the same."""


class StoredLayer(Struct, frozen=True):
    name: str
    scope: StoredScope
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
    scope: StoredScope
    blocks: list[tuple[str, Block]]
    """Each with its path."""
    start: int
    """Tokens before it."""
    end: int


class Layout(Struct, frozen=True):
    """The layers of a conversation's first request, between its model and its markers."""

    conversation: str
    request: int
    source: str | None
    layers: list[SentLayer]

    @property
    def shared(self) -> list[SentLayer]:
        return [layer for layer in self.layers if layer.scope in ("global", "project")]

    def without_settings(self) -> Layout:
        return structs.replace(self, layers=[layer for layer in self.layers if layer.scope != "setting"])

    def stored(self) -> list[StoredLayer]:
        return [StoredLayer(layer.name, layer.scope, "\n".join(_sections(layer))) for layer in self.layers]

    def rewritten_tokens(self, before: Sequence[StoredLayer]) -> int:
        """What is written again once, from the first shared layer that is not in `before` to the end of the last."""
        changed = (sent for sent, now in zip(self.layers, self.stored(), strict=True) if now not in before)
        end = self.shared[-1].end if self.shared else 0
        return next((max(end - sent.start, 0) for sent in changed if sent.scope != "session"), 0)

    def path_of(self, layer: StoredLayer, old_text: str) -> str:
        """The layer's first block that its old text lacks."""
        sent = self.layers[self.stored().index(layer)]
        sections = zip(sent.blocks, _sections(sent), strict=True)
        return next((path for (path, _), text in sections if f"{text}\n-" not in f"{old_text}\n-"), sent.blocks[-1][0])


class Difference(Struct, frozen=True):
    layout: Layout
    layer: SentLayer
    change: Change


def first_difference(ours: Sequence[Layout], theirs: Sequence[Layout]) -> Difference | None:
    """Between two runs of one test. Conversations that only one of them got to are left aside."""
    our_blocks, their_blocks = ([_shared_blocks(layout) for layout in side] for side in (ours, theirs))
    unmatched = [blocks for blocks in their_blocks if blocks not in our_blocks]
    for layout, old in zip(ours, our_blocks, strict=True):
        if old in their_blocks or not unmatched:
            continue
        text = "".join(block.content for _, block in old)
        new = max(unmatched, key=lambda other: resemblance(text, "".join(block.content for _, block in other)))
        at = common_length(old, new)
        change = compare_lists(_chain(old[at:]), _chain(new[at:]), open_ended=False)[2]
        owners = [layer for layer in layout.shared for _ in layer.blocks]
        return Difference(layout, owners[min(at, len(owners) - 1)], change)
    return None


def _shared_blocks(layout: Layout) -> list[tuple[str, Block]]:
    return [block for layer in layout.shared for block in layer.blocks]


def _chain(blocks: list[tuple[str, Block]]) -> list[Prefix]:
    return reduce(lambda prefix, item: prefix.then(item[1], item[0]), blocks, Prefix()).since()


def layouts(trace: Trace, folders: Iterable[str]) -> list[Layout]:
    """One for each distinct set of shared layers and settings, with the project's folders masked."""
    longest_first = sorted({folder for folder in folders if len(folder) > 1}, key=len, reverse=True)
    spellings = dict.fromkeys(spelling for folder in longest_first for spelling in (folder, json.dumps(folder)[1:-1]))

    def masked(block: Block) -> Block:
        content = block.content
        for spelling in spellings:
            if spelling in content:
                content = re.sub(
                    rf"(?<![\w.-]){re.escape(spelling)}(?![\w-])|(?<=\\n){re.escape(spelling)}", _ROOT, content
                )
        return block if content == block.content else structs.replace(block, content=content)

    distinct: dict[object, Layout] = {}
    for step, markers in describe_markers(trace).items():
        layers, model = trace.layers(step), step.prompt.model.name
        key = model, markers, *(prefix.block for layer in layers if layer.shared for prefix in layer.blocks)
        if key not in distinct:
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
            sent = [_setting("model", model, 0), *sent, _setting("markers", markers, trace.uses[step].total)]
            distinct[key] = Layout(step.conversation, step.number, step.call.source, sent)
    return list(distinct.values())


def _setting(name: str, text: str, at: int) -> SentLayer:
    return SentLayer(name, "setting", [(name, Block(Tier.MODEL, Kind.PARAMS, text, ".text"))], at, at)


def without_secrets(sent: Sequence[Layout], hide: Hide) -> tuple[list[Layout], dict[str, str]]:
    """Placeholders are numbered afresh, so that a secret elsewhere in the run cannot change a snapshot. The second
    result maps the numbers that `hide` gave to the new ones."""
    marks: dict[str, str] = {}

    def cleaned(layer: SentLayer) -> SentLayer:
        texts = (hide(block.content) if layer.scope != "session" else "" for _, block in layer.blocks)
        texts = (PLACEHOLDER.sub(lambda m: marks.setdefault(m[0], f"<secret-{len(marks) + 1}>"), t) for t in texts)
        blocks = [
            (path, structs.replace(block, content=text, text_tokens=0))
            for (path, block), text in zip(layer.blocks, texts, strict=True)
        ]
        return structs.replace(layer, blocks=blocks)

    return [structs.replace(layout, layers=list(map(cleaned, layout.layers))) for layout in sent], marks


def as_sent_today(
    stored: Sequence[Sequence[StoredLayer]], sent: Sequence[Layout], redacted: Sequence[Layout], roots: Sequence[str]
) -> list[list[StoredLayer]]:
    """The stored layers, with today's redacted text for each that differs from it only in what was masked.

    A secret has another value on another machine, and may not be known as a secret there at all. `<root>` may have
    stood for any of `roots`.
    """
    plain, shown = ([layer for layout in side for layer in layout.stored()] for side in (sent, redacted))
    today = [*zip(shown, shown, strict=True), *zip(plain, shown, strict=True)]

    def updated(old: StoredLayer, layers: Sequence[StoredLayer]) -> StoredLayer:
        for now, result in today:
            if (old.name, old.scope) == (now.name, now.scope):
                ours, theirs = (_spellings(layer.text, roots) for layer in (old, _known_part(now, layers)))
                if any(_stands_for(*texts) for texts in product(ours, theirs)):
                    return result
        return old

    return [[updated(old, layers) for old in layers] for layers in stored]


def _spellings(text: str, roots: Sequence[str]) -> list[str]:
    text = text.replace("<U+0020>", " ")  # an empty secret leaves a space at the end of its line
    return [text, *(text.replace(_ROOT, root) for root in roots if _ROOT in text)]


def _known_part(sent: StoredLayer, stored: Sequence[StoredLayer]) -> StoredLayer:
    """Without the large system blocks that a snapshot lists as a `session` layer, and so has no text for."""
    unwatched = [path for layer in stored if layer.name == DEFAULT_SESSION.name for path in layer.text.split("\n")]
    return structs.replace(sent, text=sent.text.partition(f"\n{unwatched[0]}\n")[0]) if unwatched else sent


def _stands_for(stored: str, sent: str) -> bool:
    """A placeholder stands for any one word, or for none."""
    first, *rest = PLACEHOLDER.split(stored)
    at = len(first) if sent.startswith(first) else -1
    for piece in rest:
        word = _WORD.match(sent, at)
        if at < 0 or not word or (found := sent.find(piece, at, word.end() + len(piece))) < 0:
            return False
        at = found + len(piece) if piece else word.end()
    return at == len(sent)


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
