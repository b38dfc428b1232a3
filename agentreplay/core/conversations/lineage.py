"""Which earlier request each request follows, judged by content alone.

The strongest evidence is the model's own output coming back, since it survives any change to the system prompt or to
early messages. Where replies are unknown, the history that two requests share has to do.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable
from itertools import groupby

from agentreplay.core.conversations.step import Step, is_distinct
from agentreplay.core.model.call import Call
from agentreplay.core.model.prompt import Block, Kind, Prefix, Prompt, Purpose
from agentreplay.core.volatile import resemblance

_CANDIDATES = 64  # requests weighed for one anchor; "OK" may have been the reply to thousands
_ALIKE = 0.6  # the share of their words that two versions of one message have in common


def anchors(blocks: Iterable[Block]) -> list[str]:
    return [block.anchor for block in blocks if block.anchor]


def last_answer(prompt: Prompt) -> list[Prefix]:
    """The last assistant turn of a history, not counting a prefilled one at its end."""
    turns = groupby(prompt.history.backwards(), key=lambda prefix: prefix.block.from_model)
    if prompt.history.block.from_model:
        next(turns)
    return next((list(turn)[::-1] for from_model, turn in turns if from_model), [])


class Lineage:
    """Takes a run's requests in order, and gives each its parent."""

    def __init__(self) -> None:
        self._ending_at: defaultdict[Hashable, list[Step]] = defaultdict(list)  # by history, alone and with its head
        self._answered_with: defaultdict[str, list[Step]] = defaultdict(list)
        self._carrying: defaultdict[str, list[Step]] = defaultdict(list)
        self._first_to_send: dict[Prefix, Step] = {}
        self._unanswered_openers: list[Step] = []
        self._recent: deque[Step] = deque(maxlen=_CANDIDATES)

    def add(self, call: Call) -> Step:
        step = Step(call)
        if call.failed:
            step.role = "failed"
        elif call.prompt.purpose is Purpose.PREWARM:
            step.role = "prewarm"
        else:
            self._place(step)
        return step

    def _place(self, step: Step) -> None:
        prompt = step.prompt
        answer = last_answer(prompt)
        parent = self._parent(prompt, answer)
        twin = next(reversed(self._ending_at[prompt.head, prompt.history]), None)
        if twin and twin.parent and (parent is None or parent.children) and twin.prompt.purpose is prompt.purpose:
            step.role, step.parent = "retry", twin
            self._remember(twin, step.call)  # what follows the second answer follows the same turn
        else:
            if parent:
                step.follow(parent)
            elif not step.call.reply.blocks:
                self._unanswered_openers.append(step)
            bare = prompt.history if prompt.model.keeps_thinking else prompt.history.without_thinking()
            for history in {prompt.history, bare}:
                self._ending_at[history].append(step)
                self._ending_at[prompt.head, history].append(step)
            self._remember(step, step.call)
            self._recent.append(step)

    def _extended(self, prompt: Prompt, history: Prefix) -> list[Step]:
        """Requests that sent just this history. A crowd that opens alike must not hide the one with the same head."""
        return [
            step for key in (history, (prompt.head, history)) for step in self._ending_at.get(key, [])[-_CANDIDATES:]
        ]

    def _remember(self, step: Step, call: Call) -> None:
        for anchor in anchors(call.reply.blocks):
            self._answered_with[anchor].append(step)
        for prefix in call.prompt.history.backwards():
            if prefix in self._first_to_send:
                break
            self._first_to_send[prefix] = step
            if prefix.block.anchor:
                self._carrying[prefix.block.anchor].append(step)

    def _parent(self, prompt: Prompt, answer: list[Prefix]) -> Step | None:
        if prompt.history.block.from_model and (paused := self._paused(prompt)):
            return paused
        if not answer:
            return None
        blocks = [prefix.block for prefix in answer]
        calls = [block for block in blocks if block.kind is Kind.CALL]
        said = anchors(calls or blocks)  # words repeat; ids do not
        ends = [*reversed(answer), answer[0].parent]  # a paused turn ends inside its answer
        extended = next((steps for end in ends if (steps := self._extended(prompt, end))), [])
        if sure := [step for step in extended if not set(said).isdisjoint(anchors(step.call.reply.blocks))]:
            return _likeliest(prompt, sure)

        if earlier := self._first_to_send.get(answer[-1]):
            # It was sent before, behind the same history: a sibling. Worked examples in a first request end here too.
            return _likeliest(prompt, extended) or earlier.parent
        asked = answer[0].parent.block
        answerers = [
            step
            for anchor in said
            for step in self._answered_with.get(anchor, [])[-_CANDIDATES:]
            if _distinct(anchor, answer) or _asked(step, asked)
        ]
        return _likeliest(prompt, answerers) or _likeliest(prompt, extended) or self._by_history(prompt, answer, said)

    def _paused(self, prompt: Prompt) -> Step | None:
        """The request whose unfinished answer is sent back for the model to go on with."""
        for prefix in prompt.history.backwards():
            steps = self._answered_with.get(prefix.block.anchor, [])[-_CANDIDATES:]
            if steps := [
                step for step in steps if prompt.history.shared_with(step.prompt.history) is step.prompt.history
            ]:
                return _likeliest(prompt, steps)
            if not prefix.block.from_model:
                break
        return None

    def _by_history(self, prompt: Prompt, answer: list[Prefix], said: list[str]) -> Step | None:
        """The newest answer is not on record as a reply, so look at who else sent it, or what came before it."""
        asked = answer[0].parent.block
        if said and _distinct(said[-1], answer):
            carriers = self._carrying.get(said[-1], [])[-_CANDIDATES:]
            if sibling := _likeliest(prompt, [step for step in carriers if step.parent and not _asked(step, asked)]):
                return sibling.parent
        if renamed := [step for step in self._recent if _differs_in_ids_only(step.prompt.history, answer[0].parent)]:
            return _likeliest(prompt, renamed)
        turns = groupby(answer[0].parent.backwards(), key=lambda prefix: prefix.block.from_model)
        for back, prefix in ((back, prefix) for back, (_, turn) in enumerate(turns) for prefix in turn):
            # Unrelated conversations share an opening question, a greeting and the worked examples of a first request.
            # So words count only in the answer before the newest, which is where a parent would hold them.
            anchor = prefix.block.anchor
            telling = prefix.block.kind is Kind.CALL or (back == 1 and _distinct(anchor, [prefix]))
            carriers = self._carrying.get(anchor, [])[-_CANDIDATES:]
            related = [step for step in carriers if (step.parent and telling) or _asked(step, asked)] or [
                step
                for step in self._extended(prompt, prefix)
                if (step.parent and not back) or step.prompt.head is prompt.head
            ]
            if related:
                return _likeliest(prompt, related)
        # With no reply on record, a reworded first message shows only in how alike the two are.
        openers = (step for step in self._unanswered_openers[-_CANDIDATES:] if not step.children)
        return _likeliest(prompt, [step for step in openers if _opens_alike(step, prompt, answer)])


def _distinct(anchor: str, turn: list[Prefix]) -> bool:
    return is_distinct(anchor) or any(prefix.block.kind is Kind.CALL for prefix in turn)


def _asked(step: Step, block: Block) -> bool:
    """A request's newest message holds this block, or nearly."""
    return any(
        own is block or resemblance(own.content, block.content) >= _ALIKE for own in step.prompt.newest_message()
    )


def _differs_in_ids_only(old: Prefix, new: Prefix) -> bool:
    """Whether two histories open alike and make the same tool calls, as when ids are made anew for each request."""
    if old.depth != new.depth or not (depth := old.shared_with(new).depth):
        return False
    ours, theirs = (
        [p.block.content.replace(p.block.anchor, "") for p in history.since(depth) if p.block.kind is Kind.CALL]
        for history in (old, new)
    )
    return bool(ours) and ours == theirs


def _opens_alike(opener: Step, prompt: Prompt, answer: list[Prefix]) -> bool:
    before = answer[0].parent.since()
    if any(prefix.block.from_model for prefix in before):
        return False
    return any(_asked(opener, prefix.block) for prefix in before)


def _likeliest(prompt: Prompt, steps: list[Step]) -> Step | None:
    if len(steps) < 2:
        return steps[0] if steps else None
    return max(
        steps,
        key=lambda step: (
            prompt.history.shared_with(step.prompt.history).depth,
            prompt.head is step.prompt.head,
            not step.children,
            prompt.head.shared_with(step.prompt.head).depth,
            step.number,
        ),
    )
