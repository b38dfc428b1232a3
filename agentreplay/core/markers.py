"""Where a conversation puts its markers, in words that hold however long it grows."""

from __future__ import annotations

from agentreplay.core.conversations.step import Step
from agentreplay.core.model.prompt import Kind, Prefix, Prompt, in_history
from agentreplay.core.text import count
from agentreplay.core.trace import Trace


def describe_markers(trace: Trace) -> dict[Step, str]:
    """By each conversation's first request: a line for each place that any of its turns marks, with the lifetime."""
    found: dict[Step, set[tuple[int, str]]] = {step: set() for step in trace.openers()}
    for step in trace.steps:
        if step.role == "turn" and step.root in found:
            prompt, lines = step.prompt, found[step.root]
            for marker in prompt.markers:
                order, place = _place(prompt, marker.prefix)
                lines.add((order, f"{place}: {_duration(marker.ttl)}"))
            if prompt.lifetime:
                lines.add((-1, f"lifetime: {_duration(prompt.lifetime)}"))
            if prompt.markers_only:
                lines.add((-1, "no automatic breakpoint"))
    return {step: "\n".join(line for _, line in sorted(lines)) or "none" for step, lines in found.items()}


def _place(prompt: Prompt, marked: Prefix) -> tuple[int, str]:
    """Its order in the prompt, and its name."""
    if in_history(marked):
        newest = prompt.history.depth - marked.depth < max(len(prompt.newest_message()), 1)
        return (3, "the newest message") if newest else (2, "an earlier message")
    following = prompt.head.since(marked.depth)[:1]
    if marked.block.kind is Kind.TOOL and all(prefix.block.kind is not Kind.TOOL for prefix in following):
        return 0, "the last tool"
    return 1, marked.path


def _duration(seconds: int) -> str:
    return count(seconds // 60, "minute") if seconds % 3600 else count(seconds // 3600, "hour")
