"""The agent. Whatever changes during a session goes into the next message, never into the prefix."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from anthropic import Anthropic
from anthropic.types import TextBlockParam, ToolResultBlockParam, ToolUseBlock

from coding_agent import prompts
from coding_agent.conversation import Conversation, cached, text
from coding_agent.tools import READING, TOOLS, WRITING
from coding_agent.workspace import ToolError, Workspace

MODEL = "claude-opus-5-5"
CHEAP_MODEL = "claude-haiku-5-5"
WRITING_NAMES = {tool["name"] for tool in WRITING}


class Agent(Conversation):
    def __init__(self, client: Anthropic, root: Path, approve: Callable[[str], bool]) -> None:
        """`root` holds the project and its AGENTS.md. `approve` puts a plan to the user."""
        self.workspace = workspace = Workspace(root)
        self.approve = approve
        self.planning = False
        self.memory = cached(f"# Project memory\n\n{workspace.read_file('AGENTS.md')}")
        # The most widely shared text comes first: everyone's, then this project's, then this session's.
        system = [
            cached(prompts.BASE),
            self.memory,
            cached(f"# Session\nStarted on {datetime.now(UTC):%Y-%m-%d} with these files:\n{workspace.list_files()}"),
        ]
        handlers = {tool["name"]: getattr(workspace, tool["name"]) for tool in READING + WRITING}
        handlers |= {method.__name__: method for method in (self.enter_plan_mode, self.exit_plan_mode, self.explore)}
        super().__init__(client, MODEL, system, TOOLS, handlers)

    def suggest_title(self) -> str:
        return self.aside(prompts.TITLE)

    def tell(self, content: list[TextBlockParam | ToolResultBlockParam]) -> None:
        news = [f"It is {datetime.now(UTC):%Y-%m-%d %H:%M} UTC."]
        news += [f"{path} was changed by someone else." for path in self.workspace.take_changes()]
        super().tell([*content, text(f"<system-reminder>{' '.join(news)}</system-reminder>")])

    def use(self, call: ToolUseBlock) -> str:
        # Plan mode refuses a call and leaves the tool in the list.
        if self.planning and call.name in WRITING_NAMES:
            raise ToolError("Files cannot be changed in plan mode. Call exit_plan_mode first.")
        return super().use(call)

    def enter_plan_mode(self) -> str:
        self.planning = True
        return "Plan mode is on. Read what you need, then call exit_plan_mode."

    def exit_plan_mode(self, plan: str) -> str:
        self.planning = not self.approve(plan)
        return "The user rejected the plan." if self.planning else "The user approved the plan. Carry it out."

    def explore(self, question: str) -> str:
        """A cache belongs to one model, so the cheaper model gets a short conversation of its own."""
        workspace = Workspace(self.workspace.root)
        handlers = {tool["name"]: getattr(workspace, tool["name"]) for tool in READING}
        system = [cached(prompts.EXPLORER), self.memory]
        return Conversation(self.client, CHEAP_MODEL, system, [*READING], handlers).run(question)
