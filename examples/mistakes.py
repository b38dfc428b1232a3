"""Six classic ways to break the cache. Each agent still does its job; only the bill would tell."""

import random
from datetime import UTC, datetime
from typing import Any

from anthropic.types import MessageParam, ToolUseBlock
from coding_agent import Agent, prompts
from coding_agent.agent import WRITING_NAMES
from coding_agent.conversation import MAX_TOKENS, text, text_of
from coding_agent.tools import PATH, tool


class TimeInSystem(Agent):
    """Keeps the model up to date through the system prompt."""

    def request(self) -> dict[str, Any]:
        now = text(f"Current time: {datetime.now(UTC):%Y-%m-%d %H:%M:%S}")
        return super().request() | {"system": [now, *self.system]}


class ShuffledTools(Agent):
    """Lists the tools in any order, as when they come from servers that answer in any order."""

    def request(self) -> dict[str, Any]:
        return super().request() | {"tools": random.sample(self.tools, len(self.tools))}


class EditedTool(Agent):
    """Helps the model by naming the file that it read last in a tool's parameter."""

    def use(self, call: ToolUseBlock) -> str:
        if call.name == "read_file":
            path = f"{PATH} You last read {call.input['path']}."
            edited = tool("read_file", "Return the whole text of one file.", path=path)
            self.tools = [edited if t.get("name") == "read_file" else t for t in self.tools]
        return super().use(call)


class PlanRemovesTools(Agent):
    """Enforces plan mode by taking away the tools that write."""

    def request(self) -> dict[str, Any]:
        hidden = WRITING_NAMES if self.planning else set()
        return super().request() | {"tools": [t for t in self.tools if t.get("name") not in hidden]}


class ModelSwitch(Agent):
    """Saves money, it seems, by giving follow-up tasks to a cheaper model."""

    def run(self, task: str) -> str:
        if self.messages:
            self.model = "claude-sonnet-5-5"
        return super().run(task)


class SummaryPrompt(Agent):
    """Asks for the summary under a system prompt written for that job."""

    def summarise(self) -> str:
        request: dict[str, Any] = self.request() | {"system": "You summarise coding sessions."}
        messages: list[MessageParam] = [*self.messages, {"role": "user", "content": prompts.SUMMARY}]
        return text_of(self.client.messages.create(**request, messages=messages, max_tokens=MAX_TOKENS))


MISTAKES: dict[str, type[Agent]] = {
    "time-in-system": TimeInSystem,
    "shuffled-tools": ShuffledTools,
    "edited-tool": EditedTool,
    "plan-removes-tools": PlanRemovesTools,
    "model-switch": ModelSwitch,
    "summary-prompt": SummaryPrompt,
}
