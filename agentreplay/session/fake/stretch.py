"""Making a short test's tool loops long.

At the last request of a loop, the reply that ends it is held back. The fake model repeats the loop's calls for a while,
and then the held reply is given, from where the test goes on as usual.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from itertools import takewhile

from msgspec import Struct, structs

from agentreplay.core.conversations.lineage import last_answer
from agentreplay.core.model.prompt import Block, Kind, Prefix, Prompt
from agentreplay.core.rules.unchecked import STRETCH_INCOMPLETE
from agentreplay.http.exchange import Request, Response
from agentreplay.providers.replies import ToolCall
from agentreplay.session.fake.model import IsAside
from agentreplay.session.fake.plan import Plan, Progress, brings_results
from agentreplay.session.fake.speaker import Question, Speaker
from agentreplay.session.responder import Answer

_SUMMARY = 200  # tokens in the reply to a side request
_SIDE_REQUESTS = 20  # for each turn, beyond which the agent is taken never to end
_CALL = 30  # tokens that a call adds besides its result


class _Loop(Struct):
    """One that is being stretched."""

    held: Response
    tools: frozenset[str]
    calls: list[ToolCall]
    left: int
    latest: str = ""
    """The id of the fake model's last reply in it."""


class Stretch:
    """Stands between a test and whatever answers it."""

    def __init__(self, plan: Plan, turns: int, speaker: Speaker) -> None:
        self.progress = Progress()
        self._speaker, self._quota, self._patience = speaker, plan.room / turns, _SIDE_REQUESTS * (turns + 10)
        each, extra = divmod(turns, len(plan.ends))
        self._shares = {end: each + (at < extra) for at, end in enumerate(plan.ends)}
        self._seen = 0
        self._loop: _Loop | None = None
        self._side_replies: dict[Prefix, Response] = {}

    def answer(self, request: Request, usual: Callable[[Request], Answer], is_aside: IsAside) -> Answer:
        question = self._speaker.hear(request)
        if not isinstance(question, Question):
            return question or usual(request)
        self.progress.largest = max(self.progress.largest, round(question.prompt.estimated_total))
        if self._loop:
            return self._within(self._loop, question, is_aside(question.prompt))
        given = usual(request)
        if not (given.exchange and (response := given.exchange.response)):
            return self._aside(question)
        if given.exchange.failed:
            return given
        if given.reply and all(block.kind is not Kind.CALL for block in given.reply.blocks):
            self._side_replies[question.prompt.head] = response
        if brings_results(question.prompt):
            share, self._seen = self._shares.get(self._seen, 0), self._seen + 1
            if share and (calls := _calls_of_loop(question.prompt)):
                self._side_replies.pop(question.prompt.head, None)
                self._loop = _Loop(response, question.prompt.tool_names, calls, share)
                return self._turn(self._loop, question)
        if given.mode != "faked":
            self._speaker.overhear(question.prompt)
        return self._speaker.repeat(question, response)

    def _within(self, loop: _Loop, question: Question, aside: bool) -> Answer:
        """A request with the loop's tools is its next turn even if the history is new, as after a summary."""
        prompt = question.prompt
        follows = any(loop.latest in prefix.block.anchor for prefix in last_answer(prompt))
        usable = any(call.name in prompt.tool_names for call in loop.calls) and not question.wishes.no_tools
        if aside or not usable or not (follows or prompt.tool_names == loop.tools):
            return self._aside(question)
        if loop.left:
            return self._turn(loop, question)
        self._loop = None
        self._speaker.overhear(prompt)
        return self._speaker.repeat(question, _as_asked(question, loop.held))

    def _turn(self, loop: _Loop, question: Question) -> Answer:
        prompt = question.prompt
        calls = [call for call in loop.calls if call.name in prompt.tool_names]
        call = calls[self.progress.turns % len(calls)]
        self.progress.turns += 1
        loop.left, loop.latest = loop.left - 1, question.id
        added = sum(block.tokens(prompt.model.density) for block in prompt.newest_message()) + _CALL
        plain = structs.replace(question, wishes=structs.replace(question.wishes, schema=None))
        return self._speaker.say(question, [plain.text(self._quota - added), call])

    def _aside(self, question: Question) -> Answer:
        """A guardrail or a subagent gets the answer that it had before, and anything new a short text."""
        self._patience -= 1
        if self._patience < 0:
            self.progress.endless = True
            return Answer(refusal=STRETCH_INCOMPLETE.finding("the agent never ends"))
        if response := self._side_replies.get(question.prompt.head):
            return self._speaker.repeat(question, _as_asked(question, response))
        return self._speaker.say(question, [question.text(_SUMMARY)])


def _as_asked(question: Question, response: Response) -> Response:
    return question.builder.response(question.request, question.builder.whole_of(response))


def _calls_of_loop(prompt: Prompt) -> list[ToolCall]:
    """Those made since the user last spoke. Each has had a result, so none of them ends the loop."""
    recent = takewhile(lambda prefix: not _follows_final_answer(prefix), prompt.history.backwards())
    blocks = [prefix.block for prefix in recent if prefix.block.kind is Kind.CALL]
    return [_as_call(block) for block in reversed(blocks) if block.name in prompt.tool_names]


def _follows_final_answer(prefix: Prefix) -> bool:
    return prefix.parent.block.from_model and prefix.block.kind is Kind.TEXT and not prefix.block.from_model


def _as_call(block: Block) -> ToolCall:
    call = json.loads(block.content)
    if "arguments" not in call:
        return ToolCall(block.name, call.get("input", {}))
    try:
        return ToolCall(block.name, json.loads(call["arguments"]))
    except ValueError:  # a custom tool takes free text
        return ToolCall(block.name, call["arguments"])
