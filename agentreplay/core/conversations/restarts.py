"""Linking the requests that belong to a conversation although they send none of its messages.

These are a side request that pastes the conversation or is only declared, and the fresh start after a summary.
"""

from __future__ import annotations

from collections import deque
from itertools import islice

from agentreplay.core.conversations.pasting import Pastes
from agentreplay.core.conversations.step import Evidence, Step, replaces_system
from agentreplay.core.model.policy import SIGNIFICANT

_RECENT = 32  # conversations, and possible summaries, that a request is compared with


class Links:
    """Takes the requests in order, once their histories have been matched."""

    def __init__(self, steps: list[Step]) -> None:
        self._openers = [step for step in steps if step.opens]
        self._pastes = Pastes()
        self._latest: dict[Step, Step] = {}  # each conversation's newest turn, the most recently active last
        self._summaries: deque[Step] = deque(maxlen=_RECENT)
        self._asides: set[Step] = set()

    def add(self, step: Step) -> None:
        if step.role != "turn":
            return
        if summary := self._summary_behind(step):
            self._summaries = deque((other for other in self._summaries if other is not summary), _RECENT)
            summary.summarises = True
            step.follow(self._restarted_turn(summary), Evidence.RESTART)
        elif step.opens and self._latest:
            self._attach(step)
        step.root = step.parent.root if step.parent else step
        if self._is_aside(step):
            self._asides.add(step)
        else:
            self._latest.pop(step.root, None)
            self._latest[step.root] = step
        if not step.children and (step.parent or step.declared == "compaction"):
            self._summaries.append(step)

    def _attach(self, step: Step) -> None:
        recent = list(islice(reversed(self._latest.values()), _RECENT))
        if source := self._pastes.source(step, recent, 0 if step.declared else SIGNIFICANT):
            step.follow(source, Evidence.PASTE)
        elif step.declared or step.call.may_cut:
            # By its head and size, and not by recency, so that an unrelated call in between changes nothing.
            turn = max(recent, key=lambda turn: (turn.prompt.head is step.prompt.head, turn.prompt.estimated_total))
            if step.prompt.shared_with(turn.root.prompt) is turn.root.prompt.end and step.declared:
                step.follow(turn.root, Evidence.DECLARATION)
            elif _carries_on(step, turn):
                step.follow(turn, Evidence.RESTART)
            elif step.declared:
                step.follow(turn, Evidence.DECLARATION)

    def _summary_behind(self, step: Step) -> Step | None:
        """The request whose answer this one starts afresh from."""
        if parent := step.parent:  # a summary that is sent back as the model's own words
            aside = parent.declared == "compaction" or (parent in self._asides and not parent.declared)
            back = aside and parent.parent and parent.parent.prompt.head is step.prompt.head
            return parent if back and not step.prompt.history.shared_with(parent.prompt.history).depth else None
        return next((summary for summary in reversed(self._summaries) if self._restarts_from(step, summary)), None)

    def _restarts_from(self, step: Step, summary: Step) -> bool:
        turn = self._latest.get(summary.root, summary)
        ended = not any(child.number > step.number for child in turn.children)
        if summary.declared != "compaction":
            if not ended or turn.prompt.head is not step.prompt.head or summary.declared:
                return False
            return step.quotes(summary.answer_line()) if summary.call.reply.blocks else summary in self._asides
        if step.quotes(line := summary.answer_line()):
            return True
        # Where no request quotes a declared summary, the next fresh history under like instructions follows it.
        fits = ended and not step.declared and not replaces_system(turn.prompt, step.prompt)
        return fits and not any(later.number > step.number and later.quotes(line) for later in self._openers)

    def _restarted_turn(self, summary: Step) -> Step:
        turn = self._latest.get(summary.root, summary)
        return turn.parent if turn is summary and turn.declared and turn.parent else turn

    def _is_aside(self, step: Step) -> bool:
        """Whether a request is plainly no turn of its conversation. Other forks show only beside their siblings."""
        if (parent := step.parent) is None or step.evidence is Evidence.RESTART:
            return False
        if step.evidence is not Evidence.HISTORY or (step.declared and parent in self._asides):
            return True
        if step.declared == "compaction":  # its block may also enclose ordinary turns
            return step.prompt.head is not parent.prompt.head
        return bool(step.declared) or replaces_system(parent.prompt, step.prompt)


def _carries_on(step: Step, turn: Step) -> bool:
    """A declared cut that keeps nothing: the same head, and only the new history goes on."""
    cutting = step.call.may_cut or (step.declared == "compaction" and step.children)
    return bool(cutting) and step.prompt.head is turn.prompt.head and not turn.children
