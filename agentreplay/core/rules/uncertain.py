"""What the request bytes do not settle. These never fail a build by default."""

from __future__ import annotations

from collections.abc import Iterator

from agentreplay.core.change import compare, compare_text
from agentreplay.core.conversations.step import Step
from agentreplay.core.model.prompt import Kind, Prefix
from agentreplay.core.rules.rule import Case, Claim, Rule
from agentreplay.core.text import PLACEHOLDER, Hide
from agentreplay.core.trace import Trace
from agentreplay.core.volatile import same_message

UNCERTAIN_LOSS = Rule(
    "uncertain-loss",
    "warning",
    summary="Something changed that may lose the cache; the sources disagree or are silent.",
    why="Effort, speed, beta headers, the first image and the server's own edits can all cost the cached history, but "
    "not on every model. The simulator gives them the benefit of the doubt.",
    bad='create(output_config={"effort": "low" if easy else "high"})',
    good='history.append({"role": "system", "content": [], "output_config": {"effort": "low"}})',
    fix="keep it the same for the whole conversation, or look at the provider's usage for that request",
)
USAGE_MISMATCH = Rule(
    "usage-mismatch",
    "warning",
    summary="The provider read less than simulated for an unchanged request.",
    why="The request is right, so the loss is past the client: a gateway that drops markers or spreads requests over "
    "several accounts.",
    bad="base_url = GATEWAY_THAT_REBUILDS_MESSAGES",
    good="base_url = GATEWAY_THAT_PASSES_THEM_THROUGH",
    fix="check that any gateway forwards markers and keeps a conversation on one deployment",
)
RECORDING_DRIFT = Rule(
    "recording-drift",
    "warning",
    summary="The responses were recorded for other messages.",
    why="The cache verdict holds, being about today's requests. The replies prove nothing about the new messages.",
    bad='agent.run("add a test")  # recorded with "fix the bug"',
    good="pytest --agent-replay-record=all -k that_test",
    fix="record the test again when convenient",
)
UNKNOWN_MODEL = Rule(
    "unknown-model",
    "warning",
    summary="The model's cache rules are not known.",
    why="Its minimum, window and price are guesses. The prefix check does not depend on them.",
    bad='create(model="prod-deployment")',
    good='[tool.agentreplay.models]\nprod-deployment = "claude-sonnet-5-5"',
    fix="say which model it is under `models` in [tool.agentreplay]",
)
UNKNOWN_BLOCK = Rule(
    "unknown-block",
    "note",
    summary="A block has a type that agentreplay does not know.",
    why="It is compared and counted like any other block, but the server may treat it in a way that is not simulated.",
    bad='{"type": "next_years_block"}',
    good="pip install --upgrade  # once agentreplay knows it",
    fix="upgrade agentreplay; until then, trust the provider's usage over the simulated figures",
)
RULES = (UNCERTAIN_LOSS, USAGE_MISMATCH, RECORDING_DRIFT, UNKNOWN_MODEL, UNKNOWN_BLOCK)

_LEAST_READ = 0.8  # of the simulated read, which leaves room for the error of an estimate


def check(trace: Trace) -> Iterator[Claim]:
    seen: set[Prefix] = set()
    agreeing: set[tuple[Prefix, Prefix]] = set()
    for step in trace.steps:
        if step.role == "failed":
            continue
        if not step.prompt.model.known:
            yield UNKNOWN_MODEL.claim(f"the cache rules of `{step.prompt.model.name}` are assumed", step)
        for prefix in step.prompt.history.backwards():
            if prefix in seen:
                break
            seen.add(prefix)
            if prefix.block.kind is Kind.UNKNOWN:
                yield UNKNOWN_BLOCK.claim(f"`{prefix.block.name}` blocks are not modelled", step, path=prefix.path)
        yield from _uncertain(trace, step)
        yield from _mismatch(trace, step)
        if not trace.divergence(step) or trace.changes_only_the_tail(step):
            yield from _drift(step, agreeing, trace.hide)


def _uncertain(trace: Trace, step: Step) -> Iterator[Claim]:
    read = trace.uses[step].read
    at_stake = [f"up to {read:,} tokens are at stake"] if read else []
    if step.call.reply.server_edit:
        yield UNCERTAIN_LOSS.claim(f"the server edited the prompt: {step.call.reply.server_edit}", step, notes=at_stake)
    if step.parent is None or trace.divergence(step) or step.prompt.disputed == step.parent.prompt.disputed:
        return
    for name, value in step.prompt.disputed.items():
        if (before := step.parent.prompt.disputed.get(name, value)) != value:
            change = compare_text(before, value, name)
            yield UNCERTAIN_LOSS.claim(
                f"a change of {name} may lose the cache", step, Case.PLAIN, change, notes=at_stake
            )


def _mismatch(trace: Trace, step: Step) -> Iterator[Claim]:
    usage, use = step.call.reply.usage, trace.uses[step]
    if usage is None or use.estimated or step.call.recorded or use.policy.best_effort:
        return
    if usage.read < _LEAST_READ * use.read:
        notes = [f"it read {usage.read:,} tokens where {use.read:,} were simulated"]
        yield USAGE_MISMATCH.claim("the provider read less than it should have", step, notes=notes)


def _drift(step: Step, compared: set[tuple[Prefix, Prefix]], hide: Hide) -> Iterator[Claim]:
    """Looks only at the blocks that no earlier request was compared on."""
    if step.call.recorded is None:
        return
    message = "the responses were recorded for other messages"
    old, new = step.call.recorded.history, step.prompt.history
    if old.depth != new.depth:
        yield RECORDING_DRIFT.claim(message, step, path="messages")
        return
    while old is not new and (old, new) not in compared:
        compared.add((old, new))
        if old.block != new.block and not _as_recorded(old.block.content, new.block.content, hide):
            yield RECORDING_DRIFT.claim(message, step, Case.PLAIN, compare(old.block, new.block, new.path))
            return
        old, new = old.parent, new.parent


def _as_recorded(recorded: str, sent: str, hide: Hide) -> bool:
    return same_message(recorded, hide(sent) if PLACEHOLDER.search(recorded) else sent)
