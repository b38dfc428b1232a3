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
    agents = [loop(3, system=[text(RULES) | MARK, text(f"You are the {who}.")]) for who in ("critic", "author")]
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
    subagent = body([user("Look around.")], tools=TOOLS[:1], system="You explore.")
    result = judge([*turns(3), sent(asked, assistant(summary), fork="compaction"), subagent, restart])
    assert shape(result)[-2:] == [("conversation-2", "turn"), ("main", "turn")]
    assert rules(result) == ["system-changed"] * in_system


def test_the_main_conversation_is_the_largest():
    result = judge([body([user("Is this safe?")], system="You moderate.", tools=None), *turns(3)])
    assert shape(result) == [("conversation-2", "turn"), *[("main", "turn")] * 3]


@pytest.mark.parametrize("between", [[], [body([user("Is this safe?")], system="You moderate.", tools=None)]])
@pytest.mark.parametrize("asked", [f"Summarise: {history(2)}", "Summarise what was done."], ids=["pasted", "bare"])
def test_an_unrelated_call_is_never_the_parent_of_a_declared_summary(between, asked):
    summary = sent(body([user(asked)], system=None, tools=None), assistant("Two files were read."), fork="compaction")
    result = judge([*turns(3), *between, summary, body([user("Two files were read.")])])
    assert [request.parent for request in result.requests[-2:]] == [3, 3]
    assert rules(result) == ["cold-fork"]


@pytest.mark.parametrize(("answer", "linked"), [("Done with it now", True), ("Done with it no", False)])
def test_only_a_distinct_answer_links_requests_that_share_nothing_else(answer, linked):
    result = judge([sent(body(chat("one")), assistant(answer)), body(chat("two", answer, "three"))])
    assert (result.requests[1].parent == 1) == linked


@pytest.mark.parametrize(("first", "linked"), [("a b c x", True), ("a b c x y", False)])
def test_without_replies_a_reworded_first_message_is_known_by_its_words(first, linked):
    assert (judge([body(chat("a b c d")), body(chat(first, "ok", "on"))]).requests[1].parent == 1) == linked


@pytest.mark.parametrize(("system", "rule"), [("a b c d x y z", "system-changed"), ("a b x y z", "cold-fork")])
def test_a_last_request_under_instructions_of_its_own_is_a_fork(system, rule):
    assert rules(judge([*turns(2, system="a b c d e f"), body(history(2), system=system)]), "error") == [rule]


@pytest.mark.parametrize(("lines", "pasted"), [(130, True), (80, False)])
def test_an_undeclared_paste_counts_from_the_size_that_matters(lines, pasted):
    messages = [*history(0), *tool_round(0, lines)]
    asked = body([user(str(messages))], system="You summarise.", tools=None)
    assert rules(judge([body(history(0)), body(messages), asked])) == ["cold-fork"] * pasted


@pytest.mark.parametrize(("others", "found"), [(31, True), (32, False)])
def test_a_paste_is_looked_for_among_the_recent_conversations(others, found):
    crowd = [body([user(f"Question {n}")]) for n in range(others)]
    asked = body([user(str(history(2)))], system="You summarise.", tools=None)
    assert rules(judge([*turns(3), *crowd, asked])) == ["cold-fork"] * found


@pytest.mark.parametrize(("rounds", "found"), [(3, True), (2, False)])
def test_a_summary_of_the_older_part_is_a_paste_too(rounds, found):
    asked = body([user(str(history(rounds)))], system="You summarise.", tools=None)
    assert rules(judge([*turns(21), asked])) == ["cold-fork"] * found


@pytest.mark.parametrize(("common", "role"), [(9, "fork"), (10, "turn")])
def test_a_last_request_whose_instructions_have_few_words_of_its_parents_is_a_side_request(common, role):
    ours, theirs = ([f"both{n}" for n in range(common)] + [f"{side}{n}" for n in range(20 - common)] for side in "xy")
    requests = [*turns(2, system=" ".join(ours)), body(history(2), system=" ".join(reversed(theirs)))]
    assert judge(requests).requests[-1].role == role


@pytest.mark.parametrize(("rounds", "found"), [(8, True), (7, False)])
def test_the_older_part_of_a_paste_must_be_a_dialogue_of_some_length(rounds, found):
    messages = [*history(0), *tool_round(0, 200), *history(rounds - 1, first=1)[1:]]
    asked = body([user(str(messages[:3]))], system="You summarise.", tools=None)
    assert rules(judge([body(messages), asked])) == ["cold-fork"] * found
