"""The `agent_replay` fixture."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from agentreplay.app.settings import ForkSetting, allowable_rule
from agentreplay.core.model.call import Allowance, Fork
from agentreplay.core.model.verdict import Run
from agentreplay.intercept import frames
from agentreplay.plugin.item import CheckedItem
from agentreplay.session.declarations import Declaration
from agentreplay.session.session import Session

if TYPE_CHECKING:
    from agentreplay.session.fake.script import Item

_MAX_REPLY = 1_000_000  # tokens


class AgentClock:
    """The test's clock, as `agent_replay.clock`."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def advance(self, seconds: float | timedelta = 0, *, minutes: float = 0, hours: float = 0, days: float = 0) -> None:
        """Let time pass, as an idle user does: it moves the wall clock and ages the cache."""
        total = timedelta(days=days, hours=hours, minutes=minutes).total_seconds()
        total += seconds.total_seconds() if isinstance(seconds, timedelta) else seconds
        if total < 0:
            raise ValueError("the clock only moves forward")
        self._session.advance(total)


class AgentReplay:
    """What the `agent_replay` fixture gives a test: its declarations, its clock and its result so far."""

    def __init__(self, test: CheckedItem) -> None:
        self._test = test
        self.clock = AgentClock(test.session)

    @cached_property
    def base_url(self) -> str:
        """A loopback endpoint for an agent in another process. It starts on first use and ends with the test."""
        return self._test.serve()

    def fork(self, name: str, *, caller: str | None = None, prompt: str | None = None) -> AbstractContextManager[None]:
        """Declare a side request. It must still reuse its parent's prefix.

        Use it as a `with` block, or match requests by `caller` (`module:function`, anywhere on the stack) or by
        `prompt` (text in the newest message).
        """
        return self._declare(name, "fork", caller, prompt)

    def compaction(
        self, name: str, *, caller: str | None = None, prompt: str | None = None
    ) -> AbstractContextManager[None]:
        """Declare that the history may be cut. Model, tools and system must survive.

        Put a summary call in the `with` block, or match it as with `fork`. For a cut that needs no summary, call this
        method before it.
        """
        return self._declare(name, "compaction", caller, prompt)

    def allow(self, rule: str, *, reason: str, times: int | None = 1) -> None:
        """Let `times` requests break a rule; None for any number."""
        if not reason.strip() or (times is not None and times < 1):
            raise ValueError("an allowance needs a reason, and `times` of at least 1")
        self._test.session.allow(Allowance(allowable_rule(rule), reason, times))

    def fake(
        self,
        *,
        tools: Mapping[str, Mapping[str, Any] | None] | None = None,
        tool_turns: int = 1,
        reply_tokens: int = 20,
        script: Iterable[Item] | Callable[[dict[str, Any]], Any] = (),
    ) -> None:
        """From now on the fake model answers the calls that the test's cassette does not.

        `script` comes first, in order: a text, `{"tool": name, "input": {...}}`, a list of those, `{"status": 529}`,
        or a function from the request's body to one of these or None. Then, after each user turn, it makes
        `tool_turns` calls and answers in text of about `reply_tokens`. It calls only the `tools` that are named, with
        the input that is given; None is the least that the tool's schema allows.
        """
        from agentreplay.session.fake.script import Habits

        if not isinstance(tools or {}, Mapping) or not all(
            isinstance(each, Mapping | None) for each in (tools or {}).values()
        ):
            raise ValueError('`tools` maps each name to its input, as in {"read": {"path": "a.py"}}')
        if tool_turns < 0 or not 0 <= reply_tokens <= _MAX_REPLY:
            raise ValueError(f"`tool_turns` cannot be negative, and `reply_tokens` is from 0 to {_MAX_REPLY:,}")
        if tool_turns > 1 and not tools:
            raise ValueError(
                "`tool_turns` needs `tools`, since the fake model calls no tool that the test has not named"
            )
        self._test.fake().tell(Habits(tools or {}, tool_turns, reply_tokens), script)

    def report(self) -> Run:
        """The result so far: `hit_rate`, `ceiling`, `efficiency`, `requests` and `findings`."""
        return self._test.so_far()

    def _declare(
        self, name: str, kind: Literal["fork", "compaction"], caller: str | None, prompt: str | None
    ) -> Declaration:
        match = None
        if caller is not None or prompt is not None:
            match = ForkSetting.parse({"name": name, "caller": caller, "prompt": prompt}, f"{kind} `{name}`")
        declaration = Declaration(Fork(name, kind), match, frames.origin(self._test.paths.root).line)
        self._test.session.declare(declaration)
        return declaration
