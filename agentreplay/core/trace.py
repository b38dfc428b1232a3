"""A run after it has been arranged and measured: all that the rules and the reports are worked out from."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from functools import cache
from operator import attrgetter

from agentreplay.core.cache.loss import Policies, measure
from agentreplay.core.conversations.arrange import arrange
from agentreplay.core.conversations.step import Step
from agentreplay.core.divergence import Divergence, diverge
from agentreplay.core.layers import Layer, LayerSpec, find_layers
from agentreplay.core.model.call import Call
from agentreplay.core.model.policy import SIGNIFICANT, Entries
from agentreplay.core.model.prompt import Prefix, Tier, in_history
from agentreplay.core.model.verdict import RequestResult, Tokens
from agentreplay.core.text import Hide


class Trace:
    def __init__(
        self,
        calls: Sequence[Call],
        layers: Sequence[LayerSpec] = (),
        hide: Hide = str,
        policies: Policies = attrgetter("cache"),
    ) -> None:
        """`policies` gives the cache policy to simulate each model under, by default its own."""
        self.hide = hide
        self.steps = arrange(calls)
        self.uses, self.losses = measure(self.steps, policies)
        self.divergence = cache(_divergence)
        """How a request fails to extend its parent. None if it does extend it."""
        self._specs = layers
        self._layers: dict[Hashable, list[Layer]] = {}

    def followers(self) -> Iterator[tuple[Step, Step]]:
        """Each turn and fork that has a parent, after that parent."""
        return ((step.parent, step) for step in self.steps if step.parent and step.role != "retry")

    def openers(self) -> Iterator[Step]:
        return (step for step in self.steps if step.opens)

    def size(self, step: Step, prefix: Prefix) -> int:
        return self.uses[step].sizes.at(prefix)

    def layers(self, step: Step) -> list[Layer]:
        prompt = step.prompt
        marked = tuple(marker.prefix for marker in prompt.markers if not in_history(marker.prefix))
        key = prompt.head, marked, step.root.prompt.history if self._specs else None
        if key not in self._layers:
            self._layers[key] = find_layers(prompt, self._specs)
        return self._layers[key]

    def changes_only_the_tail(self, step: Step) -> bool:
        """Whether all that a request changes is in its parent's newest user turn, behind the last breakpoint."""
        divergence = self.divergence(step)
        if not step.parent or not divergence or divergence.tier is not Tier.MESSAGES:
            return False
        before, shared, use = step.parent.prompt, divergence.shared, self.uses[step.parent]
        replaced = before.history.since(shared.depth if in_history(shared) else 0)
        while replaced and replaced[-1].block.from_model:  # a prefilled answer
            replaced.pop()
        if any(prefix.block.from_model for prefix in replaced):
            return False
        # Another question in place of the whole newest turn is a change of the tail only if nothing was cached of it.
        keeps_some = in_history(shared) and not shared.block.from_model
        if use.policy.entries is Entries.AT_EVERY_TOKEN:
            return keeps_some
        if not use.breakpoints:
            return in_history(shared) and not replaced
        last = use.breakpoints[-1].prefix
        if keeps_some and any(place.prefix is shared for place in use.breakpoints):
            return before.estimate(last) - before.estimate(shared) < SIGNIFICANT  # a second marker on it is only wasted
        return before.earlier(last, shared) is last and (in_history(last) or keeps_some or divergence.in_params)

    def result(self, step: Step) -> RequestResult:
        use, usage = self.uses[step], step.call.reply.usage
        layers, covered = [], 0
        if use.total:
            for layer in self.layers(step):
                end = min(max(use.sizes.at(layer.blocks[-1]), covered), use.total)
                layers.append((layer.name, end - covered))
                covered = end
            layers.append(("messages", use.total - covered))
        divergence = self.divergence(step)
        if divergence and (self.changes_only_the_tail(step) or (step.cut and divergence.tier is Tier.MESSAGES)):
            divergence = None
        return RequestResult(
            number=step.number,
            conversation=step.conversation,
            role=step.role,
            parent=step.parent.number if step.parent else None,
            model=step.prompt.model.name,
            vendor=step.prompt.model.vendor,
            total_tokens=use.total,
            read_tokens=use.read,
            write_tokens=use.written,
            possible_tokens=use.read + self.losses[step].tokens,
            estimated=use.estimated and not step.call.failed,
            faked=step.call.faked,
            reported=Tokens(usage.total, usage.read, usage.written) if usage and not step.call.recorded else None,
            layers=layers,
            breakpoints=[use.sizes.at(place.prefix) for place in use.breakpoints],
            broke_at=use.sizes.at(divergence.shared) if divergence else None,
        )


def _divergence(step: Step) -> Divergence | None:
    return diverge(step.parent.prompt, step.prompt) if step.parent else None
