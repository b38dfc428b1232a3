"""What each request could have read from the cache, and so what it lost. No rule has a say in this.

A request could have read the text that it sends again from one earlier request that would still be cached. For a turn
or a fork that is its parent. For the first request of a conversation it is whichever first request has the most in
common with it. The text is found by content, so that a varying first line does not hide the shared ones behind it.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from itertools import islice

from msgspec import Struct

from agentreplay.core.cache.simulator import Cache, CacheUse
from agentreplay.core.cache.sources import Sources
from agentreplay.core.cache.totals import believed_totals
from agentreplay.core.conversations.step import Evidence, Step
from agentreplay.core.model.policy import SIGNIFICANT, CachePolicy
from agentreplay.core.model.prompt import Block, Kind, Model, Prefix, Prompt, Tier, in_history
from agentreplay.core.overlap import LINE, PASSAGE, overlap

Policies = Callable[[Model], CachePolicy]

# Conversations have a little text in common by chance, by a greeting, and by the templates of their own small parts.
_CHANCE = SIGNIFICANT / 2


class Loss(Struct, frozen=True, kw_only=True):
    """Tokens that a request could have read and did not."""

    source: Step | None = None
    """The earlier request that it is measured against. None if there is none that would still be cached."""
    held: Prefix | None = None
    """How much of the source would still be cached."""
    shared: Prefix | None = None
    """How much of that the request starts with."""
    in_prefix: int = 0
    """Lost within `shared`. The text is where it should be, so a breakpoint is missing or out of reach."""
    behind: int = 0
    """Lost behind the first difference."""
    only_tools: bool = False
    """Nothing but tool definitions is sent again behind the first difference."""
    resent_system: float = 0
    """Estimated tokens of the system prompt that are sent again behind the first difference."""

    @property
    def tokens(self) -> int:
        return self.in_prefix + self.behind


def measure(steps: Sequence[Step], policies: Policies) -> tuple[dict[Step, CacheUse], dict[Step, Loss]]:
    meter, totals = _Meter(), believed_totals([step.call for step in steps])
    losses = {step: meter.send(step, policies(step.prompt.model), totals.get(step.call)) for step in steps}
    return meter.uses, losses


class _Meter:
    def __init__(self) -> None:
        self.uses: dict[Step, CacheUse] = {}
        self._cache, self._sources = Cache(), Sources()
        self._last_sent: dict[Hashable, float] = {}  # of each head, and of each conversation's first request

    def send(self, step: Step, policy: CachePolicy, total: int | None) -> Loss:
        cache = self._cache
        cache.now = cache.now if step.call.time is None else step.call.time
        sources = [] if step.call.failed else self._held_sources(step)  # before the request renews anything
        self.uses[step] = cache.send(step.call, policy, total)
        if step.call.failed:
            return Loss()
        self._last_sent[step.root] = self._last_sent[step.prompt.head] = cache.now
        losses = [self._loss(step, source, held) for source, held in sources]
        if step.parent is None:
            self._sources.add(step)
            least = max((loss.in_prefix for loss in losses), default=0) + _CHANCE
            use = self.uses[step]
            read_head = 0 < use.sizes.at(step.prompt.last_block(step.prompt.head)) <= use.read
            losses = [
                loss
                for loss in losses
                if not loss.tokens or (loss.tokens >= least if loss.behind else loss.tokens >= _CHANCE or not read_head)
            ]
        return max(losses, key=lambda loss: loss.tokens, default=Loss())

    def _held_sources(self, step: Step) -> list[tuple[Step, Prefix]]:
        """The requests to measure it against, each with the end of the part that counts."""
        if parent := step.parent:
            held = self._held(parent, step)
            # What a cut keeps could never have been read in its new place, so only the head can be lost.
            return [(parent, parent.prompt.earlier(held, parent.prompt.head) if step.cut else held)] if held else []
        same_start = (
            (source, prefix)
            for source, prefix in self._sources.with_same_start(step)
            if (held := self._held(source, step)) and source.prompt.earlier(prefix, held) is prefix
        )
        same_text = self._sources.with_same_text(step)
        return [*islice(same_start, 1), *((other, held) for other in same_text if (held := self._held(other, step)))]

    def _held(self, source: Step, step: Step) -> Prefix | None:
        """How much of an earlier request would still be cached, had it been marked as well as it could be."""
        use, prompt, now = self.uses[source], source.prompt, self._cache.now
        lifetime = use.breakpoints[-1].ttl if use.breakpoints else use.policy.lifetime
        if now - (use.time if step.parent else self._last_sent[source.root]) <= lifetime:
            return prompt.end
        for place in reversed(use.breakpoints):
            if now - use.time <= place.ttl or self._cache.holds(prompt, place.prefix):
                return place.prefix
        return prompt.head if now - self._last_sent[prompt.head] <= lifetime else None

    def _loss(self, step: Step, source: Step, held: Prefix) -> Loss:
        old, new, theirs, ours = source.prompt, step.prompt, self.uses[source].sizes, self.uses[step]
        shared = old.earlier(old.shared_with(new), held)
        markable = new.last_block(shared)
        was_read = ours.sizes.hit is not None and new.earlier(markable, ours.sizes.hit) is markable
        if shared is held and was_read:  # as for nearly every request
            return Loss(source=source, held=held, shared=shared)

        in_prefix = min(theirs.at(markable), ours.sizes.at(markable))
        tools, system, messages = _resent(step, old, held, shared) if shared is not held else (0, 0, 0)
        text = system + messages
        scale = (theirs.at(held) - theirs.at(markable)) / (old.estimate(held) - old.estimate(markable) or 1)
        possible = min(in_prefix + round((tools + text) * scale), ours.sizes.at(new.end))
        policy = self.uses[source].policy  # of the cache that holds it, which a change of model has left
        possible -= possible % policy.granularity
        lost = max(possible - ours.read, 0) if possible >= policy.minimum else 0
        if was_read and not tools + text:
            lost = 0
        in_prefix = 0 if was_read else min(max(in_prefix - ours.read, 0), lost)
        return Loss(
            source=source,
            held=held,
            shared=shared,
            in_prefix=in_prefix,
            behind=lost - in_prefix,
            only_tools=not text,
            resent_system=system,
        )


def _resent(step: Step, old: Prompt, held: Prefix, shared: Prefix) -> tuple[float, float, float]:
    """Estimated tokens of `old`, between `shared` and `held`, that it has elsewhere: tools, system and messages."""
    new, density = step.prompt, old.model.density
    tools = system = hidden = 0.0
    if not in_history(shared):
        theirs, ours = (old.head if in_history(held) else held).since(shared.depth), new.head.since(shared.depth)
        tools = overlap(_of(Tier.TOOLS, theirs), _of(Tier.TOOLS, ours), density, PASSAGE).tokens
        system = overlap(_of(Tier.SYSTEM, theirs), _of(Tier.SYSTEM, ours), density, LINE).tokens
        tools += old.overhead if (tools or system) and not old.estimate(shared) else 0
        hidden = sum(prefix.block.fixed_tokens for prefix in theirs if prefix.block.kind is Kind.PARAMS)
    if not in_history(held):
        return tools, system, 0

    common = held.shared_with(new.history)
    messages = 0 if in_history(shared) else common.tokens(density)
    earlier, later = ([prefix.block for prefix in history.since(common.depth)] for history in (held, new.history))
    if step.parent:
        # The newest tool results are the conversation's own growth, even if they show a file that it has seen before.
        growth = {id(block) for block in new.newest_message() if block.kind is Kind.RESULT} - set(map(id, earlier))
        later = [block for block in later if id(block) not in growth]
        messages += overlap(earlier, later, density, LINE if step.evidence is Evidence.PASTE else PASSAGE).tokens
    else:
        messages += _common_opening(earlier, later, density)
    return tools, system, messages + (hidden if messages and step.parent else 0)


def _common_opening(earlier: list[Block], later: list[Block], density: float) -> float:
    """Between two conversations, text counts if it is most of what either says, one long stretch, or a great deal."""
    sides = [[block for block in side if block.kind in (Kind.TEXT, Kind.MEDIA)] for side in (earlier, later)]
    smaller = min(sum(block.tokens(density) for block in side) for side in sides)
    found = overlap(sides[0], sides[1], density, PASSAGE)
    counts = found.tokens >= min(smaller / 2, 2 * SIGNIFICANT) or found.longest >= SIGNIFICANT
    return found.tokens if counts else 0


def _of(tier: Tier, chain: list[Prefix]) -> list[Block]:
    return [prefix.block for prefix in chain if prefix.block.tier is tier and prefix.block.kind is not Kind.PARAMS]
