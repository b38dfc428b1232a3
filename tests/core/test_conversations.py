"""Telling conversations, turns and forks apart, with the replies known and without."""

import pytest

from tests.core.requests import (
    MARK,
    RULES,
    TOOLS,
    assistant,
    body,
    history,
    judge,
    rules,
    sent,
    text,
    tool_round,
    turns,
    user,
)


@pytest.fixture(params=[True, False], ids=["replies", "no replies"])
def run(request):
    """Takes (request, reply) pairs."""
    return lambda pairs, **options: judge([sent(b, reply if request.param else None) for b, reply in pairs], **options)


def loop(count, first=0, task="Fix the billing test.", **changes):
    return [(body(history(n, task, first), **changes), tool_round(first + n)[0]) for n in range(count)]


def chat(*lines):
    return [(assistant if n % 2 else user)(line) for n, line in enumerate(lines)]


def shape(run):
    return [(request.conversation, request.role) for request in run.requests]


def test_interleaved_subagents_with_one_system_prompt(run):
    agents = [loop(3, 10 * n, f"Look at package {n}.") for n in range(20)]
    result = run([pair for turn in zip(*agents, strict=True) for pair in turn])
    assert result.findings == []
    assert [request.parent for request in result.requests] == [None] * 20 + list(range(1, 41))


def test_one_question_put_to_several_personas(run):
    agents = [loop(3, system=[text(f"You are the {who}.\n{RULES}") | MARK]) for who in ("critic", "author")]
    result = run([pair for turn in zip(*agents, strict=True) for pair in turn])
    assert (result.findings, len(set(shape(result)))) == ([], 2)


def test_the_same_session_twice(run):
    result = run(loop(3) * 2)
    assert result.findings == []
    assert shape(result) == [("main", "turn")] * 3 + [("conversation-2", "turn")] * 3


def test_branches_that_part_at_the_first_answer(run):
    result = run([*loop(1), *loop(3)[1:], *loop(3, first=10)[1:]])
    assert (result.findings, len(set(shape(result)))) == ([], 2)


@pytest.mark.parametrize("examples", [lambda _: (0, 1), lambda n: (n, n + 1), lambda n: (n + 1, n)])
def test_worked_examples_are_no_shared_history(run, examples):
    def request(n):
        shots = [
            line
            for k in examples(n)
            for line in (f"{'abcdefg'[k] * 5} was the product", ["positive", "negative"][k % 2])
        ]
        return body(chat(*shots, f"item{n} review{n}"))

    assert rules(run([(request(n), assistant("positive")) for n in range(4)]), "error") == []


def test_the_same_short_reply_in_every_conversation(run):
    pairs = [
        (body(chat(*[f"question {n}", "ok"] * turn, f"question {n}")), assistant("ok"))
        for turn in range(3)
        for n in range(3)
    ]
    result = run(pairs)
    assert (result.findings, len(set(shape(result)))) == ([], 3)


def test_a_prefilled_answer(run):
    marks = {"cache_control": None}
    first, second = (
        [user(text("List them.") | MARK), assistant("{")],
        [*chat("List them.", '{"a": 1}'), user(text("More.") | MARK), assistant("{")],
    )
    assert rules(run([(body(first, **marks), assistant('"a": 1}')), (body(second, **marks), None)])) == []


def test_a_paused_turn_is_resumed(run):
    searching = assistant(
        "Searching the web for it.", {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {}}
    )
    done = assistant(*searching["content"], "Found it at last.")
    pairs = [(body(history(0)), searching), (body([*history(0), searching]), assistant("Found it at last."))]
    result = run([*pairs, (body([*history(0), done, user("Thanks.")]), None)])
    assert result.findings == []
    assert result.requests[2].parent == 2


def test_a_changed_first_message_hides_nothing(run):
    pairs = [
        (body(history(n, f"It is 10:0{n}. Fix the billing test that fails on the main branch.")), tool_round(n)[0])
        for n in range(4)
    ]
    [finding] = run(pairs).findings
    assert (finding.rule, finding.requests, finding.path) == (
        "timestamp-leak",
        [2, 3, 4],
        "messages[0].content[0].text",
    )


def test_a_sliding_window(run):
    lines = [f"The {['question', 'answer'][n % 2]} of number {n // 2}, at length." for n in range(12)]
    pairs = [(body(chat(*lines[max(0, end - 5) : end])), assistant(lines[end])) for end in range(1, 12, 2)]
    [finding] = run(pairs).findings
    assert (finding.rule, finding.requests) == ("history-rewritten", [4, 5, 6])


def test_a_reminder_that_is_taken_out_of_history(run):
    def request(n):
        messages = history(n)
        messages[-1]["content"].insert(0, text("<system-reminder>Be brief.</system-reminder>"))
        return body(messages)

    [finding] = run([(request(n), tool_round(n)[0]) for n in range(4)]).findings
    assert (finding.rule, finding.requests) == ("history-rewritten", [2, 3, 4])


def test_tool_calls_dropped_from_history_need_the_replies():
    answer = assistant("The rounding is wrong in two places.")
    pairs = [*loop(2), (body(history(2)), answer), (body([*history(0), answer, user("Go on.")]), None)]
    assert rules(judge([sent(*pair) for pair in pairs])) == ["history-rewritten"]


def test_a_side_request_that_rewrites_is_no_fork(run):
    edited = [*history(2, "Another task."), assistant("Both files are fine."), user("A title?")]
    assert rules(run([*loop(3), (body(edited), None), loop(4)[3]])) == ["history-rewritten"]


def test_a_last_request_without_tools_is_a_turn(run):
    assert rules(run([*loop(3), (body(history(3), tools=None), None)])) == ["tools-changed"]


def test_a_fork_after_the_last_turn_is_not_mistaken_for_it(run):
    fork = body([*history(1), assistant("That is all of it."), user("A title?")], tools=TOOLS[:1])
    result = run([*loop(3), (fork, None)])
    assert [(finding.rule, finding.request) for finding in result.findings] == [("cold-fork", 4)]


def test_failures_repeats_and_prewarming_are_no_turns():
    first, second, third = turns(3)
    result = judge([body([user("warm")], max_tokens=0), first, sent(second, status=529), second, second, third])
    assert result.findings == []
    assert shape(result) == [("main", role) for role in ("prewarm", "turn", "failed", "turn", "retry", "turn")]
    assert result.requests[2].total_tokens == 0


def test_where_nobody_can_declare_one_rewrite_after_a_summary_is_a_note(run):
    summary = (
        body([*history(2), assistant("Both files are fine."), user("Summarise the session.")]),
        assistant("Two files were read."),
    )
    shorter = [user("Two files were read."), *history(3)[3:]]
    once = [*loop(3), summary, (body(shorter), tool_round(3)[0])]
    assert rules(run(once, declarable=False)) == []
    assert rules(run([*once, (body([user("Less."), *shorter[1:], *tool_round(3)]), None)], declarable=False)) == [
        "history-rewritten"
    ]


def test_the_server_s_own_compaction_replaces_the_history():
    summary = assistant({"type": "compaction", "content": "Two files were read."}, "Carrying on with the work.")
    for kept in (history(2), []):
        result = judge([*turns(2), sent(body(history(2)), summary), body([*kept, summary, user("Go on.")])])
        assert rules(result) == []
        assert result.requests[3].total_tokens < result.requests[1].total_tokens


def test_a_hand_off_of_one_file_is_no_pasted_transcript(run):
    brief = body(
        [user(f"Review this:\n{tool_round(0)[1]['content'][0]['content']}")], system="You review code.", tools=None
    )
    assert run([*loop(4), (brief, None)]).findings == []


@pytest.mark.parametrize("in_system", [False, True])
def test_the_restart_is_the_request_that_holds_the_summary(in_system):
    asked = body([*history(2), assistant("Both files are fine."), user("Summarise the session.")])
    summary = "Two files were read."
    restart = body([user("Go on.")], system=[text(RULES + summary) | MARK]) if in_system else body([user(summary)])
    subagent = body([user("Look around.")], tools=TOOLS[:1])
    result = judge([*turns(3), sent(asked, assistant(summary), fork="compaction"), subagent, restart])
    assert shape(result)[-2:] == [("conversation-2", "turn"), ("main", "turn")]
    assert rules(result) == ["system-changed"] * in_system
