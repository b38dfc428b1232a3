"""Recognising a conversation that another request holds as text, as many summary calls do."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from functools import cache

from agentreplay.core.conversations.step import Step
from agentreplay.core.model.prompt import Block, Kind

QUOTABLE = re.compile(r"[A-Za-z0-9 .,;()_=-]{12,60}|[^\x00-\x7f]{6,30}")
"""Text that survives being put into JSON, XML or a `repr`."""
_JSON_FRAME = re.compile(r'\\.|"tool_\w+":"[^"]*"|"\w+":|"(?:tool_result|text)"')
_DIALOGUE = 4  # blocks; fewer may be a document that two conversations were both given
_SAMPLE = 8  # blocks that are tried before all of a conversation's are


class Pastes:
    def __init__(self) -> None:
        self._snippets = cache(_snippets)

    def source(self, step: Step, turns: Iterable[Step], least: float) -> Step | None:
        """The first of `turns` of whose history the request holds at least `least` tokens: most of it or of
        its older part, since many agents summarise only that."""
        if step.prompt.history.text_tokens < least / 2:
            return None
        text = "\n".join(block.content for block in step.prompt.newest_message())
        for turn in turns:
            if turn.prompt.history.text_tokens * turn.prompt.model.density < least:
                continue
            blocks = [(p.block, found) for p in turn.prompt.history.since() if (found := self._snippets(p.block))]
            older = [part for share in (2, 4) if len(part := blocks[: len(blocks) // share]) >= _DIALOGUE]
            pasted = (_pasted_tokens(text, part) for part in (blocks, *older))
            if any(tokens and tokens * turn.prompt.model.density >= least for tokens in pasted):
                return turn
        return None


def _snippets(block: Block) -> list[str]:
    """A little of the block's own words from its start, middle and end."""
    if block.kind not in (Kind.TEXT, Kind.RESULT):
        return []
    text = _JSON_FRAME.sub("\n", block.content) if block.kind is Kind.RESULT else block.content
    found = (QUOTABLE.search(text, len(text) * third // 3) for third in range(3))
    return [snippet[0].strip() for snippet in found if snippet]


def _quotes(text: str, snippet: str) -> bool:
    """JSON writers escape what is not ASCII unless they are told otherwise."""
    return snippet in text or (not snippet.isascii() and json.dumps(snippet)[1:-1] in text)


def _pasted_tokens(text: str, blocks: list[tuple[Block, list[str]]]) -> float:
    """Tokens of a conversation that `text` repeats, if that is most of it and not just a document that both hold."""
    sample = blocks[:: len(blocks) // _SAMPLE + 1]
    if sum(_quotes(text, snippets[0]) for _, snippets in sample) * 2 < len(sample):
        return 0
    shares = [(block, sum(_quotes(text, part) for part in snippets) / len(snippets)) for block, snippets in blocks]
    found = [block for block, share in shares if share]
    tokens = sum(block.text_tokens * share for block, share in shares)
    dialogue = any(block.from_model or block.kind is Kind.RESULT for block in found) and len(found) * 2 > len(blocks)
    return tokens if dialogue and tokens * 2 > sum(block.text_tokens for block, _ in blocks) else 0
