"""How much of one prompt's text another sends again, wherever it stands."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate

from msgspec import Struct

from agentreplay.core.model.prompt import Block, Kind
from agentreplay.core.volatile import common_ends

LINE = 32
PASSAGE = 128
"""Characters. Unrelated code or data shares short lines by chance, so there only a passage counts as sent again."""

# Text is cut at the ends of lines and clauses, and at quotes, so that it is recognised inside JSON or a `repr` too.
_CUTS = ("\\n", "\\r", "\\t", "\\", '"', "'", ". ", "! ", "? ", ": ", ", ", "\u3002", "\uff01", "\uff1f")
_UNICODE_ESCAPE = re.compile(r"\\u([0-9a-f]{4})")


class Overlap(Struct, frozen=True):
    """In estimated tokens of the earlier prompt."""

    tokens: float = 0
    longest: float = 0
    """The longest stretch that is sent again in one piece."""


def overlap(earlier: Iterable[Block], later: Iterable[Block], density: float, shortest: int) -> Overlap:
    """Each piece of `earlier` counts once, however often `later` has it. A match has at least `shortest` characters."""
    unmatched, whole, changed = Counter(later), [], []
    for block in earlier:
        if unmatched[block]:
            unmatched[block] -= 1
            whole.append(block.tokens(density))
        elif block.kind is not Kind.MEDIA:
            changed.append(block)
    old, new = (_text(blocks) for blocks in (changed, unmatched.elements()))
    per_character = sum(block.text_tokens for block in changed) * density / (len(old) or 1)
    stretches = whole + [length * per_character for length in _shared_lengths(old, new, shortest)]
    return Overlap(sum(stretches), max(stretches, default=0))


def _text(blocks: Iterable[Block]) -> str:
    return "\n".join(block.content for block in blocks if block.kind is not Kind.MEDIA)


def _shared_lengths(old: str, new: str, shortest: int) -> Iterator[float]:
    """Most often the two differ in one place, and what is left between their common ends is next to nothing."""
    start, end = common_ends(old, new)
    yield from (length for length in (start, end) if length >= shortest)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    if min(len(old), len(new)) >= shortest and (pieces := _pieces(old)):
        offsets = [0, *accumulate(len(piece) + 1 for piece in pieces)]
        yield from (length * len(old) / offsets[-1] for length in _runs(pieces, offsets, _pieces(new), shortest))


def _pieces(text: str) -> list[str]:
    text = _UNICODE_ESCAPE.sub(lambda found: chr(int(found[1], 16)), text)
    for cut in _CUTS:
        text = text.replace(cut, "\n")
    return list(filter(None, map(str.strip, text.split("\n"))))


def _runs(old: list[str], offsets: list[int], new: list[str], shortest: int) -> Iterator[int]:
    """The lengths of the runs of pieces that both have. Each piece of `new` tries the first free one that equals it."""
    places: defaultdict[str, list[int]] = defaultdict(list)
    for place in reversed(range(len(old))):
        places[old[place]].append(place)
    free, at = [True] * len(old), 0
    while at < len(new):
        candidates = places[new[at]]
        while candidates and not free[candidates[-1]]:
            candidates.pop()
        start = end = candidates[-1] if candidates else len(old)
        while end < len(old) and at + end - start < len(new) and free[end] and old[end] == new[at + end - start]:
            end += 1
        if offsets[end] - offsets[start] >= shortest:
            free[start:end] = [False] * (end - start)
            yield offsets[end] - offsets[start]
            at += end - start
        else:
            at += 1
