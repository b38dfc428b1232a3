"""A turn that does not extend the one before it, named for the first thing that differs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from agentreplay.core.conversations import asks_for_summary, holds_summary
from agentreplay.core.divergence import Divergence
from agentreplay.core.lineage import Step
from agentreplay.core.prompt import Kind, Prefix, Prompt, Tier, in_history
from agentreplay.core.rules import unstable
from agentreplay.core.rules.breakpoints import WORTH_FAILING
from agentreplay.core.rules.rule import Rule
from agentreplay.core.trace import Trace
from agentreplay.core.verdict import Finding

MODEL_CHANGED = Rule(
    "model-changed",
    "error",
    summary="A conversation moves to another model.",
    why="Each model has a cache of its own, so the new one is paid to read the whole conversation. Deep into a session "
    "that often costs more than letting the dearer model answer.",
    bad="model = HAIKU if is_easy(question) else OPUS",
    good="answer = subagent(HAIKU).run(brief)  # a short conversation of its own",
    fix="keep one model for the conversation, and hand easy work to a subagent with a short brief",
)
TOOLS_CHANGED = Rule(
    "tools-changed",
    "error",
    summary="A tool is added, removed or edited within a conversation.",
    why="Tools come first in the prompt, so any change to them loses everything.",
    bad="tools = READ_ONLY if planning else ALL_TOOLS",
    good="tools = [*ALL_TOOLS, ENTER_PLAN_MODE, EXIT_PLAN_MODE]  # refuse edits when they are called",
    fix="send the same tools on every turn: make modes into tools, and give rare tools `defer_loading`",
)
SYSTEM_CHANGED = Rule(
    "system-changed",
    "error",
    summary="The system prompt changes within a conversation.",
    why="The history follows the system prompt, so all of it is written again.",
    bad='system = RULES + ("You are in plan mode." if planning else "")',
    good='content.append(text("<system-reminder>You are in plan mode.</system-reminder>"))',
    fix="keep the system prompt fixed and send the news in the next message, as a <system-reminder>",
)
PARAMS_CHANGED = Rule(
    "params-changed",
    "error",
    summary="A parameter that is part of the cache key changes within a conversation.",
    why="Parameters such as `tool_choice`, `thinking` and the output format are rendered into the prompt.",
    bad='create(messages=history, tool_choice={"type": "none"})  # on the last turn only',
    good='create(messages=[*history, user("Answer now, without tools.")])',
    fix="keep the parameter the same for the whole conversation, and steer the model with a message",
)
HISTORY_REWRITTEN = Rule(
    "history-rewritten",
    "error",
    summary="A message that was already sent is edited, dropped or moved.",
    why="The cache is lost from that message on. Trimming a little on each turn costs more than it saves.",
    bad="messages = messages[-10:]",
    good='with agent_replay.compaction("summary"):\n    agent.compact()  # once, when the window is nearly full',
    fix="only append; to shorten the history, summarise it once and declare that with `agent_replay.compaction`",
)
TRANSIENT_TAIL = Rule(
    "transient-tail",
    "note",
    summary="Only content after the last breakpoint of the newest message was replaced.",
    why="An entry ends before that content, so nothing is lost. With no breakpoint there, this would be a break.",
    bad="content = [result, cached(steps_left)]",
    good="content = [cached(result), steps_left]",
    fix="nothing is lost; keep the breakpoint before the part that changes",
)
THINKING_DROPPED = Rule(
    "thinking-dropped",
    "warning",
    summary="The server removes earlier thinking, although the request only grew.",
    why="Older models drop thinking blocks once a user turn holds more than tool results, and the cache is lost from "
    "the first of them.",
    bad='create(model="claude-haiku-4-5", thinking=ENABLED)',
    good='create(model="claude-haiku-5-5", thinking=ADAPTIVE)',
    fix="use a model that keeps thinking across turns",
)
RULES = (
    MODEL_CHANGED,
    TOOLS_CHANGED,
    SYSTEM_CHANGED,
    PARAMS_CHANGED,
    HISTORY_REWRITTEN,
    TRANSIENT_TAIL,
    THINKING_DROPPED,
)

_BY_TIER = {
    Tier.MODEL: MODEL_CHANGED,
    Tier.TOOLS: TOOLS_CHANGED,
    Tier.SYSTEM: SYSTEM_CHANGED,
    Tier.MESSAGES: HISTORY_REWRITTEN,
}


def check(trace: Trace) -> Iterator[Finding]:
    summaries: dict[Step, Step] = {}  # by conversation: a summary that no rewrite has used yet
    side_calls: defaultdict[Step, list[Step]] = defaultdict(list)  # cache-safe ones, which may turn out to be summaries
    for parent, step in trace.followers():
        divergence = trace.divergences.get(step)
        broken = divergence is not None and divergence.breaks
        if divergence is None:
            pass
        elif divergence.transient:
            yield TRANSIENT_TAIL.finding("the end of the newest message was replaced", step, divergence.change)
        elif divergence.thinking_only:
            message = f"{step.prompt.model.name} drops earlier thinking at each user turn"
            yield THINKING_DROPPED.finding(message, step, lost_tokens=trace.lost_by(step, divergence))
        elif step.role == "turn" or trace.recurs_in_turns(divergence):
            if (calls := side_calls.pop(step.root, None)) and holds_summary(step, calls):
                summaries.setdefault(step.root, calls[-1])
            yield from _judge(trace, parent, step, divergence, summaries.get(step.root))

        may_summarise = not (trace.declarable or broken)
        if may_summarise and not step.children:
            side_calls[step.root].append(step)
        if step.role == "compaction" or (may_summarise and asks_for_summary(step)):
            summaries[step.root] = step
        elif step.role == "turn" and step.root in summaries and (broken or summaries[step.root].role != "compaction"):
            # A compaction may finish in the background, but a summary asked for in passing excuses nothing later.
            del summaries[step.root]


def _judge(trace: Trace, parent: Step, step: Step, divergence: Divergence, summary: Step | None) -> Iterator[Finding]:
    if divergence.tier is Tier.MESSAGES:
        if step.restarts or (summary and summary.role == "compaction"):
            return
        if summary or (not divergence.in_params and _summarised_by_server(parent, step)):
            yield HISTORY_REWRITTEN.finding("the history was replaced by a summary", step, severity="note", help="")
            return

    change = divergence.change
    rule, message = _BY_TIER[divergence.tier], f"{divergence.subject} {divergence.verb}"
    if divergence.tier is Tier.MODEL:
        message = f"the model changed from {parent.prompt.model.name} to {step.prompt.model.name}"
    elif divergence.in_params:
        rule = PARAMS_CHANGED
    elif change.volatility:
        rule = unstable.BY_VOLATILITY[change.volatility]
        subject = (
            "the tool list" if divergence.verb == "moved" and divergence.tier is Tier.TOOLS else divergence.subject
        )
        message = unstable.message(change.volatility, subject, "turns")

    if excuse := _excuse(trace, parent, step, divergence):
        yield rule.finding(f"{message}, {excuse}", step, change, severity="note", help="")
        return
    yield rule.finding(
        message,
        step,
        change,
        help=_move_marker(parent.prompt, divergence.shared) or rule.fix,
        lost_tokens=trace.lost_by(step, divergence),
        clock_reads=list(step.call.clock_reads) if rule is unstable.TIMESTAMP_LEAK else [],
        notes=["model, tools and system must survive a compaction"] if step.role == "turn" and summary else [],
    )


def _move_marker(before: Prompt, shared: Prefix) -> str:
    """What comes and goes at the end of the newest message may stay, once a marker is ahead of it."""
    if not in_history(shared) or any(prefix.block.from_model for prefix in before.history.since(shared.depth - 1)):
        return ""
    return f"put the last marker on {shared.path}, before the part that changes"


def _excuse(trace: Trace, parent: Step, step: Step, divergence: Divergence) -> str:
    """Why a break costs nothing, if it does not."""
    if trace.expired(step, divergence):
        return "after the cache had expired anyway"
    marks = parent.prompt.breakpoints + step.prompt.breakpoints
    if divergence.in_params and divergence.tier is Tier.MESSAGES and marks:
        history = trace.size(parent, parent.prompt.end) - trace.size(parent, parent.prompt.head)
        if history < WORTH_FAILING and not any(in_history(mark.prefix) for mark in marks):
            return "which is behind every breakpoint"
    return ""


def _summarised_by_server(parent: Step, step: Step) -> bool:
    new, old = (s.prompt.history.since()[:1] for s in (step, parent))
    return new != old and any(prefix.block.kind is Kind.SUMMARY for prefix in new)
