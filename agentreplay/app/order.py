"""Putting recorded requests back in the order in which they were sent.

Times decide. Where they are equal or missing, a request comes after the one whose answer it carries on from. What is
still open keeps the order of the file, which is read from its end if it runs newest first.
"""

from __future__ import annotations

import json
import re
import zlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any

from msgspec import structs

from agentreplay.core.errors import InputError
from agentreplay.http import jsontext
from agentreplay.http.body import HISTORY_FIELDS, Body
from agentreplay.http.exchange import Exchange

_ID = re.compile(rb'"(?:id|call_id|toolUseId|previous_message_id)"\s*:\s*"([^"]+)"')
_FROM_MODEL = re.compile(rb'"(?:role"\s*:\s*"(?:assistant|model)|type"\s*:\s*"(?:reasoning|\w+_call))"')
_NOT_WORDS = frozenset({"type", "cache_control", "cachePoint"})
_DISTINCT = 100  # bytes; a shorter answer, such as "OK", turns up in unrelated conversations


class Turn:
    """An exchange that waits for its place. Its response is compressed meanwhile, since a log has so many."""

    __slots__ = ("_answer", "exchange", "follows", "known_by", "parent")

    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange
        self.parent: Turn | None = None
        answer = b""
        if response := exchange.response:
            answer = jsontext.encode([response.json, response.events])
            exchange.response = structs.replace(response, json=None, events=None)
        self._answer = answer and zlib.compress(answer, 1)
        own, self.follows = _clues(exchange.request.body)
        self.known_by = () if exchange.failed else (*set(_ID.findall(answer)), *own)

    def unpacked(self) -> Exchange:
        if not (response := self.exchange.response):
            return self.exchange
        value, events = json.loads(zlib.decompress(self._answer))
        return structs.replace(self.exchange, response=structs.replace(response, json=value, events=events))


def in_order(turns: list[Turn], *, by_time: bool) -> list[Turn]:
    """Also dates the requests without a time, if others have one."""
    if _runs_backwards(turns):
        turns = turns[::-1]
    if by_time:
        turns = sorted(turns, key=_nearby_times(turns).__getitem__)
    _find_parents(turns)
    turns = _parents_first(turns)
    _date(turns)
    return sorted(turns, key=lambda turn: turn.exchange.time or 0) if by_time else turns


def _clues(body: Body | bytes) -> tuple[list[Hashable], list[Hashable]]:
    """What the next turn will know this request by, and what it knows its own parent by, the surest first."""
    if not isinstance(body, Body):
        return [], []
    history = next(filter(None, map(body.items, HISTORY_FIELDS)), [])
    follows: list[Hashable] = [*_ID.findall(body.raw("thread"))]
    if "previous_response_id" in body:
        follows.append(body.raw("previous_response_id").strip(b'"'))
    answer = _last_answer(history, len(history))
    if answer:
        follows += [found for at in answer for found in _ID.findall(history[at])]
        follows += _endings(history, answer.start, _last_answer(history, answer.start))
    return _endings(history, len(history), answer), follows


def _last_answer(history: list[bytes], end: int) -> range:
    """Where the model last spoke before `end`."""
    while end and not _from_model(history[end - 1]):
        end -= 1
    start = end
    while start and _from_model(history[start - 1]):
        start -= 1
    return range(start, end)


def _endings(history: list[bytes], end: int, answer: range) -> list[Hashable]:
    """How a history ends: exactly, and by its last answer alone, which survives an edit to the messages around it."""
    if not end:
        return []
    said = history[answer[-1]] if answer else b'""'
    exact = end, _gist(said), _gist(history[end - 1])
    return [exact, _gist(said)] if len(said) >= _DISTINCT else [exact]


@lru_cache(4096)
def _from_model(message: bytes) -> bool:
    return bool(_FROM_MODEL.search(message))


@lru_cache(4096)
def _gist(message: bytes) -> int:
    """The same for a message with and without a cache marker."""
    try:
        return hash(tuple(_words(jsontext.loads(message))))
    except (ValueError, InputError):  # the analysis reports it with its place
        return hash(message)


def _words(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _words(item)
    elif isinstance(value, dict):
        yield from _words([value[key] for key in sorted(value.keys() - _NOT_WORDS)])


def _candidates(turns: list[Turn]) -> Iterator[tuple[int, list[int]]]:
    """Each turn's position, with those of the turns that its surest clue points to."""
    known: defaultdict[Hashable, list[int]] = defaultdict(list)
    for at, turn in enumerate(turns):
        for clue in turn.known_by:
            known[clue].append(at)
    for at, turn in enumerate(turns):
        if clue := next((clue for clue in turn.follows if known.get(clue, [at]) != [at]), None):
            yield at, known[clue]


def _runs_backwards(turns: list[Turn]) -> bool:
    times = [turn.exchange.time for turn in turns if turn.exchange.time is not None]
    falls = sum((earlier > later) - (earlier < later) for earlier, later in pairwise(times))
    return falls + sum((parents[-1] > at) - (parents[0] < at) for at, parents in _candidates(turns)) > 0


def _nearby_times(turns: list[Turn]) -> dict[Turn, float]:
    """Each turn's own time, or else the last one before it."""
    time = next((turn.exchange.time for turn in turns if turn.exchange.time is not None), 0)
    return {turn: (time := time if turn.exchange.time is None else turn.exchange.time) for turn in turns}


def _find_parents(turns: list[Turn]) -> None:
    """The nearest candidate before a turn, or else the first after it, unless the clock says that it came later."""
    for at, parents in _candidates(turns):
        before = bisect_left(parents, at)
        turn, parent = turns[at], turns[parents[before - 1] if before else parents[parents[0] == at]]
        own, theirs = turn.exchange.time, parent.exchange.time
        if own is None or theirs is None or theirs <= own:
            turn.parent = parent


def _parents_first(turns: list[Turn]) -> list[Turn]:
    placed: dict[Turn, None] = {}
    for turn in turns:
        waiting: dict[Turn, None] = {}
        ancestor: Turn | None = turn
        while ancestor and ancestor not in placed and ancestor not in waiting:
            waiting[ancestor], ancestor = None, ancestor.parent
        placed |= dict.fromkeys(reversed(waiting))
    return list(placed)


def _date(turns: list[Turn]) -> None:
    """Spread undated turns evenly between their dated relatives, so that no gap is invented for a break to hide in."""
    if len({turn.exchange.time is None for turn in turns}) < 2:
        return
    ahead: dict[Turn, tuple[float, int]] = {}  # the time of the first dated descendant, and the turns until then
    for turn in reversed(turns):
        if turn.exchange.time is not None:
            ahead[turn] = turn.exchange.time, 0
        if turn.parent and turn in ahead:
            time, steps = ahead[turn]
            ahead[turn.parent] = min(ahead.get(turn.parent, (time, steps + 1)), (time, steps + 1))
    for turn, nearby in _nearby_times(turns).items():
        if turn.exchange.time is None:
            before = turn.parent.exchange.time if turn.parent else None
            after, steps = ahead.get(turn, (nearby if before is None else before, 0))
            turn.exchange.time = after if before is None else before + (after - before) / (steps + 1)
