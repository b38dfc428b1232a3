"""The fake model: what to say to each request that no cassette answers."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from agentreplay.core.conversations.lineage import last_answer
from agentreplay.core.model.finding import Finding
from agentreplay.core.model.prompt import Kind, Prompt, Purpose
from agentreplay.core.rules.unchecked import WRONG_SCRIPT
from agentreplay.core.text import count
from agentreplay.http.exchange import Request
from agentreplay.providers.replies import ANY_TOOL, ToolCall, body_of
from agentreplay.session.fake import filler
from agentreplay.session.fake.script import Body, Habits, Item, Script
from agentreplay.session.fake.speaker import REPLY_ID, Question, Speaker
from agentreplay.session.responder import Answer

IsAside = Callable[[Prompt], bool]
"""Whether the current request is a declared fork or summary call."""

_REMARK = 20  # tokens of text before a tool call


class FakeModel:
    """Until a test tells it what to do, it answers in text, and only the calls that would be blocked."""

    def __init__(self, speaker: Speaker) -> None:
        self.told = False
        self._speaker, self._habits, self._script = speaker, Habits(), Script()
        self._named: set[str] = set()
        self._offered: set[str] = set()
        self._calls_made: dict[str, int] = {}  # in its tool loop, by each reply's id
        self._latest = 0  # in the loop that is open, if any

    def tell(self, habits: Habits, script: Iterable[Item] | Callable[[Body], Any]) -> None:
        self._script.extend(script)
        self.told, self._habits = True, habits
        self._named.update(habits.tools)

    def answer(self, request: Request, given: Answer, is_aside: IsAside) -> Answer:
        """`given` is what would happen without it."""
        if given.exchange and given.prompt:
            self._speaker.overhear(given.prompt)
            self._offered |= given.prompt.tool_names
        if given.exchange or not (self.told or given.refusal):
            return given
        question = self._speaker.hear(request, given.prompt)
        if not isinstance(question, Question):
            return question or given
        self._offered |= question.prompt.tool_names
        if question.prompt.purpose is Purpose.PREWARM:
            return self._speaker.say(question, [])
        try:
            reply = self._script.next(body_of(request).parsed)
            reply = self._by_habit(question, is_aside(question.prompt)) if reply is None else reply
            if isinstance(reply, int):
                return self._speaker.fail(question, reply)
            _check_offered(reply, question.prompt)
        except Exception as error:  # the agent could swallow it, or take it for a lost connection
            message = str(error) if type(error) is ValueError else f"the script raised {error!r}"
            return Answer(refusal=WRONG_SCRIPT.finding(message))
        return self._speaker.say(question, reply)

    def review(self) -> Iterator[Finding]:
        """Once the test has run to its end."""
        if left := self._script.items:
            yield WRONG_SCRIPT.finding(f"{count(len(left), 'item')} of the script went unused, from {left[0]!r:.80}")
        for name in sorted(self._named - self._offered):
            yield WRONG_SCRIPT.finding(_not_offered(name, self._offered, "no request offers"))

    def _by_habit(self, question: Question, aside: bool) -> list[str | ToolCall]:
        prompt, wishes, habits = question.prompt, question.wishes, self._habits
        names = [name for name in habits.tools if name in prompt.tool_names and not (wishes.no_tools or aside)]
        made = self._made_before(prompt)
        if wishes.forced:
            name = _forced(wishes.forced, list(habits.tools), prompt, made < habits.tool_turns, made)
        elif names and made < habits.tool_turns:
            name = names[made % len(names)]
        else:
            self._calls_made[question.id] = self._latest = 0 if names else self._latest
            return [question.text(habits.reply_tokens)]
        self._calls_made[question.id] = self._latest = made + 1
        call = ToolCall(name, _least_input(prompt, name) if habits.tools[name] is None else habits.tools[name])
        # A summary call that nobody declared looks like a turn, so the reply suits both.
        return [call] if wishes.forced or wishes.schema else [question.text(_REMARK), call]

    def _made_before(self, prompt: Prompt) -> int:
        """The tool turns since the user last spoke. The history cannot tell, since the agent may have cut it."""
        newest, answer = prompt.newest_message(), last_answer(prompt)
        if any(block.kind is Kind.RESULT for block in newest):
            texts = [prefix.block.anchor for prefix in answer if prefix.block.kind is Kind.CALL]
        else:  # a loop that is still open goes on in the request that quotes its summary
            texts = [prefix.block.content for prefix in prompt.history.backwards()] if self._latest else []
        return max((self._calls_made.get(id_, 0) for text in texts for id_ in REPLY_ID.findall(text)), default=0)


def _forced(forced: str, named: list[str], prompt: Prompt, looping: bool, made: int) -> str:
    """Where some tool must be called, the last one named is taken to be the one that gives the result."""
    names = [name for name in named if name in prompt.tool_names and forced in (ANY_TOOL, name)]
    if not names:
        wanted = "a tool call" if forced == ANY_TOOL else f"a call of `{forced}`"
        raise ValueError(
            f"the request forces {wanted}, and the test names no such tool in `agent_replay.fake(tools=…)`"
        )
    return names[made % (len(names) - 1)] if looping and len(names) > 1 else names[-1]


def _least_input(prompt: Prompt, name: str) -> Any:
    blocks = (prefix.block for prefix in prompt.head.since())
    tool: Any = next(
        (json.loads(block.content) for block in blocks if block.kind is Kind.TOOL and block.name == name), {}
    )
    schema = tool.get("input_schema") or tool.get("parameters") or tool.get("inputSchema", {}).get("json")
    return filler.value(schema) or {}


def _check_offered(reply: list[str | ToolCall], prompt: Prompt) -> None:
    for part in reply:
        if isinstance(part, ToolCall) and part.name not in prompt.tool_names:
            raise ValueError(_not_offered(part.name, prompt.tool_names, "the request does not offer"))


def _not_offered(name: str, offered: Iterable[str], fault: str) -> str:
    others = ", ".join(f"`{each}`" for each in sorted(offered)[:20]) or "none"
    return f"the fake model is to call `{name}`, which {fault}; the tools on offer are {others}"
