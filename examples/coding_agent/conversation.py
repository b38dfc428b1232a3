"""The tool loop. It only ever appends, so each request starts with the one before it."""

import re
from collections.abc import Callable
from typing import Any

from anthropic import Anthropic
from anthropic.types import Message, MessageParam, TextBlockParam, ToolResultBlockParam, ToolUnionParam, ToolUseBlock

from coding_agent import prompts
from coding_agent.workspace import ToolError

MAX_TOKENS = 16_000
CONTEXT_WINDOW = 1_000_000
# Room for one more round of tool results, the summary prompt and the summary itself.
COMPACTION_BUFFER = 50_000 + MAX_TOKENS


def text(content: str) -> TextBlockParam:
    return {"type": "text", "text": content}


def cached(content: str) -> TextBlockParam:
    """A breakpoint: other conversations can read the prompt up to here."""
    return {**text(content), "cache_control": {"type": "ephemeral"}}


def text_of(reply: Message) -> str:
    return "".join(block.text for block in reply.content if block.type == "text")


class Conversation:
    def __init__(
        self,
        client: Anthropic,
        model: str,
        system: list[TextBlockParam],
        tools: list[ToolUnionParam],
        handlers: dict[str, Callable[..., str]],
    ) -> None:
        self.client, self.model, self.system, self.tools, self.handlers = client, model, system, tools, handlers
        self.messages: list[MessageParam] = []
        self.context_tokens = 0

    def run(self, task: str) -> str:
        """Call tools until the model answers in text."""
        self.tell([text(task)])
        while True:
            if self.context_tokens > CONTEXT_WINDOW - COMPACTION_BUFFER:
                self.compact()
            reply = self.send(self.messages)
            self.messages.append(reply.to_param())
            usage = reply.usage
            self.context_tokens = usage.input_tokens + usage.output_tokens
            self.context_tokens += (usage.cache_read_input_tokens or 0) + (usage.cache_creation_input_tokens or 0)
            if calls := [block for block in reply.content if block.type == "tool_use"]:
                self.tell([self.result_of(call) for call in calls])
            elif reply.stop_reason != "pause_turn":
                return text_of(reply)

    def aside(self, instruction: str) -> str:
        """A fork: the same model, tools, system and history, so only the instruction is paid for in full."""
        return text_of(self.send([*self.messages, {"role": "user", "content": instruction}]))

    def summarise(self) -> str:
        return self.aside(prompts.SUMMARY)

    def compact(self) -> None:
        if not (summary := self.summarise()):
            raise RuntimeError("the model wrote no summary, so the history was kept")
        self.messages = [{"role": "user", "content": f"A summary of the conversation so far:\n\n{summary}"}]
        self.context_tokens = 0

    def tell(self, content: list[TextBlockParam | ToolResultBlockParam]) -> None:
        self.messages.append({"role": "user", "content": content})

    def request(self) -> dict[str, Any]:
        """What precedes the messages. It must be the same on every turn."""
        return {"model": self.model, "tools": self.tools, "system": self.system}

    def send(self, messages: list[MessageParam]) -> Message:
        # The top-level marker puts a breakpoint on the last block, so it moves along as the history grows.
        reply: Message = self.client.messages.create(
            **self.request(), messages=messages, max_tokens=MAX_TOKENS, cache_control={"type": "ephemeral"}
        )
        return reply

    def use(self, call: ToolUseBlock) -> str:
        return self.handlers[call.name](**call.input)

    def result_of(self, call: ToolUseBlock) -> ToolResultBlockParam:
        try:
            return {"type": "tool_result", "tool_use_id": call.id, "content": self.use(call)}
        except OSError as error:
            problem = str(error.strerror)  # the whole message holds an absolute path, which differs between runs
        except (ToolError, TypeError, re.error) as error:
            problem = str(error)
        return {"type": "tool_result", "tool_use_id": call.id, "content": problem, "is_error": True}
