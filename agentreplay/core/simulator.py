"""A provider's prompt cache, starting cold.

Sizes come from recorded totals where those are plausible, and from estimates otherwise. What is read is always worked
out here: a recorded read is never taken as the answer.
"""

from __future__ import annotations

from collections.abc import Hashable
from itertools import takewhile
from typing import Literal

from msgspec import Struct

from agentreplay.core.call import Call
from agentreplay.core.prompt import Model, Prefix, Prompt

_FLOAT_NOISE = 1e-5  # seconds


class Entry(Struct, eq=False):
    tokens: int
    ttl: int
    used: float
    readable_from: float
    longer: list[Entry] = []
    """Entries that extend this one. Reading one of them keeps this one alive."""

    def alive(self, now: float) -> bool:
        pending = [self]
        while pending and now - self.used > self.ttl:
            entry = pending.pop()
            self.used = max(self.used, entry.used)
            pending += entry.longer
        return now - self.used <= self.ttl


class Miss(Struct, frozen=True):
    """An entry that is longer than the one that was read."""

    reason: Literal["expired", "pending", "lookback"]
    prefix: Prefix
    tokens: int


class Outcome(Struct, frozen=True, kw_only=True):
    """What the cache did with one request."""

    total: int = 0
    read: int = 0
    written: int = 0
    estimated: bool = True
    time: float = 0
    hit: Prefix | None = None
    """Where the entry that was read ends."""
    missed: Miss | None = None
    parent_cached: bool = False
    """The last entry of the request that it follows was still there, whoever had kept it alive."""

    def size(self, prompt: Prompt, prefix: Prefix) -> int:
        return _size(prompt, prefix, self.total, self.hit, self.read)


def _size(prompt: Prompt, prefix: Prefix, total: int, hit: Prefix | None, read: int) -> int:
    """Tokens up to `prefix`: the estimate, stretched to agree with the read and the total."""
    at, known = prompt.estimate(prefix), prompt.estimate(hit) if hit else 0
    if at <= known:
        return round(read * at / known) if known else 0
    return read + round(max(total - prompt.trailer - read, 0) * (at - known) / (prompt.estimate(prompt.end) - known))


class Cache:
    def __init__(self) -> None:
        self._entries: dict[Hashable, Entry] = {}
        self._scales: dict[Model, float] = {}  # how the last recorded total stood to its estimate
        self._now = 0.0

    def send(self, call: Call, parent: Prompt | None = None) -> Outcome:
        if call.time is not None:
            self._now = call.time
        if call.failed:
            return Outcome(time=self._now)
        prompt = call.prompt
        parent_cached = parent is not None and self._holds(parent)
        hit, entry, missed = self._look_up(prompt)
        measured = _measured_total(call)
        known = entry.tokens if entry else 0
        added = prompt.estimated_total - (prompt.estimate(hit) if hit else 0)
        if measured is not None and measured < known + (added - 100) / 10:
            measured = None  # a total that does not grow with its prompt is a mock's
        if measured is not None:
            self._scales[prompt.model] = min(measured / prompt.estimated_total, 4)
        total = known + round(added * self._scales.get(prompt.model, 1)) if measured is None else measured
        read = min(known, total)
        if entry:
            entry.used = self._now
        cached = self._write(call, total, hit, read)
        read -= read % prompt.model.granularity
        return Outcome(
            total=total,
            read=read,
            written=max(cached - read, 0),
            estimated=measured is None,
            time=self._now,
            hit=hit,
            missed=missed,
            parent_cached=parent_cached,
        )

    def _holds(self, prompt: Prompt) -> bool:
        entry = self._entries.get(prompt.key(prompt.breakpoints[-1].prefix)) if prompt.breakpoints else None
        return entry is not None and entry.alive(self._now)

    def _look_up(self, prompt: Prompt) -> tuple[Prefix | None, Entry | None, Miss | None]:
        """The longest entry that can be read, and the longest one beyond it that cannot."""
        if not prompt.breakpoints:
            return None, None, None
        missed = None
        marked = {breakpoint.prefix for breakpoint in prompt.breakpoints}
        reach = 0
        for prefix in prompt.backwards(prompt.breakpoints[-1].prefix):
            if prefix in marked:
                reach = prompt.position(prefix) - prompt.model.lookback
            entry = self._entries.get(prompt.key(prefix))
            if entry is None:
                continue
            if not entry.alive(self._now):
                missed = missed or Miss("expired", prefix, entry.tokens)
            elif self._now < entry.readable_from - _FLOAT_NOISE:
                missed = missed or Miss("pending", prefix, entry.tokens)
            elif prompt.position(prefix) <= reach:
                missed = missed or Miss("lookback", prefix, entry.tokens)
            else:
                return prefix, entry, missed
        return None, None, missed

    def _write(self, call: Call, total: int, hit: Prefix | None, read: int) -> int:
        """Make an entry at each breakpoint, and return the size of the longest."""
        prompt = call.prompt
        places = {breakpoint.prefix: breakpoint.ttl for breakpoint in prompt.breakpoints}
        if prompt.model.implicit and places:
            last = prompt.breakpoints[-1]
            places = dict.fromkeys(takewhile(lambda prefix: prefix is not hit, prompt.backwards(last.prefix)), last.ttl)
        if hit:
            places.setdefault(hit, 0)

        tokens, shorter = 0, None
        for prefix in sorted(places, key=prompt.index):
            size = _size(prompt, prefix, total, hit, read)
            if size < prompt.model.minimum and prefix is not hit:
                continue
            tokens, key = size, prompt.key(prefix)
            entry = self._entries.get(key)
            if entry is None or not entry.alive(self._now):
                entry = self._entries[key] = Entry(size, places[prefix], self._now, self._now + call.latency)
                if shorter:
                    shorter.longer.append(entry)
            entry.used, entry.readable_from = self._now, min(entry.readable_from, self._now + call.latency)
            shorter = entry
        return tokens


def _measured_total(call: Call) -> int | None:
    """The recorded total, scaled if today's prompt is another. None if there is none or it cannot be right."""
    usage, recorded = call.reply.usage, call.recorded or call.prompt
    if usage is None or not call.reply.single_pass or not recorded.estimated_total:
        return None
    ratio = usage.total / recorded.estimated_total
    if ratio > 4 and recorded.breakpoints:
        # The server cached more than the bytes show: a document sent by URL, hidden reasoning, a shortened cassette.
        return round(usage.total + call.prompt.estimated_total - recorded.estimated_total)
    text = recorded.estimated_total - recorded.history.fixed_tokens  # the size of images and PDFs is only a guess
    return round(ratio * call.prompt.estimated_total) if usage.total >= text / 3 and ratio <= 4 else None
