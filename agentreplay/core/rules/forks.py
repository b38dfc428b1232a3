"""Side requests: they must reuse their parent's prefix, be declared, and fit the window."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import cache
from itertools import islice

from agentreplay.core.conversations import asks_for_summary
from agentreplay.core.lineage import Step
from agentreplay.core.prompt import Block, Kind
from agentreplay.core.rules.rule import Rule
from agentreplay.core.text import Hide
from agentreplay.core.trace import Trace
from agentreplay.core.verdict import Finding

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

_PASTE_TOKENS = 1024
_RECENT = 32  # conversations that a pasted transcript is looked for in
_PLAIN = re.compile(r"[A-Za-z0-9 .,;()_=-]{12,60}|[^\x00-\x7f]{6,30}")  # survives JSON, XML and repr() escaping


def check(trace: Trace) -> Iterator[Finding]:
    for _, step in trace.followers():
        if step.role != "turn":
            yield from _check_fork(trace, step)
        window, needed = step.prompt.model.window, trace.outcomes[step].total + step.prompt.max_output
        if window and needed > window and (step.role != "turn" or not step.children) and asks_for_summary(step):
            message = f"the summary needs {needed:,} tokens of a {window:,}-token window"
            yield COMPACTION_BUFFER.finding(message, step, path="max_tokens")
    yield from _pasted_transcripts(trace)


def _check_fork(trace: Trace, step: Step) -> Iterator[Finding]:
    divergence = trace.divergences.get(step)
    if divergence and divergence.breaks:
        if trace.recurs_in_turns(divergence):
            return
        name = f"{step.role} `{step.call.fork.name}`" if step.call.fork else "a side request"
        message = f"{name} does not reuse its parent's prefix: {divergence.subject} {divergence.verb}"
        if trace.expired(step, divergence):
            yield COLD_FORK.finding(f"{message}, after the cache had expired anyway", step, severity="note")
        else:
            yield COLD_FORK.finding(message, step, divergence.change, lost_tokens=trace.lost_by(step, divergence))
    elif not step.declared:
        message = "a request branches off its conversation and reuses the cache"
        if trace.declarable:
            yield UNDECLARED_FORK.finding(f"{message}, but is not declared", step, help=_declaration(step, trace.hide))
        else:
            yield UNDECLARED_FORK.finding(message, step, severity="note", help="")


def _declaration(step: Step, hide: Hide) -> str:
    kind, name = ("compaction", "summary") if asks_for_summary(step) else ("fork", "side request")
    texts = [block.content for block in step.prompt.newest_message() if block.kind is Kind.TEXT]
    if step.parent and step.call.caller not in (None, step.parent.call.caller):
        line = f'agent_replay.{kind}("{name}", caller="{step.call.caller}")'
    elif texts and (snippet := _PLAIN.search(hide(texts[-1]))):
        line = f'agent_replay.{kind}("{name}", prompt="{snippet[0].strip()}")'
    else:
        line = f'with agent_replay.{kind}("{name}"): ...'
    return f"if it is meant, declare it in the test:\n{line}"


def _pasted_transcripts(trace: Trace) -> Iterator[Finding]:
    latest: dict[Step, Step] = {}  # each conversation's newest turn, the most recently active last
    snippets = cache(_snippets)
    for step in trace.steps:
        if step.role != "turn":
            continue
        if step.parent is None and latest and step.prompt.history.text_tokens >= _PASTE_TOKENS / 2:
            text = "\n".join(block.content for block in step.prompt.newest_message())
            for source in islice(reversed(latest.values()), _RECENT):
                blocks = [prefix.block for prefix in source.prompt.history.since()]  # its reply was never cached
                pasted = _pasted_tokens(text, [(block, found) for block in blocks if (found := snippets(block))])
                if pasted * source.prompt.model.density >= _PASTE_TOKENS:
                    outcome = trace.outcomes[step]
                    yield COLD_FORK.finding(
                        "a request pastes in an earlier conversation as text",
                        step,
                        path=step.prompt.history.path,
                        lost_tokens=min(round(pasted * source.prompt.model.density), outcome.total - outcome.read),
                        notes=[f"the conversation is that of request {source.number}"],
                    )
                    break
        latest.pop(step.root, None)
        latest[step.root] = step


def _snippets(block: Block) -> list[str]:
    """A little of the block's own words from its start, middle and end."""
    text = block.content
    if block.kind not in (Kind.TEXT, Kind.RESULT):
        return []
    if block.kind is Kind.RESULT:
        text = re.sub(r'\\.|"tool_\w+":"[^"]*"|"\w+":|"(?:tool_result|text)"', "\n", text)
    found = (_PLAIN.search(text, len(text) * third // 3) for third in range(3))
    return [snippet[0].strip() for snippet in found if snippet]


def _quotes(text: str, snippet: str) -> bool:
    """JSON writers escape what is not ASCII unless they are told otherwise."""
    return snippet in text or (not snippet.isascii() and json.dumps(snippet)[1:-1] in text)


def _pasted_tokens(text: str, blocks: list[tuple[Block, list[str]]]) -> float:
    """Tokens of a conversation that `text` repeats, if that is most of it and not just a document that both hold."""
    sample = blocks[:: len(blocks) // 8 + 1]
    if sum(_quotes(text, snippets[0]) for _, snippets in sample) * 2 < len(sample):
        return 0
    shares = [
        (block, sum(_quotes(text, snippet) for snippet in snippets) / len(snippets)) for block, snippets in blocks
    ]
    found = [block for block, share in shares if share]
    tokens = sum(block.text_tokens * share for block, share in shares)
    dialogue = any(block.from_model or block.kind is Kind.RESULT for block in found) and len(found) * 2 > len(blocks)
    return tokens if dialogue and tokens * 2 > sum(block.text_tokens for block, _ in blocks) else 0
