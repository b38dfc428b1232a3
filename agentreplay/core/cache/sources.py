"""Finding the earlier first requests that a new first request may have text in common with."""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Hashable, Iterator

from agentreplay.core.conversations.step import Step
from agentreplay.core.model.policy import SIGNIFICANT
from agentreplay.core.model.prompt import Kind, Prefix
from agentreplay.core.overlap import LINE

_SAMPLED = 8  # one line in so many is indexed
_WEIGHED = 3  # requests that are compared in full


class Sources:
    """A log may have thousands, so they are found by a sample of their lines."""

    def __init__(self) -> None:
        self._by_prefix: dict[Hashable, Step] = {}
        self._by_sample: dict[Hashable, Step] = {}
        self._unsampled: list[tuple[Step, list[Prefix]]] = []  # most runs have one conversation, and never need them
        self._last_of_model: dict[str, Step] = {}

    def with_same_start(self, step: Step) -> Iterator[tuple[Step, Prefix]]:
        """The latest request to have sent each prefix of this one, the longest prefix first."""
        prompt = step.prompt
        chain = prompt.backwards(prompt.end)
        return ((source, prefix) for prefix in chain if (source := self._by_prefix.get(prompt.key(prefix))))

    def with_same_text(self, step: Step) -> list[Step]:
        """Among those of its model, since no arrangement of a prompt lets two models share an entry."""
        prompt, fresh = step.prompt, self._fresh(step)
        last = self._last_of_model.get(prompt.model.name)
        if last is None or sum(prefix.block.tokens(prompt.model.density) for prefix in fresh) < SIGNIFICANT / 2:
            return []
        for earlier, blocks in self._unsampled:
            self._by_sample.update(dict.fromkeys(_samples(earlier, blocks), earlier))
        self._unsampled.clear()
        samples = _samples(step, fresh)
        votes = Counter(source for sample in samples if (source := self._by_sample.get(sample)))
        likeliest = sorted(votes, key=lambda source: (votes[source], source.number))[-_WEIGHED:]
        # Text with few lines gives too few samples to go by.
        return likeliest if len(samples) > 2 * _SAMPLED else list(dict.fromkeys([*likeliest, last]))

    def add(self, step: Step) -> None:
        prompt = step.prompt
        self._unsampled.append((step, self._fresh(step)))
        self._by_prefix.update((prompt.key(prefix), step) for prefix in prompt.backwards(prompt.end))
        self._last_of_model[prompt.model.name] = step

    def _fresh(self, step: Step) -> list[Prefix]:
        """Its blocks behind the longest prefix that was sent before."""
        prompt, fresh = step.prompt, []
        for prefix in prompt.backwards(prompt.end):
            if prompt.key(prefix) in self._by_prefix:
                break
            if prefix.block.kind is not Kind.PARAMS:
                fresh.append(prefix)
        return fresh


def _samples(step: Step, blocks: list[Prefix]) -> set[Hashable]:
    """Lines are chosen by their checksum, so that two prompts choose the same ones."""
    samples: set[Hashable] = set()
    for prefix in blocks:
        if len(data := prefix.block.content.encode(errors="replace")) >= 2 * LINE:
            checksums = {zlib.crc32(line) for line in data.split(b"\n") if len(line) >= LINE}
            samples.update(checksum for checksum in checksums if checksum % _SAMPLED == 0)
            samples.update((data[: 2 * LINE], data[-2 * LINE :], min(checksums, default=data[:LINE])))
    return {(step.prompt.model.name, sample) for sample in samples}
