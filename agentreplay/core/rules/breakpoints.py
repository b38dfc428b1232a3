"""A prefix that is sent again unchanged and still not read, and markers that the provider would refuse."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import structs

from agentreplay.core.cache.simulator import Miss
from agentreplay.core.conversations.step import Step
from agentreplay.core.model.policy import SIGNIFICANT, Entries
from agentreplay.core.model.prompt import in_history
from agentreplay.core.rules.rule import Case, Claim, Rule
from agentreplay.core.trace import Trace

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
    fix='if such pauses are usual, ask for a longer lifetime: `"ttl": "1h"` on the markers',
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


def check(trace: Trace) -> Iterator[Claim]:
    for step in trace.steps:
        for problem in step.prompt.problems:
            yield INVALID_BREAKPOINT.claim(problem.message, step, path=problem.path)
        use, loss = trace.uses[step], trace.losses[step]
        broken = trace.divergence(step) and not (step.cut or trace.changes_only_the_tail(step))
        if use.missed and not broken:
            yield _missed(trace, step, use.missed)
        if loss.tokens and step.parent:
            yield from unmarked(trace, step, Case.LOSS)
        elif loss.source and not (loss.tokens or broken or use.policy.entries is Entries.AT_EVERY_TOKEN):
            yield from _below_minimum(trace, step, loss.source)


def _missed(trace: Trace, step: Step, miss: Miss) -> Claim:
    use = trace.uses[step]
    tokens = max(min(miss.tokens, use.total) - use.read, 0)
    path = step.prompt.last_block(use.breakpoints[-1].prefix if miss.reason == "lookback" else miss.prefix).path
    if miss.reason == "expired":  # which is no loss, since no arrangement of the prompt would have avoided it
        notes = [f"it held about {tokens:,} tokens"]
        return CACHE_EXPIRED.claim("an entry expired before it was needed again", step, path=path, notes=notes)
    if miss.reason == "pending":
        message = "a request started before the one that caches its prefix was answered"
        # The estimate of a block's shared start is not exact, and what it leaves over has no other cause.
        tokens = trace.losses[step].tokens if use.policy.entries is Entries.AT_EVERY_TOKEN else tokens
        return COLD_FAN_OUT.claim(message, step, path=path, lost_tokens=tokens)
    message = "the last entry is too many blocks behind the breakpoint to be found"
    return LOOKBACK_EXCEEDED.claim(message, step, Case.LOSS, path=path, lost_tokens=tokens)


def unmarked(trace: Trace, step: Step, case: Case) -> Iterator[Claim]:
    """The markers' share of a loss: text that stands where it should, with no entry that ends there."""
    loss, use = trace.losses[step], trace.uses[step]
    if not loss.source or not loss.shared or use.policy.entries is Entries.AT_EVERY_TOKEN:
        return
    before, places = loss.source.prompt, trace.uses[loss.source].breakpoints
    last = places[-1].prefix if places else None
    path = step.prompt.last_block(loss.shared).path
    ours, help_ = [place.prefix for place in use.breakpoints], None
    if not last or not ours:
        rule, lacks = NO_BREAKPOINT, not ours
        message = "a prefix is sent again with no marker" if lacks else "a prefix that is sent again had no marker"
    elif step.parent and not step.cut and (loss.behind or before.earlier(last, loss.shared) is last):
        rule, message = UNCACHED_HISTORY, "the history after the last breakpoint is paid in full on each turn"
        path, lacks = before.end.path, bool(loss.behind) or ours[-1] is not step.prompt.end
        if loss.tokens < SIGNIFICANT and in_history(last) and last.block in before.newest_message():
            case, message = Case.HARMLESS, "what follows the newest message's marker is cached a turn late"
    else:
        rule, message = MISPLACED_BREAKPOINT, "requests share a prefix that no breakpoint ends"
        help_, lacks = f"put a marker on {path}", step.prompt.last_block(loss.shared) not in ours
    # A request with the right marker reads nothing if the one before it wrote nothing.
    culprit = step if lacks else loss.source
    claim = rule.claim(message, culprit, case, path=path, lost_tokens=loss.tokens, help=help_ or rule.fix)
    yield structs.replace(claim, payer=step.number)


def _below_minimum(trace: Trace, step: Step, source: Step) -> Iterator[Claim]:
    shared, use = trace.losses[step].shared, trace.uses[step]
    assert shared
    end = step.prompt.last_block(shared)
    marked = any(
        source.prompt.earlier(place.prefix, shared) is place.prefix for place in trace.uses[source].breakpoints
    )
    if marked and use.read < (tokens := min(use.sizes.at(end), trace.size(source, end))) < use.policy.minimum:
        needs = f"the {use.policy.minimum:,} tokens that {step.prompt.model.name} needs to cache it"
        notes = [f"it has about {tokens:,}"]
        yield BELOW_MINIMUM.claim(f"a marked prefix is under {needs}", step, path=end.path, notes=notes)
