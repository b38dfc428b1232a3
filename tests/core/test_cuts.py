"""A history that is replaced once, against one that is edited or slides."""

import pytest

from agentreplay.core.model.call import Allowance
from tests.core.requests import RULES, assistant, body, history, judge, rules, sent, tool_round, turns, user

SUMMARY = "Several files were read, and the rounding is wrong."


def window(*spans):
    """A request for each span of tool rounds, behind the task."""
    return [body(history(end - start, first=start)) for start, end in spans]


def growing(rounds):
    return [(0, end) for end in range(rounds + 1)]


def summary_call(rounds, **details):
    return sent(body([*history(rounds), assistant("That is all of it."), user("Go.")]), assistant(SUMMARY), **details)


def found(run):
    return [(finding.rule, finding.severity) for finding in run.findings]


@pytest.mark.parametrize(("mode", "severity"), [("replayed", "error"), ("watched", "note"), ("file", "note")])
@pytest.mark.parametrize("after", [[], [(4, 8)]], ids=["last", "grows again"])
def test_a_cut_must_be_declared_where_that_can_be_asked(mode, severity, after):
    run = judge(window(*growing(6), (4, 7), *after), mode=mode)
    assert (found(run), run.efficiency) == ([("history-rewritten", severity)], 1)


@pytest.mark.parametrize(("dropped", "is_cut"), [(4, True), (3, False)])
def test_a_cut_drops_about_as_much_as_it_keeps(dropped, is_cut):
    assert judge(window(*growing(8), (dropped, 9), (dropped, 10)), mode="file").passed == is_cut


def test_a_huge_new_result_does_not_make_a_cut_a_break():
    cut = body([*history(1, first=5), *tool_round(6, lines=3000)])
    assert judge([*turns(7), cut], mode="file").passed


def test_old_results_that_are_cleared_in_one_batch_are_a_cut():
    cleared = history(7)
    for message in cleared[2:11:2]:
        message["content"][0]["content"] = "[cleared]"
    assert judge([*turns(7), body(cleared), body([*cleared, *tool_round(7)])], mode="file").passed


@pytest.mark.parametrize("may_cut", [False, True])
@pytest.mark.parametrize("spans", [[(n - 4, n) for n in range(5, 9)], [(1, 5), (1, 6), (2, 7), (2, 8)]], ids=range(2))
def test_small_cuts_again_and_again_fail_even_if_declared(spans, may_cut):
    assert not judge(window(*growing(4), *spans), mode="file", may_cut=may_cut).passed


def test_a_compaction_needs_no_summary_call():
    requests = window(*growing(6), (5, 7), *((5, end) for end in range(8, 13)), (11, 13), (11, 14))
    assert judge(requests, may_cut=True).findings == []
    assert judge([*requests[:7], *(sent(request, fork="compaction") for request in requests[7:])]).findings == []
    assert judge([*turns(3), body([user(SUMMARY)])], may_cut=True).findings == []
    assert rules(judge(turns(3), may_cut=True)) == ["unused-declaration"]


def test_a_declared_compaction_may_enclose_ordinary_turns():
    restart = body([user(SUMMARY)])
    inside = [
        sent(turns(4)[3], fork="compaction"),
        summary_call(3, fork="compaction"),
        sent(restart, fork="compaction"),
    ]
    run = judge([*turns(3), *inside, body([user(SUMMARY), *tool_round(9)])])
    assert (run.findings, [request.role for request in run.requests[3:]]) == (
        [],
        ["turn", "compaction", "turn", "turn"],
    )


def test_a_summary_may_come_back_as_the_models_own_words():
    cold = sent(body([*history(3), user("Go.")], system="You summarise."), assistant(SUMMARY), fork="compaction")
    restart = body([user("What have you done so far?"), assistant(SUMMARY), user("Go on.")])
    assert rules(judge([*turns(4), cold, restart], allow=[Allowance("cold-fork", "a cheaper prompt")])) == []


@pytest.mark.parametrize("replies", [True, False])
def test_a_restart_may_attach_the_same_files_again(replies):
    files = [message["content"][0]["content"] for message in history(3)[2::2]]
    cold = sent(
        body([*history(3), assistant("Done."), user("Go.")], system="Summarise."), replies and assistant(SUMMARY)
    )
    run = judge([*turns(4), cold, body([user(SUMMARY, *files)])], mode="file")
    assert [(error.rule, error.requests) for error in run.errors] == [("cold-fork", [5])]


@pytest.mark.parametrize(
    ("later", "rule"),
    [
        (body(history(6, "Another task.")), "history-rewritten"),
        (body(history(6), tool_choice={"type": "none"}), "params-changed"),
        (body(history(6), system=RULES + "Plan."), "system-changed"),
    ],
    ids=range(3),
)
def test_a_summary_that_was_never_used_excuses_nothing(later, rule):
    assert rules(judge([*turns(4), summary_call(3, fork="compaction"), *turns(6)[4:], later])) == [rule]
