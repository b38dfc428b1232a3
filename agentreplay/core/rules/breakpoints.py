"""A prefix that is sent again unchanged and still not read, and markers that the provider would refuse."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from agentreplay.core.divergence import compare_text
from agentreplay.core.lineage import Step
from agentreplay.core.prompt import Kind, Prefix, Prompt, in_history
from agentreplay.core.rules.rule import Rule
from agentreplay.core.trace import Reuse, Trace
from agentreplay.core.verdict import Finding
from agentreplay.core.volatile import common_length

NO_BREAKPOINT = Rule(
    "no-breakpoint",
    "error",
    summary="A cacheable prefix is sent again with no marker.",
    why="Caching is opt-in. Without a marker nothing is written, and nothing is read.",
    bad="create(system=system, messages=history)",
    good='create(system=system, messages=history, cache_control={"type": "ephemeral"})',
    fix="mark the end of the system prompt and of the newest message on every request",
)
UNCACHED_HISTORY = Rule(
    "uncached-history",
    "error",
    summary="The conversation grows behind the last breakpoint.",
    why="Only what comes before a breakpoint is cached, so reads stay flat while each turn pays for all the history.",
    bad="create(system=[cached(RULES)], messages=history)",
    good='create(system=[cached(RULES)], messages=history, cache_control={"type": "ephemeral"})',
    fix="move a marker to the newest message on every turn, or let the API's automatic caching do it",
)
MISPLACED_BREAKPOINT = Rule(
    "misplaced-breakpoint",
    "error",
    summary="Requests share a prefix, but no breakpoint ends it.",
    why="An entry is written only at a breakpoint. One that includes a varying question is never read again.",
    bad="create(system=[text(RUBRIC)], messages=[user(cached(question))])",
    good="create(system=[cached(RUBRIC)], messages=[user(question)])",
    fix="put a marker on the last block that the requests share",
)
LOOKBACK_EXCEEDED = Rule(
    "lookback-exceeded",
    "error",
    summary="The last entry is too many blocks behind the breakpoint to be found.",
    why="From each breakpoint the server searches 20 positions. A turn that adds more misses an entry that is there.",
    bad="history += thirty_blocks  # one marker, on the last",
    good="history += thirty_blocks  # a second marker stays where the last turn ended",
    fix="keep a second marker where the previous request's last one was",
)
INVALID_BREAKPOINT = Rule(
    "invalid-breakpoint",
    "error",
    summary="The provider would refuse the request's markers.",
    why="Replay answers from the cassette, but the API answers 400 to a fifth marker, to a 1h marker after a 5m one, "
    "and to a marker on a block that cannot take one.",
    bad="history.append(user(cached(result)))  # and never unmarked",
    good="create(messages=[*history[:-1], with_marker(history[-1])])",
    fix="use at most 4 markers, longer lifetimes first, and only on blocks that accept one",
)
BELOW_MINIMUM = Rule(
    "below-minimum",
    "warning",
    summary="A marked prefix is shorter than the model's minimum.",
    why="The provider ignores the marker in silence. Near the minimum, an estimate may fall on the wrong side.",
    bad="system = [cached(ONE_LINE)]",
    good="system = [text(ONE_LINE), cached(PROJECT_MEMORY)]",
    fix="put the marker after more stable content, or test with a prompt of production size",
)
CACHE_EXPIRED = Rule(
    "cache-expired",
    "warning",
    summary="An entry outlived its lifetime before it was needed again.",
    why="An entry lasts 5 minutes from the start of its last use, unless its marker asks for an hour.",
    bad='{"type": "ephemeral"}  # with users who think for ten minutes',
    good='{"type": "ephemeral", "ttl": "1h"}',
    fix='if such pauses are usual, ask for a longer lifetime: `"ttl": "1h"` on Claude markers',
)
COLD_FAN_OUT = Rule(
    "cold-fan-out",
    "warning",
    summary="Requests with one prefix start before any of them has cached it.",
    why="An entry can be read only once the response that writes it has begun, so each of them writes it again.",
    bad="await gather(*(ask(q) for q in questions))",
    good="await ask(questions[0])\nawait gather(*(ask(q) for q in questions[1:]))",
    fix="send one request first, or pre-warm with `max_tokens=0`, then fan out",
)
RULES = (
    NO_BREAKPOINT,
    UNCACHED_HISTORY,
    MISPLACED_BREAKPOINT,
    LOOKBACK_EXCEEDED,
    INVALID_BREAKPOINT,
    BELOW_MINIMUM,
    CACHE_EXPIRED,
    COLD_FAN_OUT,
)

WORTH_FAILING = 1024  # tokens that a run must lose for one reason
_MISSED = {
    "expired": (CACHE_EXPIRED, "an entry expired before it was needed again"),
    "pending": (COLD_FAN_OUT, "a request started before the one that caches its prefix was answered"),
    "lookback": (LOOKBACK_EXCEEDED, "the last entry is too many blocks behind the breakpoint to be found"),
}


def check(trace: Trace) -> Iterator[Finding]:
    losses: defaultdict[str, list[Finding]] = defaultdict(list)
    for step in trace.steps:
        for problem in step.prompt.problems:
            yield INVALID_BREAKPOINT.finding(problem.message, step, path=problem.path)
        if finding := _loss(trace, step):
            losses[finding.rule].append(finding)
    for findings in losses.values():
        if findings[0].severity != "error" or sum(finding.lost_tokens for finding in findings) >= WORTH_FAILING:
            yield from findings
    yield from _shared_starts(trace)


def _loss(trace: Trace, step: Step) -> Finding | None:
    divergence, outcome = trace.divergences.get(step), trace.outcomes[step]
    if divergence and not (divergence.transient or step.restarts):
        return None  # the break is the more specific cause
    if missed := outcome.missed:
        rule, message = _MISSED[missed.reason]
        place = step.prompt.breakpoints[-1].prefix if rule is LOOKBACK_EXCEEDED else missed.prefix
        lost = max(min(missed.tokens, outcome.total) - outcome.read, 0)
        return rule.finding(message, step, path=_last_block(step.prompt, place).path, lost_tokens=lost)
    reuse = trace.reuse.get(step)
    if reuse is None or step.prompt.model.implicit or reuse.tokens <= outcome.read:
        return None
    return _unread(trace, step, reuse) if _in_time(trace, reuse.earlier, step) else None


def _in_time(trace: Trace, earlier: Step, step: Step) -> bool:
    """An entry that the earlier request had written would still be there."""
    gap = trace.outcomes[step].time - trace.outcomes[earlier].time
    return gap <= max((mark.ttl for mark in step.prompt.breakpoints), default=300)


def _unread(trace: Trace, step: Step, reuse: Reuse) -> Finding | None:
    prompt, earlier = step.prompt, reuse.earlier.prompt
    markable = _last_block(prompt, reuse.prefix)  # no marker could save the hidden text that follows it
    tokens = min(trace.size(step, markable), trace.size(reuse.earlier, markable))
    lost, path = tokens - trace.outcomes[step].read, markable.path
    shared = prompt.index(reuse.prefix)
    if tokens < prompt.model.minimum:
        if not any(earlier.index(mark.prefix) <= shared for mark in earlier.breakpoints):
            return None
        message = (
            f"a marked prefix is under the {prompt.model.minimum:,} tokens that {prompt.model.name} needs to cache it"
        )
        return BELOW_MINIMUM.finding(message, step, path=path, notes=[f"it has about {tokens:,}"])
    if lost <= 0:
        return None
    if not prompt.breakpoints or not earlier.breakpoints:
        return NO_BREAKPOINT.finding("a prefix is sent again with no marker", step, path=path, lost_tokens=lost)
    last = earlier.breakpoints[-1].prefix
    if step.parent and in_history(reuse.prefix) and earlier.index(last) <= shared:
        if lost < WORTH_FAILING and last.block in earlier.newest_message():
            return None  # a reminder after the marker is cached a turn late, by design
        message = "the history after the last breakpoint is paid in full on each turn"
        return UNCACHED_HISTORY.finding(message, step, path=path, lost_tokens=lost)
    message = "requests share a prefix that no breakpoint ends"
    return MISPLACED_BREAKPOINT.finding(message, step, path=path, lost_tokens=lost, help=f"put a marker on {path}")


def _shared_starts(trace: Trace) -> Iterator[Finding]:
    """Blocks are matched whole, so a long fixed text is written again each time that its block ends differently."""
    latest: dict[object, tuple[Step, str]] = {}
    for step in trace.openers():
        prompt = step.prompt
        if prompt.model.implicit or not prompt.breakpoints:
            continue
        for prefix in prompt.backwards(prompt.breakpoints[-1].prefix):
            text, size = prefix.block.content, trace.size(step, prefix)
            if prefix.block.kind is not Kind.TEXT or prefix.block.text_tokens < WORTH_FAILING / 2:
                continue
            place = prompt.head if in_history(prefix) else None, prefix.parent, text[:500]
            earlier, theirs = latest.get(place, (step, text))
            latest[place] = step, text
            if theirs == text or size <= trace.outcomes[step].read or not _in_time(trace, earlier, step):
                continue
            share = prefix.block.text_tokens * prompt.model.density / prompt.estimate(prefix)
            lost = round(size * share * common_length(theirs, text) / len(text))
            change = compare_text(trace.hide(theirs), trace.hide(text), prefix.path + prefix.block.field)
            # A time or an id in a system prompt has a rule of its own. Any other difference may be a new release.
            if lost >= max(WORTH_FAILING, prompt.model.minimum) and (in_history(prefix) or not change.volatility):
                yield MISPLACED_BREAKPOINT.finding(
                    "requests share the start of a block, and blocks are cached only whole",
                    step,
                    change,
                    # Where the conversation goes on, the entry is read after all, and the loss is only at its start.
                    severity="error" if in_history(prefix) and not step.children else "warning",
                    lost_tokens=lost,
                    help=f"split {prefix.path} where the requests part, and put a marker on the shared half",
                )


def _last_block(prompt: Prompt, end: Prefix) -> Prefix:
    return next((prefix for prefix in prompt.backwards(end) if prefix.block.kind is not Kind.PARAMS), end)
