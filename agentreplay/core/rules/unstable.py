"""Names for prompt text that varies: by a time, an order, or any other value."""

from __future__ import annotations

from agentreplay.core.divergence import Divergence
from agentreplay.core.model.finding import Finding
from agentreplay.core.model.prompt import Tier
from agentreplay.core.places import BETWEEN_RUNS
from agentreplay.core.rules.rule import Rule, position
from agentreplay.core.snapshot import Difference
from agentreplay.core.volatile import Volatility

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
    summary="A name, an id, a counter or another value in the cached prefix varies.",
    why="A value that belongs to one session makes the text around it, and all that follows, that session's alone.",
    bad='system = [cached(f"Session {uuid4()}\\n{RULES}")]',
    good='system = [cached(RULES), text(f"Session {session_id}")]',
    fix="make the value once a session, and send it after the shared layers' last breakpoint",
)
RULES = (TIMESTAMP_LEAK, UNSTABLE_ORDER, UNSTABLE_VALUE)

_BY_VOLATILITY: dict[Volatility, tuple[Rule, str]] = {
    "time": (TIMESTAMP_LEAK, "a time in"),
    "order": (UNSTABLE_ORDER, "the order within"),
    "value": (UNSTABLE_VALUE, "a value in"),
}


def rule_for(volatility: Volatility) -> Rule:
    return _BY_VOLATILITY[volatility][0]


def name(volatility: Volatility, divergence: Divergence, between: str) -> tuple[Rule, str]:
    rule, cause = _BY_VOLATILITY[volatility]
    whole_list = divergence.tier is Tier.TOOLS and divergence.verb != "changed"
    return rule, f"{cause} {'the tool list' if whole_list else divergence.subject} changes between {between}"


def between_runs(volatility: Volatility, difference: Difference, clock_reads: list[str]) -> Finding:
    """What the probe found. Its cost falls on other runs, so it is no part of this run's measured loss."""
    (rule, cause), layout, layer = _BY_VOLATILITY[volatility], difference.layout, difference.layer
    where = position(difference.change)
    return rule.finding(
        f"{cause} {layer.scope} layer `{layer.name}` changes between runs",
        request=layout.request,
        requests=[layout.request],
        sent_from=layout.source,
        **where | {"place": where["place"] + BETWEEN_RUNS},
        excerpt=difference.change.excerpt(str),  # the layouts have lost their secrets already
        lost_tokens=layout.shared[-1].end,
        clock_reads=clock_reads,
        notes=["found by the probe, which ran the test again with another date, hash seed and temporary folder"],
    )
