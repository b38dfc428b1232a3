"""A prompt cache, starting cold. What a request reads is always worked out here, and never taken from a recording."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable
from itertools import takewhile
from typing import Literal

from msgspec import Struct

from agentreplay.core.cache.totals import MOST
from agentreplay.core.model.call import Call
from agentreplay.core.model.policy import CachePolicy, Entries
from agentreplay.core.model.prompt import Marker, Model, Prefix, Prompt, in_history
from agentreplay.core.overlap import PASSAGE
from agentreplay.core.volatile import common_length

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

    def pending(self, now: float) -> bool:
        return now < self.readable_from - _FLOAT_NOISE


class Miss(Struct, frozen=True):
    """An entry that is longer than the one that was read."""

    reason: Literal["expired", "pending", "lookback"]
    prefix: Prefix
    tokens: int


class Sizes(Struct, frozen=True):
    """A request's total, and the tokens up to any place in it: the estimate, stretched to agree with what is known."""

    prompt: Prompt
    total: int = 0
    hit: Prefix | None = None
    """Where the entry that was read ends."""
    hit_tokens: int = 0

    def at(self, prefix: Prefix) -> int:
        prompt = self.prompt
        at, known = prompt.estimate(prefix), prompt.estimate(self.hit) if self.hit else 0
        if at <= known:
            return round(self.hit_tokens * at / known) if known else 0
        rest = max(self.total - prompt.trailer - self.hit_tokens, 0)
        return self.hit_tokens + round(rest * (at - known) / (prompt.estimate(prompt.end) - known))


class CacheUse(Struct, frozen=True, kw_only=True):
    """What the cache did with one request."""

    policy: CachePolicy
    time: float
    sizes: Sizes
    breakpoints: tuple[Marker, ...] = ()
    """Where the policy writes entries for this request, in prompt order."""
    read: int = 0
    written: int = 0
    estimated: bool = True
    missed: Miss | None = None

    @property
    def total(self) -> int:
        return self.sizes.total


def breakpoints(prompt: Prompt, policy: CachePolicy) -> tuple[Marker, ...]:
    if policy.entries is Entries.AT_MARKERS:
        return prompt.markers
    ttl = prompt.lifetime or policy.lifetime
    if policy.entries is Entries.AT_EVERY_TOKEN:
        return (Marker(prompt.end, ttl),)
    places = [marker.prefix for marker in prompt.markers]
    if not prompt.markers_only:
        places.append(next((p for p in prompt.history.backwards() if not p.block.from_model), prompt.head))
    return tuple(Marker(prefix, ttl) for prefix in list(dict.fromkeys(places))[-policy.max_breakpoints :])


class Cache:
    def __init__(self) -> None:
        self.now = 0.0
        self._entries: dict[Hashable, Entry] = {}
        # For reading the start of a block: the texts that entries end with, sorted, by the prefix ahead of them.
        self._blocks: defaultdict[Hashable, list[tuple[str, Entry]]] = defaultdict(list)
        self._scales: dict[Model, float] = {}  # how the last believed total stood to its estimate

    def holds(self, prompt: Prompt, prefix: Prefix) -> bool:
        entry = self._entries.get(prompt.key(prefix))
        return entry is not None and entry.alive(self.now)

    def send(self, call: Call, policy: CachePolicy, total: int | None) -> CacheUse:
        """`total` is the provider's, where that is believed."""
        prompt = call.prompt
        if call.failed:
            return CacheUse(policy=policy, time=self.now, sizes=Sizes(prompt))
        places = breakpoints(prompt, policy)
        hit, entry, missed = self._look_up(prompt, places, policy.lookback)
        known = entry.tokens if entry else 0
        if estimated := total is None:
            added = prompt.estimated_total - (prompt.estimate(hit) if hit else 0)
            total = known + round(added * self._scales.get(prompt.model, 1))
        assert total is not None
        if not estimated:
            self._scales[prompt.model] = min(total / prompt.estimated_total, MOST)
        sizes = Sizes(prompt, total, hit, min(known, total))
        read = sizes.hit_tokens
        if entry:
            entry.used = self.now
        if policy.entries is Entries.AT_EVERY_TOKEN and not missed:
            read, missed = self._read_into_block(sizes, policy)
        cached = self._write(call, sizes, places, policy)
        read -= read % policy.granularity
        return CacheUse(
            policy=policy,
            time=self.now,
            sizes=sizes,
            breakpoints=places,
            read=read,
            written=max(cached - read, 0),
            estimated=estimated,
            missed=missed,
        )

    def _look_up(
        self, prompt: Prompt, places: tuple[Marker, ...], lookback: int
    ) -> tuple[Prefix | None, Entry | None, Miss | None]:
        """The longest entry that can be read, and the longest one beyond it that cannot."""
        missed, marked, reach = None, {place.prefix for place in places}, 0
        for prefix in prompt.backwards(places[-1].prefix) if places else ():
            if prefix in marked:
                reach = prompt.position(prefix) - lookback
            entry = self._entries.get(prompt.key(prefix))
            if entry is None:
                continue
            if not entry.alive(self.now):
                missed = missed or Miss("expired", prefix, entry.tokens)
            elif entry.pending(self.now):
                missed = missed or Miss("pending", prefix, entry.tokens)
            elif prompt.position(prefix) <= reach:
                missed = missed or Miss("lookback", prefix, entry.tokens)
            else:
                return prefix, entry, missed
        return None, None, missed

    def _read_into_block(self, sizes: Sizes, policy: CachePolicy) -> tuple[int, Miss | None]:
        """Tokens read, with the start of the first block that no entry holds whole."""
        prompt = sizes.prompt
        for prefix in takewhile(lambda prefix: prefix is not sizes.hit, prompt.backwards(prompt.end)):
            if blocks := self._blocks.get(_place(prompt, prefix)):
                length, entry = self._longest_start(blocks, prefix.block.content)
                start = sizes.at(prefix.parent if prefix.parent.depth or not in_history(prefix) else prompt.head)
                tokens = start + round((sizes.at(prefix) - start) * length / len(prefix.block.content or " "))
                if entry and length >= PASSAGE and tokens >= policy.minimum:
                    pending = entry.pending(self.now)
                    return (sizes.hit_tokens, Miss("pending", prefix, tokens)) if pending else (tokens, None)
        return sizes.hit_tokens, None

    def _longest_start(self, blocks: list[tuple[str, Entry]], text: str) -> tuple[int, Entry | None]:
        """In a sorted list, the text that starts most like this one is beside its place."""
        while True:
            at = bisect_left(blocks, text, key=lambda block: block[0])
            near = range(max(at - 1, 0), min(at + 1, len(blocks)))
            if (dead := next((place for place in near if not blocks[place][1].alive(self.now)), None)) is None:
                starts = ((common_length(blocks[place][0], text), blocks[place][1]) for place in near)
                return max(starts, key=lambda start: start[0], default=(0, None))
            del blocks[dead]

    def _write(self, call: Call, sizes: Sizes, places: tuple[Marker, ...], policy: CachePolicy) -> int:
        """Make an entry at each breakpoint, and return the size of the longest."""
        prompt, hit, everywhere = call.prompt, sizes.hit, policy.entries is Entries.AT_EVERY_TOKEN
        ttls = {place.prefix: place.ttl for place in places}
        if everywhere:
            unread = takewhile(lambda prefix: prefix is not hit, prompt.backwards(prompt.end))
            ttls = dict.fromkeys(unread, places[-1].ttl)
        if hit:
            ttls.setdefault(hit, 0)

        tokens, shorter = 0, None
        for prefix in sorted(ttls, key=prompt.index):
            if (size := sizes.at(prefix)) < policy.minimum and prefix is not hit:
                continue
            tokens, key = size, prompt.key(prefix)
            entry = self._entries.get(key)
            if entry is None or not entry.alive(self.now):
                entry = self._entries[key] = Entry(size, ttls[prefix], self.now, self.now + call.latency)
                if shorter:
                    shorter.longer.append(entry)
                if everywhere and len(text := prefix.block.content) >= PASSAGE:
                    blocks = self._blocks[_place(prompt, prefix)]
                    blocks.insert(bisect_left(blocks, text, key=lambda block: block[0]), (text, entry))
            entry.used, entry.readable_from = self.now, min(entry.readable_from, self.now + call.latency)
            shorter = entry
        return tokens


def _place(prompt: Prompt, prefix: Prefix) -> Hashable:
    """Equal for blocks of one role that follow the same prefix."""
    return prompt.head if in_history(prefix) else None, prefix.parent, prefix.block.role
