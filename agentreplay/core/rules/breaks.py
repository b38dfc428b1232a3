"""A request that does not extend the one before it, named for the first thing that differs."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import structs

from agentreplay.core.conversations.step import Evidence, Step
from agentreplay.core.divergence import Divergence
from agentreplay.core.model.prompt import Prefix, Prompt, Tier, in_history
from agentreplay.core.rules import unstable
from agentreplay.core.rules.forks import COLD_FORK
from agentreplay.core.rules.releases import releases
from agentreplay.core.rules.rule import Case, Claim, Rule
from agentreplay.core.rules.unchecked import UNUSED_DECLARATION
from agentreplay.core.trace import Trace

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
    fix="only append; to shorten the history, drop or summarise most of it at once, and declare that with "
    "`agent_replay.compaction`",
)
TRANSIENT_TAIL = Rule(
    "transient-tail",
    "note",
    summary="Only content after the last breakpoint of the newest message was replaced.",
    why="An entry ends before that content, so only the content itself is paid in full. With no breakpoint there, "
    "this would be a break.",
    bad="content = [result, cached(steps_left)]",
    good="content = [cached(result), steps_left]",
    fix="keep the breakpoint before the part that changes, and keep that part short",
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

_TAIL = TRANSIENT_TAIL, "the end of the newest message was replaced"
_BY_TIER = {
    Tier.MODEL: MODEL_CHANGED,
    Tier.TOOLS: TOOLS_CHANGED,
    Tier.SYSTEM: SYSTEM_CHANGED,
    Tier.MESSAGES: HISTORY_REWRITTEN,
}


def check(trace: Trace) -> Iterator[Claim]:
    divergences = [(parent, step, found) for parent, step in trace.followers() if (found := trace.divergence(step))]
    # A time or an order that breaks the turns breaks their forks too, which is no fault of the forks.
    volatile = {
        (found.tier, found.change.volatility)
        for _, step, found in divergences
        if step.role == "turn" and found.change.volatility and not trace.changes_only_the_tail(step)
    }
    released = releases(trace) if divergences else set()
    for parent, step, found in divergences:
        loss, same_head = trace.losses[step], step.prompt.head is parent.prompt.head
        if step.cut and same_head:
            yield from _cut(step, found, loss.tokens)
        elif trace.changes_only_the_tail(step):
            rule, message = _name(parent, step, found) if found.in_params else _TAIL
            yield rule.claim(message, step, Case.HARMLESS, found.change, lost_tokens=loss.behind)
        elif same_head and step.prompt.drops_only_thinking(parent.prompt):
            message = f"{step.prompt.model.name} drops earlier thinking at each user turn"
            yield THINKING_DROPPED.claim(message, step, lost_tokens=loss.tokens)
        elif step.role == "turn" or (found.tier, found.change.volatility) in volatile:
            claim = _break(trace, parent, step, found, *_name(parent, step, found))
            yield (
                structs.replace(claim, case=Case.RELEASE_BREAK)
                if step in released and claim.case is Case.BREAK
                else claim
            )
        else:
            yield _break(trace, parent, step, found, COLD_FORK, _cold_fork(step, found))
    yield from _unused_compactions(trace)


def _name(parent: Step, step: Step, divergence: Divergence) -> tuple[Rule, str]:
    if divergence.tier is Tier.MODEL:
        return MODEL_CHANGED, f"the model changed from {parent.prompt.model.name} to {step.prompt.model.name}"
    if divergence.change.volatility:
        return unstable.name(divergence.change.volatility, divergence, "turns")
    return PARAMS_CHANGED if divergence.in_params else _BY_TIER[
        divergence.tier
    ], f"{divergence.subject} {divergence.verb}"


def _cold_fork(step: Step, divergence: Divergence) -> str:
    name = f"{step.role} `{step.call.fork.name}`" if step.call.fork else "a side request"
    if step.evidence is Evidence.PASTE:
        return f"{name} pastes in an earlier conversation as text"
    return f"{name} does not reuse its parent's prefix: {divergence.subject} {divergence.verb}"


def _break(trace: Trace, parent: Step, step: Step, divergence: Divergence, rule: Rule, message: str) -> Claim:
    before, loss, places = parent.prompt, trace.losses[step], trace.uses[parent].breakpoints
    intact = before.head if step.cut else before.end
    if loss.held is None or (loss.held is not intact and before.earlier(loss.held, divergence.shared) is loss.held):
        return rule.claim(
            f"{message}, after the cache had expired anyway", step, Case.HARMLESS, divergence.change, help=""
        )
    if step.evidence is Evidence.PASTE:
        notes = [f"the conversation is that of request {parent.number}"]
        return rule.claim(
            message, step, Case.BREAK, path=step.prompt.history.path, lost_tokens=loss.tokens, notes=notes
        )
    # What lay behind the parent's last breakpoint would not have been read anyway, and is the markers' fault.
    marked = trace.size(parent, places[-1].prefix) - trace.uses[step].read if places else loss.tokens
    return rule.claim(
        message,
        step,
        Case.BREAK,
        divergence.change,
        help=(rule is not COLD_FORK and _move_marker(before, divergence.shared)) or rule.fix,
        lost_tokens=loss.tokens if rule is COLD_FORK else max(marked, 0),
        clock_reads=list(step.call.clock_reads) if rule is unstable.TIMESTAMP_LEAK else [],
        notes=["model, tools and system must survive a compaction"] if step.cut else [],
    )


def _move_marker(before: Prompt, shared: Prefix) -> str:
    """What comes and goes at the end of the newest message may stay, once a marker is ahead of it."""
    if not in_history(shared) or any(prefix.block.from_model for prefix in before.history.since(shared.depth - 1)):
        return ""
    return f"put the last marker on {shared.path}, before the part that changes"


def _cut(step: Step, divergence: Divergence, lost: int) -> Iterator[Claim]:
    """A restart begins like any new conversation, so it needs no declaration and the markers' rules judge it."""
    assert step.cut
    if step.evidence is Evidence.RESTART or (step.cut.declared and not lost):
        return
    case = Case.HARMLESS if step.cut.declared else Case.UNDECLARED
    help_ = 'if it is meant, declare it in the test:\nagent_replay.compaction("trim")'
    yield HISTORY_REWRITTEN.claim(
        "the history was cut",
        step,
        case,
        divergence.change,
        lost_tokens=lost,
        notes=["with a marker on the system prompt, that much would survive the cut"] if lost else [],
        help="" if step.cut.declared else help_,
    )


def _unused_compactions(trace: Trace) -> Iterator[Claim]:
    declared = {step.call.may_cut for step in trace.steps} - {step.call.may_cut for step in trace.steps if step.cut}
    for name in sorted(fork.name for fork in declared if fork):
        yield Claim(UNUSED_DECLARATION.finding(f"compaction `{name}` is declared, but the history is never cut"))
