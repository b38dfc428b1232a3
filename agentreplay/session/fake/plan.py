"""Where a test can be stretched, and how far that got."""

from __future__ import annotations

from msgspec import Struct

from agentreplay.core.conversations.step import Step
from agentreplay.core.model.prompt import Kind, Prompt
from agentreplay.core.trace import Trace

_FULL = 0.9  # of the window
_WINDOW = 200_000  # tokens, for a model whose window is not known


class Plan(Struct, frozen=True):
    """Where a test can be stretched."""

    ends: list[int]
    """The last request of each of the main conversation's tool loops, counted among those that bring tool results."""
    room: int
    """Tokens by which the conversation may grow."""


class Progress(Struct):
    turns: int = 0
    largest: int = 0
    """The most tokens in one request."""
    endless: bool = False


def plan_for(trace: Trace) -> Plan | None:
    """None if the main conversation has no tool loop."""
    looping = [step for step in trace.steps if not step.call.failed and brings_results(step.prompt)]
    name = _outermost(looping)
    main = {step for step in looping if step.conversation == name and step.role == "turn"}
    ends = [at for at, step in enumerate(looping) if step in main and main.isdisjoint(step.children)]
    if not ends:
        return None
    window = looping[ends[0]].prompt.model.window or _WINDOW
    largest = max(trace.uses[step].total for step in trace.steps if step.conversation == name)
    return Plan(ends, max(round(_FULL * window) - largest, 0))


def _outermost(looping: list[Step]) -> str:
    """The main conversation, unless that is a subagent's within another's tool loop."""
    inner = [step for step in looping if step.conversation == "main"]
    around = (step for step in looping if inner and step.root.number < inner[0].root.number < step.number)
    return next((step.conversation for step in around if step.number > inner[-1].number), "main")


def brings_results(prompt: Prompt) -> bool:
    return any(block.kind is Kind.RESULT for block in prompt.newest_message())
