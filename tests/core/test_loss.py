"""The loss is measured from the text alone, and the findings account for all of it."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentreplay.core.model.prompt import Block, Kind, Tier
from agentreplay.core.overlap import LINE, PASSAGE, overlap
from agentreplay.core.rules import RULES as ALL_RULES
from tests.core.requests import (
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

quick = settings(derandomize=True, max_examples=80, deadline=None, database=None)
MANUAL = {"cache_control": None}
VALUES = {
    "name": ["alice", "bob", "carol", "dave"],
    "counter": ["1", "2", "3", "4"],
    "id": [f"6f1c2a9e-3b7d-4c55-9a10-8e2f4d6b7c0{n}" for n in range(4)],
    "time": [f"2027-01-02 10:0{n}" for n in range(4)],
    "chinese": ["甲", "乙", "丙", "丁"],
}


def one_offs(systems, **changes):
    return [body([user(f"Question {n}?")], system=[text(s) | MARK], **changes) for n, s in enumerate(systems)]


def severities(run):
    return [finding.severity for finding in run.findings if finding.lost_tokens]


@pytest.mark.parametrize("kind", VALUES)
@pytest.mark.parametrize("template", ["{}\n" + RULES, RULES.replace("\n", " ") + "{}", "{0}\n" + RULES + "{0}"])
def test_a_value_that_varies_beside_shared_text_loses_that_text(kind, template):
    run = judge(one_offs(template.format(value) for value in VALUES[kind]), mode="file")
    assert (run.passed, run.hit_rate) == (False, 0)
    assert run.ceiling == pytest.approx(judge(one_offs([RULES] * 4)).hit_rate, abs=0.02)


def test_a_file_that_is_read_twice_is_no_loss():
    messages = history(4)
    for message in messages[2::2]:
        message["content"][0]["content"] = prose(2000)
    run = judge([body(messages[:end]) for end in range(1, 10, 2)])
    assert (run.findings, run.efficiency) == ([], 1)


@pytest.mark.parametrize(("gap", "lost"), [(299, True), (301, False)])
def test_only_what_would_still_be_cached_can_be_lost(gap, lost):
    requests = one_offs(f"Today is day {n}.\n{RULES}" for n in range(2))
    run = judge([sent(request, time=gap * n) for n, request in enumerate(requests)])
    assert (run.tokens.lost > 1500, run.passed) == (lost, not lost)


def test_two_models_never_lose_to_each_other():
    run = judge([body(history(0), model=model) for model in ("claude-sonnet-4-6", "claude-opus-4-8")])
    assert (run.findings, run.ceiling) == ([], 0)


def test_a_prompt_is_found_again_among_many_others():
    families = [prose(1200, topic) for topic in "abcdefghijkl"]
    run = judge(one_offs((f"{name}\n{prompt}{name}" for name in ("Ann", "Bo") for prompt in families), tools=None))
    assert [request.tokens.lost > 1100 for request in run.requests] == [False] * 12 + [True] * 12


@pytest.mark.parametrize(("tokens", "severity"), [(950, "note"), (1050, "error")])
def test_a_loss_fails_from_one_threshold(tokens, severity):
    requests = [body([user(prose(tokens), question)], tools=None) for question in ("Why?", "How?")]
    assert severities(judge(requests)) == [severity]


def test_small_losses_add_up():
    assert severities(judge([body([user(prose(300), f"Why {n}?")]) for n in range(5)])) == ["error"]


@pytest.mark.parametrize(("tokens", "counts"), [(450, False), (570, True)])
def test_the_template_of_a_small_session_block_is_no_loss(tokens, counts):
    run = judge([body(history(0), system=[text(RULES) | MARK, text(f"{n}\n{prose(tokens)}")]) for n in range(9)])
    assert (run.tokens.lost > 0) == counts


@pytest.mark.parametrize(("shared", "own", "counts"), [(900, 800, True), (900, 1000, False), (1100, 9000, True)])
def test_messages_of_two_conversations_must_share_most_or_a_long_stretch(shared, own, counts):
    run = judge([body([user(prose(own, topic) + prose(shared))], tools=None) for topic in ("left", "west")])
    assert (run.tokens.lost > 0) == counts


def test_records_of_one_shape_have_nothing_in_common():
    def records(seed):
        rows = [{"id": seed * 999 + n, "status": "shipped", "currency": "EUR", "note": None} for n in range(200)]
        return json.dumps(rows, indent=2)

    assert judge([body([user(records(n))]) for n in range(4)]).findings == []


@pytest.mark.parametrize("shortest", [LINE, PASSAGE])
@pytest.mark.parametrize(("more", "counts"), [(0, True), (-1, False)])
def test_a_match_has_a_least_length(shortest, more, counts):
    length = {LINE: 32, PASSAGE: 128}[shortest] + more
    old, new = ([Block(Tier.SYSTEM, Kind.TEXT, "x" * length + end, text_tokens=9)] for end in "ab")
    assert (overlap(old, new, 1, shortest).tokens > 0) == counts


@pytest.mark.parametrize(
    ("versions", "gap", "passes"),
    [
        ("aab", 9, True),
        ("abb", 9, True),
        ("ab", 9, False),
        ("abab", 9, False),
        ("aabbcc", 9, False),
        ("aaababbb", 9, True),
        ("aabbcc", 290, False),
        ("aabbbcc", 290, True),
        ("aa" + "b" * 12 + "c" * 12 + "dd", 290, False),
        ("aa" + "b" * 13 + "c" * 13 + "dd", 290, True),
    ],
)
def test_in_a_log_a_prompt_that_changes_once_and_stays_is_a_release(versions, gap, passes):
    requests = [
        sent(r, time=gap * n) for n, r in enumerate(one_offs(f"Be {version}.\n{RULES}" for version in versions))
    ]
    assert (judge(requests, mode="file").passed, judge(requests).passed) == (passes, False)


@pytest.mark.parametrize("system", [lambda v: [text(RULES), text(v) | MARK], lambda v: [text(v + RULES) | MARK]])
def test_a_release_is_one_whatever_is_left_unmarked_ahead_of_it(system):
    tools = [TOOLS[0] | {"description": prose(3000)}]
    run = judge([body([user(f"Why {n}?")], system=system(v), tools=tools) for n, v in enumerate("aabb")], mode="file")
    assert [(finding.severity, finding.one_off) for finding in run.findings] == [("note", True)]


def test_agents_that_only_have_tools_in_common_get_a_warning():
    tools = [TOOLS[0] | {"description": prose(2000)}]
    assert severities(judge(one_offs([prose(1500, "a"), "You review code."], tools=tools))) == ["warning"]
    assert severities(judge(one_offs(["You are talking to Ann.", "You are talking to Bo."], tools=tools))) == ["error"]


def test_a_conversation_may_be_open_when_a_release_comes():
    old, new = ([text(f"Be {version}.\n{RULES}") | MARK] for version in "ab")
    requests = [body(history(0, "Why?"), system=old), *turns(2, system=old), body(history(2), system=new)]
    assert not judge(requests, mode="file").passed
    requests += [body(history(0, task), system=new) for task in ("How?", "Who?")]
    assert (judge(requests, mode="file").passed, judge(requests).passed) == (True, False)


@pytest.mark.parametrize(("count", "severity"), [(5, "warning"), (6, "error")])
def test_a_few_prompts_ahead_of_one_document_are_agents_and_many_are_a_fault(count, severity):
    requests = [body([user(prose(2000))], system=topic * 300, tools=None) for topic in "abcdef"[:count]]
    assert set(severities(judge(requests))) == {severity}


def test_a_tool_that_only_some_users_have_excuses_no_leak():
    requests = one_offs(f"You talk to user {n}.\n{RULES}" for n in range(8))
    assert not judge([request | {"tools": TOOLS[: 1 + n % 2]} for n, request in enumerate(requests)]).passed


@pytest.mark.parametrize(("shared", "severity"), [(5, "warning"), (25, "error")])
def test_long_prompts_in_the_same_words_are_two_agents_unless_they_share_lines(shared, severity):
    words = prose(300).split()
    own = [[" ".join(random.Random(100 * agent + n).sample(words, 12)) for n in range(100)] for agent in range(2)]
    systems = ["\n".join([*lines[shared:], *own[0][:shared]]) for lines in own]
    assert severities(judge([body([user(prose(2000))], system=s, tools=None) for s in systems])) == [severity]


@pytest.mark.parametrize(("tokens", "counts"), [(480, False), (540, True)])
def test_a_greeting_behind_a_cached_system_prompt_is_no_loss(tokens, counts):
    run = judge([body([user(prose(tokens), f"Why {n}?")], tools=None) for n in range(9)])
    assert (run.tokens.lost > 0) == counts


@pytest.mark.parametrize(("each", "counts"), [(650, False), (720, True)])
def test_a_template_counts_across_its_slots(each, counts):
    slots = [
        [prose(3000 if not at else 30, f"own{n}{at}") + prose(each, part) for at, part in enumerate("xyz")]
        for n in "ab"
    ]
    assert (judge([body([user("".join(parts))], tools=None) for parts in slots]).tokens.lost > 0) == counts


def test_a_list_on_one_line_and_examples_with_tool_calls_are_shared_text():
    products = ", ".join(f"product number {n}" for n in range(900))
    assert not judge(one_offs(f"Sell {name} one of {products} and thank {name}" for name in VALUES["name"])).passed
    examples = [*history(5, "An example."), assistant("Done.")]
    assert not judge([body([*examples, user(name)], system=f"You talk to {name}.") for name in VALUES["name"]]).passed


def test_passages_that_are_retrieved_twice_by_chance_get_a_warning():
    chance, passages = random.Random(1), [prose(600, f"passage{n}") for n in range(12)]
    requests = [body([user(f"Why {n}?\n" + "".join(chance.sample(passages, 3)))]) for n in range(16)]
    assert severities(judge(requests)) == ["warning"]


@pytest.mark.parametrize(("others", "severity"), [(5, "error"), (7, "warning")])
def test_a_fixed_text_behind_the_question_is_a_fault_from_a_third_of_the_conversations(others, severity):
    questions = [f"Why {n}?\n{prose(1500)}" for n in range(4)] + [f"How {n}?" for n in range(others)]
    assert severities(judge([body([user(question)]) for question in questions])) == [severity]


def test_tool_calls_whose_ids_are_made_anew_break_the_history():
    requests = [json.loads(json.dumps(r).replace("toolu_", f"toolu_{n}_")) for n, r in enumerate(turns(5))]
    run = judge(requests, mode="file")
    assert (run.passed, {request.conversation for request in run.requests}) == (False, {"main"})


def with_tail(rounds, tokens, *, stays, marker):
    messages = history(rounds)
    for at, message in list(enumerate(messages))[:: 2 if stays else -2][: None if stays else 1]:
        message["content"].append(text(prose(tokens, "abcdefg"[at])))
    messages[-1]["content"][0] |= MARK
    messages[-1]["content"][-1] |= marker
    return body(messages, **MANUAL)


@pytest.mark.parametrize(("tokens", "passes"), [(950, True), (1050, False)])
@pytest.mark.parametrize(("stays", "marker"), [(True, {}), (False, MARK)], ids=["cached late", "marked in vain"])
def test_a_reminder_after_the_newest_marker_may_be_small(tokens, passes, stays, marker):
    assert judge([with_tail(n, tokens, stays=stays, marker=marker) for n in range(4)]).passed == passes


@pytest.mark.parametrize(
    ("sizes", "watched"), [((10, 450), 1), ((10, 570), 2), ((3000, 950), 1), ((3000, 1050), 2), ((10, 20, 2000, 30), 3)]
)
def test_no_large_part_of_a_system_prompt_goes_unwatched(sizes, watched):
    system = [text(prose(tokens, "abcd"[at])) | MARK for at, tokens in enumerate(sizes)]
    layers = dict(judge([body(history(0), system=system, tools=None, **MANUAL)]).requests[0].layers)
    assert layers["system"] == pytest.approx(sum(sizes[:watched]), abs=60)


def mistaken(plan, values, words):
    """Conversations with a mistake, or none, in each request. `values` vary, and `words` are the user's."""
    requests = []
    for number, mistakes in enumerate(plan):
        messages = [user(f"{words} {number}")]
        for turn, mistake in enumerate(mistakes):
            value = values[(number + turn) % 4]
            changes = {
                "none": {},
                "value": {"system": [text(f"{value}\n{RULES}") | MARK]},
                "tools": {"tools": TOOLS[::-1]},
                "model": {"model": "claude-opus-4-8"},
                "unmarked": {"system": RULES, **MANUAL},
                "choice": {"tool_choice": {"type": "any"}},
                "trim": {"messages": messages[2:] or messages},
                "aside": {"messages": [*messages, assistant(f"That is all of task {number}."), user(words)]},
            }[mistake]
            answer, results = tool_round(10 * number + turn)
            requests.append(sent(body(**{"messages": messages} | changes), answer))
            messages = [*messages, answer, results]
    return requests


MISTAKES = ["none", "none", "none", "value", "tools", "model", "unmarked", "choice", "trim", "aside"]
plans = st.lists(st.lists(st.sampled_from(MISTAKES), min_size=1, max_size=5), min_size=1, max_size=3)
modes = st.sampled_from(["replayed", "watched", "file"])


@quick
@given(plans, modes, st.lists(st.integers(0, 400), min_size=15, max_size=15))
def test_rules_change_no_figure_and_their_losses_add_up_to_the_measured_one(plan, mode, gaps):
    requests = mistaken(plan, VALUES["name"], "Fix it")
    for at, request in enumerate(requests):
        request.time = sum(gaps[:at])
    off = {rule: "off" for rule in ALL_RULES if not rule.startswith(("cassette", "file"))}
    run, silent = judge(requests, mode=mode), judge(requests, mode=mode, rules=off)
    assert (silent.findings, silent.requests) == ([], run.requests)
    assert sum(finding.lost_tokens for finding in run.findings) == run.tokens.lost


@quick
@given(plans, modes, st.sampled_from(list(VALUES)), st.sampled_from(["Summarise and compact", "Hãy tóm tắt", "请总结"]))
def test_neither_the_kind_of_a_value_nor_the_wording_changes_a_verdict(plan, mode, kind, words):
    plain, other = (
        judge(mistaken(plan, *texts), mode=mode) for texts in ((VALUES["name"], "Fix it"), (VALUES[kind], words))
    )
    failing = [{number for error in run.errors for number in error.requests} for run in (plain, other)]
    assert failing[0] == failing[1]


@pytest.mark.parametrize("mistake", ["tools", "model", "choice", "value"])
def test_a_break_is_found_wherever_the_run_stops(mistake):
    requests = mistaken([["none", "none", *[mistake] * 3]], ["x"] * 4, "Fix it")
    assert len({tuple(rules(judge(requests[:end]))) for end in (3, 4, 5)} - {()}) == 1
    assert not judge(requests[:3]).passed
