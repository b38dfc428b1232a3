"""Side requests: they must reuse their parent's prefix, be declared, and fit the window."""

from __future__ import annotations

from collections.abc import Iterator

from agentreplay.core.conversations.pasting import QUOTABLE
from agentreplay.core.conversations.step import Step
from agentreplay.core.model.prompt import Kind
from agentreplay.core.rules.rule import Case, Claim, Rule
from agentreplay.core.text import Hide
from agentreplay.core.trace import Trace

COLD_FORK = Rule(
    "cold-fork",
    "error",
    summary="A side request does not reuse its parent's cached prefix.",
    why="A summary or a title with its own system prompt, without the tools, or with the transcript pasted in as text "
    "pays in full for the conversation, just when that is at its longest.",
    bad='create(system="You summarise.", messages=[*history, user("Summarise.")])',
    good='create(system=system, tools=tools, messages=[*history, user("Summarise.")])',
    fix="send the parent's model, tools, system and messages unchanged, and append the instruction as a user message",
)
UNDECLARED_FORK = Rule(
    "undeclared-fork",
    "error",
    summary="A request branches off a conversation, and nobody declared it.",
    why="The branch reuses the cache, but its answer is never sent again. That is right for a title or a summary and a "
    "bug anywhere else, so the test has to say which it is.",
    bad="agent.suggest_title()",
    good='with agent_replay.fork("title"):\n    agent.suggest_title()',
    fix="declare it with `agent_replay.fork` or `agent_replay.compaction`",
)
COMPACTION_BUFFER = Rule(
    "compaction-buffer",
    "error",
    summary="The conversation, the summary prompt and its `max_tokens` do not fit the context window.",
    why="A cache-safe summary resends the whole conversation, so it needs room. Without it the call fails.",
    bad="if tokens > WINDOW - 1_000: compact(max_tokens=20_000)",
    good="if tokens > WINDOW - 30_000: compact(max_tokens=20_000)",
    fix="compact earlier, or lower the summary's `max_tokens`",
)
RULES = (COLD_FORK, UNDECLARED_FORK, COMPACTION_BUFFER)


def check(trace: Trace) -> Iterator[Claim]:
    """A cold fork is found with the other breaks."""
    for _, step in trace.followers():
        warm = not trace.divergence(step) or trace.changes_only_the_tail(step)
        if step.role != "turn" and warm and not step.declared:
            message = "a request branches off its conversation and reuses the cache, but is not declared"
            yield UNDECLARED_FORK.claim(message, step, Case.UNDECLARED, help=_declaration(step, trace.hide))
        window, needed = step.prompt.model.window, trace.uses[step].total + step.prompt.max_output
        if window and needed > window and (step.role == "compaction" or step.summarises):
            message = f"the summary needs {needed:,} tokens of a {window:,}-token window"
            yield COMPACTION_BUFFER.claim(message, step, path="max_tokens")


def _declaration(step: Step, hide: Hide) -> str:
    kind, name = ("compaction", "summary") if step.summarises else ("fork", "side request")
    texts = [block.content for block in step.prompt.newest_message() if block.kind is Kind.TEXT]
    if step.parent and step.call.caller not in (None, step.parent.call.caller):
        line = f'agent_replay.{kind}("{name}", caller="{step.call.caller}")'
    elif texts and (snippet := QUOTABLE.search(hide(texts[-1]))):
        line = f'agent_replay.{kind}("{name}", prompt="{snippet[0].strip()}")'
    else:
        line = f'with agent_replay.{kind}("{name}"): ...'
    return f"if it is meant, declare it in the test:\n{line}"
