"""Prompt text that differs only by a time, an order or an id."""

from __future__ import annotations

from collections.abc import Iterator

from agentreplay.core.divergence import compare_lists
from agentreplay.core.lineage import Step
from agentreplay.core.prompt import Prefix
from agentreplay.core.rules.rule import Rule
from agentreplay.core.snapshot import Difference
from agentreplay.core.trace import Trace
from agentreplay.core.verdict import Finding
from agentreplay.core.volatile import Volatility, fingerprint

TIMESTAMP_LEAK = Rule(
    "timestamp-leak",
    "error",
    summary="A time in the cached prefix changes between turns, conversations or runs.",
    why="Everything after the time is written again whenever it changes: on each turn for a time of day, and for each "
    "user or day when it is read once.",
    bad='system = f"{RULES}\\nCurrent time: {datetime.now()}"',
    good='content.append(text(f"<system-reminder>It is {datetime.now()}.</system-reminder>"))',
    fix="keep the prefix fixed and send the time in the next message, as a <system-reminder>",
)
UNSTABLE_ORDER = Rule(
    "unstable-order",
    "error",
    summary="The same tools, schema keys or names are sent in another order.",
    why="The cache compares bytes. A set, a directory listing or a database gives the same items in another order in "
    "the next process, and no process can read what another wrote.",
    bad="tools = [TOOLS[name] for name in set(enabled)]",
    good="tools = [TOOLS[name] for name in sorted(enabled)]",
    fix="send the items in one fixed order: keep them in a list, or sort them",
)
UNSTABLE_VALUE = Rule(
    "unstable-value",
    "error",
    summary="An id, a random number or a temporary path in the cached prefix changes.",
    why="A value that belongs to one session makes the text around it, and all that follows, that session's alone.",
    bad='system = [cached(f"Session {uuid4()}\\n{RULES}")]',
    good='system = [cached(RULES), text(f"Session {session_id}")]',
    fix="make the value once a session, and send it after the shared layers' last breakpoint",
)
RULES = (TIMESTAMP_LEAK, UNSTABLE_ORDER, UNSTABLE_VALUE)

BY_VOLATILITY: dict[Volatility, Rule] = {"time": TIMESTAMP_LEAK, "order": UNSTABLE_ORDER, "value": UNSTABLE_VALUE}
_CAUSE: dict[Volatility, str] = {"time": "a time in", "order": "the order within", "value": "a value in"}


def message(volatility: Volatility, subject: str, between: str) -> str:
    return f"{_CAUSE[volatility]} {subject} changes between {between}"


def check(trace: Trace) -> Iterator[Finding]:
    """Between conversations. A difference between turns is found with the other breaks."""
    prints: dict[Prefix, int] = {}
    first_with: dict[object, tuple[Step, list[Prefix]]] = {}
    sent: set[Prefix] = set()
    openers = [(step, _shared_blocks(trace, step)) for step in trace.openers()]
    if len({blocks[-1] for _, blocks in openers if blocks}) < 2:
        return
    for step, blocks in openers:
        if not blocks or blocks[-1] in sent:
            continue
        sent.add(blocks[-1])
        prints |= {prefix: fingerprint(prefix.block.content) for prefix in blocks if prefix not in prints}
        likeness = step.prompt.model.name, *sorted(prints[prefix] for prefix in blocks)
        earlier, theirs = first_with.setdefault(likeness, (step, blocks))
        at = next((at for at, prefix in enumerate(blocks) if prefix.block != theirs[at].block), None)
        if at is None:
            continue
        _, _, change = compare_lists(theirs[at:], blocks[at:], trace.hide, open_ended=False)
        if change.volatility:
            size = trace.size(step, blocks[-1])
            yield BY_VOLATILITY[change.volatility].finding(
                message(change.volatility, "a shared layer", "conversations"),
                step,
                change,
                lost_tokens=max(size - trace.outcomes[step].read, 0) if size >= step.prompt.model.minimum else 0,
                clock_reads=list(step.call.clock_reads) if change.volatility == "time" else [],
                notes=[f"compared with request {earlier.number}"],
            )


def between_runs(cause: Volatility, difference: Difference, clock_reads: list[str]) -> Finding:
    layout, layer = difference.layout, difference.layer
    return BY_VOLATILITY[cause].finding(
        message(cause, f"{layer.scope} layer `{layer.name}`", "runs"),
        change=difference.change,
        request=layout.request,
        requests=[layout.request],
        sent_from=layout.source,
        lost_tokens=layout.shared[-1].end,
        clock_reads=clock_reads,
        notes=["found by the probe, which ran the test again with another date, hash seed and temporary folder"],
    )


def _shared_blocks(trace: Trace, step: Step) -> list[Prefix]:
    return [prefix for layer in trace.layers(step) if layer.shared for prefix in layer.blocks]
