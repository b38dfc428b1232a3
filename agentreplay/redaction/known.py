"""Secrets that are known by value, found in time that does not grow with their number."""

import json
from collections.abc import Iterator
from urllib.parse import quote, quote_plus

from agentreplay.redaction.spans import Span

SHORTEST = 8
_FEW = 100  # up to here, a pass of `str.find` for each is quicker than one pass of Python over the text


class Known:
    def __init__(self) -> None:
        self._secrets: dict[str, str] = {}  # by spelling
        self._lengths: dict[str, set[int]] = {}  # of the spellings, by their first characters

    def __len__(self) -> int:
        return len(self._secrets)

    def add(self, secret: str) -> None:
        if len(secret) < SHORTEST or secret in self._secrets:
            return
        data = secret.encode(errors="replace")
        for spelling in {secret, json.dumps(secret)[1:-1], quote(data), quote(data, safe=""), quote_plus(data)}:
            self._secrets.setdefault(spelling, secret)
            self._lengths.setdefault(spelling[:SHORTEST], set()).add(len(spelling))

    def find(self, text: str) -> Iterator[Span]:
        for start in self._starts(text):
            for length in list(self._lengths[text[start : start + SHORTEST]]):
                if start + length <= len(text) and (secret := self._secrets.get(text[start : start + length])):
                    yield Span(start, start + length, secret)

    def _starts(self, text: str) -> Iterator[int]:
        heads = self._lengths
        if len(heads) > min(_FEW, len(text) - SHORTEST):
            yield from (at for at in range(len(text) - SHORTEST + 1) if text[at : at + SHORTEST] in heads)
            return
        for head in list(heads):  # a copy, since a request on another thread may add to it
            at = -1
            while (at := text.find(head, at + 1)) >= 0:
                yield at
