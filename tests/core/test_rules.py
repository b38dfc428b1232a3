"""Each rule fires on its fault, and the fix that it suggests makes it go away."""

import pytest

from agentreplay.core.model.call import Allowance
from agentreplay.core.model.verdict import RequestResult, Run, Tokens
from agentreplay.core.rules import RULES as ALL_RULES
from agentreplay.core.rules import gates, unchecked
from tests.core.requests import (
    HOUR,
    MARK,
    RULES,
    TOOLS,
    assistant,
    body,
    history,
    judge,
    prose,
    rules,
    sent,
    text,
    tool_round,
    turns,
    user,
)

SUMMARISE = [*history(2), assistant("Both files are fine."), user("Summarise the session.")]
MANY = [*history(1), assistant("Next."), user(*(f"note {n}" for n in range(25)))]
THOUGHT = [
    user("Why?"),
    assistant({"type": "thinking", "thinking": "hm " * 400, "signature": "s"}, *history(1)[1]["content"]),
    history(1)[2],
]
LAYERS = [
    {"name": "memory", "scope": "project", "starts_with": "Read"},
    {"name": "now", "scope": "session", "starts_with": "Branch"},
]
UUIDS = ["6f1c2a9e-3b7d-4c55-9a10-8e2f4d6b7c01", "b03e77d4-91aa-4f08-8c3e-52d9e0a1f6b2"]


def third(**changes):
    return [*turns(2), body(history(2), **changes)]


def reminded(words):
    messages = history(2)
    messages[-1]["content"].append(text(f"<system-reminder>{words}</system-reminder>"))
    return [*turns(2), body(messages)]


def marked(messages, *places):
    messages = body(messages)["messages"]
    for message, block in places:
        messages[message]["content"][block] |= MARK
    return messages


def questions(**changes):
    return [body([user(f"Grade answer {n}.")], **changes) for n in range(2)]


def thinking(model):
    later = [*THOUGHT, assistant("Because of the rounding."), user("And now?")]
    return [body(messages, model=model) for messages in (THOUGHT[:1], THOUGHT, later)]


def apart(seconds, latency=0, **changes):
    return [sent(request, time=n * seconds, latency=latency) for n, request in enumerate(turns(2, **changes))]


def reporting(read):
    usages = [
        {"input_tokens": 1, "cache_creation_input_tokens": 2200},
        {"input_tokens": 3400 - read, "cache_read_input_tokens": read},
    ]
    return [sent(request, usage=usage) for request, usage in zip(turns(2), usages, strict=True)]


def tail(before_marker):
    def request(n):
        messages = marked(history(n), (-1, -1))
        messages[-1]["content"].insert(0 if before_marker else 1, text(f"{9 - n} steps left"))
        return body(messages, cache_control=None)

    return [request(n) for n in range(3)]


# rule: the fault, the same with the rule's advice taken, and the settings for both
CASES = {
    "model-changed": (third(model="claude-opus-4-8"), [*turns(3), body([user("A brief.")], model="claude-opus-4-8")]),
    "tools-changed": (third(tools=TOOLS[:1]), third(tools=[*TOOLS, {"name": "rare", "defer_loading": True}])),
    "system-changed": (third(system=[text(RULES + "Plan only.") | MARK]), reminded("Plan only.")),
    "params-changed": (third(tool_choice={"type": "none"}), reminded("Answer without tools.")),
    "history-rewritten": (
        [*turns(3), body([user("So far: fine."), *history(3)[3:]])],
        [*turns(3), sent(body(SUMMARISE), fork="compaction"), body([user("So far: fine."), *history(3)[3:]])],
    ),
    "timestamp-leak": ([body(history(n), system=f"{RULES}It is 10:0{n}.") for n in range(2)], reminded("It is 10:02.")),
    "unstable-order": (third(tools=TOOLS[::-1]), turns(3, tools=TOOLS[::-1])),
    "unstable-value": (
        [body([user(id_)], system=[text(f"{id_}\n{RULES}") | MARK]) for id_ in UUIDS],
        [body([user(id_)], system=[text(RULES) | MARK, text(id_)]) for id_ in UUIDS],
    ),
    "cold-fork": (
        [*turns(3), sent(body(SUMMARISE, system="You summarise.", tools=None), fork="fork")],
        [*turns(3), sent(body(SUMMARISE), fork="fork")],
    ),
    "undeclared-fork": (
        [*turns(3), body(SUMMARISE), body(history(3))],
        [*turns(3), sent(body(SUMMARISE), fork="fork"), body(history(3))],
    ),
    "compaction-buffer": (
        [*turns(3), sent(body(SUMMARISE, max_tokens=8000), fork="compaction")],
        [*turns(3), sent(body(SUMMARISE, max_tokens=2000), fork="compaction")],
        {"models": {"claude-sonnet-4-6": {"window": 10_000}}},
    ),
    "no-breakpoint": (turns(3, system=RULES, cache_control=None), turns(3)),
    "uncached-history": (turns(4, cache_control=None), turns(4)),
    "misplaced-breakpoint": (questions(system=RULES), questions()),
    "lookback-exceeded": ([*turns(2), body(MANY)], [*turns(2), body(marked(MANY, (2, 0)))]),
    "invalid-breakpoint": ([body(history(1), **HOUR)], [body(history(1), system=[text(RULES) | HOUR])]),
    "below-minimum": (questions(system=[text("Be brief.") | MARK]), questions()),
    "cache-expired": (apart(400), apart(400, system=[text(RULES) | HOUR], **HOUR)),
    "cold-fan-out": (
        [sent(request, time=0, latency=2) for request in questions()],
        [
            sent(body([user("warm")], max_tokens=0), time=-3, latency=2),
            *(sent(q, time=0, latency=2) for q in questions()),
        ],
    ),
    "unexplained-loss": (
        [body([user(f"{steps}\n{RULES.upper()}")]) for steps in ("Looked around.", "Ran the tests.")],
        [body([user(text(RULES.upper()) | MARK, steps)]) for steps in ("Looked around.", "Ran the tests.")],
    ),
    "thinking-dropped": (thinking("claude-sonnet-4-5"), thinking("claude-sonnet-4-6")),
    "uncertain-loss": (third(output_config={"effort": "low"}), turns(3, output_config={"effort": "low"})),
    "usage-mismatch": (reporting(0), reporting(2200)),
    "unknown-model": (turns(2, model="staging"), turns(2, model="prod"), {"models": {"prod": "claude-sonnet-4-6"}}),
    "misplaced-layer": (
        turns(2, system=[text("Branch: main"), text(RULES) | MARK]),
        turns(2, system=[text(RULES) | MARK, text("Branch: main")]),
        {"layers": LAYERS},
    ),
}
NOTES = {"transient-tail": tail(before_marker=False), "unknown-block": [body([user({"type": "hologram"})])]}


@pytest.mark.parametrize("rule", CASES)
def test_a_rule_fires_alone_and_its_fix_clears_it(rule):
    fault, fixed, settings = (*CASES[rule], {})[:3]
    assert rules(judge(fault, **settings)) == [rule]
    assert judge(fault, **settings).findings[0].severity == ALL_RULES[rule].level
    cured = judge(fixed, **settings)
    assert cured.findings == []
    assert cured.hit_rate == cured.ceiling


@pytest.mark.parametrize("rule", NOTES)
def test_a_note_costs_nothing(rule):
    run = judge(NOTES[rule])
    assert [(finding.rule, finding.severity) for finding in run.findings] == [(rule, "note")]
    assert run.hit_rate == run.ceiling


def test_every_rule_about_requests_has_a_case():
    with_the_plugin = {rule.id for rule in (*gates.RULES, *unchecked.RULES)} | {"layer-changed", "recording-drift"}
    assert CASES.keys() | NOTES.keys() == ALL_RULES.keys() - with_the_plugin


def test_a_tail_before_the_marker_is_a_rewrite():
    assert rules(judge(tail(before_marker=True))) == ["history-rewritten"]


def test_the_ceiling_is_the_hit_rate_of_the_fixed_run():
    broken = judge([body(history(n), system=[text(f"{RULES}It is 10:0{n}.") | MARK]) for n in range(5)])
    [finding] = broken.findings
    assert (broken.hit_rate, finding.requests, finding.line) == (0, [2, 3, 4, 5], 121)
    assert finding.lost_tokens == broken.tokens.lost
    assert broken.ceiling == pytest.approx(judge(turns(5)).hit_rate, abs=0.002)


@pytest.mark.parametrize(("mode", "severity"), [("replayed", "error"), ("watched", "error"), ("file", "note")])
def test_a_break_too_small_to_cache_fails_a_test_and_not_a_log(mode, severity):
    tiny = [
        body(messages, system=f"Step {len(messages)}", tools=None)
        for messages in ([user("a")], [user("a"), assistant("b"), user("c")])
    ]
    [finding] = judge(tiny, mode=mode).findings
    assert (finding.rule, finding.severity, finding.lost_tokens) == ("system-changed", severity, 0)


def test_a_break_after_the_entry_expired_is_a_note():
    def run(pause):
        return judge([sent(request, time=(n == 2) * pause) for n, request in enumerate(third(tools=TOOLS[:1]))])

    assert (rules(run(299), "error"), rules(run(301), "error"), rules(run(301), "note")) == (
        ["tools-changed"],
        [],
        ["tools-changed"],
    )


def test_levels_and_allowances():
    fault = CASES["tools-changed"][0]
    assert rules(judge(fault, rules={"tools-changed": "warning"}), "warning") == ["tools-changed"]
    assert judge(fault, rules={"tools-changed": "off"}).findings == []
    assert judge(fault, allow=[Allowance("tools-changed", "a reconnect")]).passed
    assert rules(judge(fault, allow=[Allowance("system-changed", "a reconnect")])) == [
        "unused-declaration",
        "tools-changed",
    ]


@pytest.mark.parametrize(("read", "floor", "fails"), [(29, 29, False), (88.99, 89, True), (0, 0, False)])
def test_a_floor_is_compared_unrounded(read, floor, fails):
    findings = list(gates.against_floors(Tokens(10_000, round(read * 100), 0, 10_000), floor, None))
    assert bool(findings) == fails
    assert all("88.9%" in finding.message for finding in findings)


@pytest.mark.parametrize(("read", "warns"), [(1700, True), (1800, False)])
def test_the_provider_may_read_a_fifth_less_than_simulated(read, warns):
    assert rules(judge(reporting(read))) == ["usage-mismatch"] * warns


@pytest.mark.parametrize(
    ("now", "fails"),
    [
        (Tokens(100, 78, 0, 80), False),
        (Tokens(100, 77, 0, 80), True),
        (Tokens(100, 40, 0, 40), False),
        (Tokens(100, 37, 0, 40), True),
        (Tokens(100, 80, 0, 95), False),
    ],
)
def test_max_drop_applies_beyond_the_fall_of_the_ceiling(now, fails):
    figures = {"total_tokens": now.total, "read_tokens": now.read, "possible_tokens": now.possible}
    run = Run(name="test", requests=[RequestResult(number=1, conversation="main", write_tokens=0, **figures)])
    assert bool(list(gates.against_baseline(run, Tokens(100, 80, 0, 80), 2))) == fails


@pytest.mark.parametrize(
    ("unmarked", "rule"),
    [({"cache_control": None, "system": RULES}, "no-breakpoint"), ({"cache_control": None}, "uncached-history")],
)
def test_the_request_that_lacked_the_marker_is_blamed(unmarked, rule):
    first = history(0, task=prose(2000))
    run = judge([body(first, **unmarked), body([*first, *tool_round(0)])])
    [error] = run.errors
    assert (error.rule, error.request, error.path) == (rule, 1, "messages[0].content[0]")
    assert error.lost_tokens == run.tokens.lost


def test_a_reordering_names_the_items_and_nothing_else():
    tools = [TOOLS[0] | {"name": name} for name in ("read", "edit", "grep", "list")]
    [error] = judge([body(history(0), tools=tools), body(history(1), tools=[tools[i] for i in (0, 2, 1, 3)])]).errors
    assert error.excerpt == ["- edit, grep", "+ grep, edit"]

    blocks = [text(prose(600, topic)) for topic in ("style", "tests")]
    [error] = judge([body(history(0), system=blocks), body(history(1), system=blocks[::-1])]).errors
    assert error.excerpt[1] == '+ "testsa testsa testsa is …", "stylea stylea stylea is …"'
