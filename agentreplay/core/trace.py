"""A run after arrangement and simulation: all that the rules and the reports are worked out from."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property

from msgspec import Struct

from agentreplay.core.call import Call
from agentreplay.core.conversations import arrange
from agentreplay.core.divergence import Divergence, diverge
from agentreplay.core.layers import Layer, LayerSpec, find_layers
from agentreplay.core.lineage import Step
from agentreplay.core.prompt import Kind, Prefix, Tier, in_history
from agentreplay.core.simulator import Cache
from agentreplay.core.text import Hide


class Reuse(Struct, frozen=True):
    """The start of a request that an earlier one had sent already."""

    earlier: Step
    prefix: Prefix
    tokens: int


class Trace:
    def __init__(
        self, calls: Sequence[Call], layers: Sequence[LayerSpec] = (), *, declarable: bool = True, hide: Hide = str
    ) -> None:
        self.hide = hide
        self.declarable = declarable
        """False for files and watched tests, whose authors had no way or no reason to declare forks."""
        self.steps = arrange(calls)
        cache = Cache()
        self.outcomes = {
            step: cache.send(step.call, step.parent.prompt if step.parent else None) for step in self.steps
        }
        self.divergences = {
            step: found
            for step in self.steps
            if step.parent and (found := diverge(step.parent.prompt, step.prompt, hide))
        }
        self._specs = layers
        self._layers: dict[Hashable, list[Layer]] = {}

    def followers(self) -> Iterator[tuple[Step, Step]]:
        """Each turn and fork that has a parent, after that parent."""
        return ((step.parent, step) for step in self.steps if step.parent and step.role != "retry")

    def openers(self) -> Iterator[Step]:
        return (step for step in self.steps if step.role == "turn" and step.parent is None)

    def size(self, step: Step, prefix: Prefix) -> int:
        return self.outcomes[step].size(step.prompt, prefix)

    def layers(self, step: Step) -> list[Layer]:
        prompt = step.prompt
        marks = tuple(mark.prefix for mark in prompt.breakpoints if not in_history(mark.prefix))
        key = prompt.head, marks, step.root.prompt.history if self._specs else None
        if key not in self._layers:
            self._layers[key] = find_layers(prompt, self._specs)
        return self._layers[key]

    def recurs_in_turns(self, divergence: Divergence) -> bool:
        """A time or an order that breaks the turns breaks their forks too, which is no fault of the forks."""
        return (divergence.tier, divergence.change.volatility) in self._volatile_in_turns

    @cached_property
    def _volatile_in_turns(self) -> set[tuple[Tier, str | None]]:
        in_turns = (found for step, found in self.divergences.items() if step.role == "turn" and found.breaks)
        return {(found.tier, found.change.volatility) for found in in_turns if found.change.volatility}

    def lost_by(self, step: Step, divergence: Divergence) -> int:
        """Tokens of its parent's that a diverging request would have read had it extended them."""
        assert step.parent
        prompt, outcome = step.parent.prompt, self.outcomes[step]
        intact = self.size(step.parent, prompt.breakpoints[-1].prefix if prompt.breakpoints else prompt.end)
        intact = min(intact, self.size(step, step.prompt.head if step.restarts else step.prompt.end))
        return max(intact - outcome.read, 0) if intact >= step.prompt.model.minimum else 0

    def expired(self, step: Step, divergence: Divergence) -> bool:
        """What the request broke would have left the cache by then anyway."""
        assert step.parent
        parent, at = step.parent.prompt, step.parent.prompt.index(divergence.shared)
        ttl = max((mark.ttl for mark in parent.breakpoints if parent.index(mark.prefix) > at), default=300)
        outcome = self.outcomes[step]
        return not outcome.parent_cached and outcome.time - self.outcomes[step.parent].time > ttl

    @cached_property
    def reuse(self) -> dict[Step, Reuse]:
        """What each request sends again: of its parent's, or for a first request, of any other first request's."""
        found: dict[Step, Reuse] = {}
        sent: dict[Hashable, Step] = {}
        for step in self.steps:
            prompt = step.prompt
            if step.role == "failed":
                continue
            if step.parent:
                shared = prompt.shared_with(step.parent.prompt)
                found[step] = Reuse(step.parent, shared, self.size(step, shared))
                sent[prompt.head] = step
                continue
            chain = list(prompt.backwards(prompt.end))
            known = next((prefix for prefix in chain if prompt.key(prefix) in sent), None)
            if known and not _tools_alone(known, prompt.head):
                found[step] = Reuse(sent[prompt.key(known)], known, self.size(step, known))
            sent.update((prompt.key(prefix), step) for prefix in chain)
        return found


def _tools_alone(shared: Prefix, head: Prefix) -> bool:
    """Two agents that merely use the same tools are not expected to share an entry."""

    def has_system(chain: Prefix) -> bool:
        return any(
            prefix.block.tier is Tier.SYSTEM and prefix.block.kind is not Kind.PARAMS for prefix in chain.backwards()
        )

    return not in_history(shared) and has_system(head) and not has_system(shared)
