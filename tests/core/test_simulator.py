"""The simulated cache: documented examples, and properties of any conversation."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentreplay.app.analysis import Analysis
from agentreplay.app.settings import Settings
from agentreplay.core.model.policy import CachePolicy, Entries
from agentreplay.core.trace import Trace
from tests.core.requests import (
    HOUR,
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
    turns,
    user,
)

quick = settings(derandomize=True, max_examples=60, deadline=None, database=None)


def reads(run):
    return [request.read_tokens for request in run.requests]


def written(run, number):
    return run.requests[number - 1].read_tokens + run.requests[number - 1].write_tokens


def positions(count, *marks):
    blocks = [text(RULES), *(text(f"block {n}") for n in range(2, count + 1))]
    blocks = [block | MARK if n in (count, *marks) else block for n, block in enumerate(blocks, 1)]
    return body([user(*blocks)], system=None, tools=None, cache_control=None)


@pytest.mark.parametrize(("third", "hits"), [(positions(34), True), (positions(35), False), (positions(35, 15), True)])
def test_the_lookback_window_is_twenty_positions(third, hits):
    run = judge([positions(10), positions(15), third])
    assert reads(run) == [0, written(run, 1), written(run, 2) * hits]


def test_parallel_calls_and_their_results_are_one_position_each():
    calls = [{"type": "tool_use", "id": f"t{n}", "name": "read", "input": {}} for n in range(30)]
    results = [{"type": "tool_result", "tool_use_id": f"t{n}", "content": "x"} for n in range(30)]
    run = judge([body(history(0)), body([*history(0), assistant(*calls), user(*results)])])
    assert reads(run) == [0, written(run, 1)]


def test_a_read_renews_an_entry_and_the_shorter_ones_along_it():
    requests = [sent(request, time=290 * n) for n, request in enumerate([*turns(4), body([user("Another question.")])])]
    assert all(reads(judge(requests))[1:])


def test_an_hour_s_entry_outlives_the_others():
    requests = turns(2, system=[text(RULES) | HOUR])
    run = judge([sent(request, time=1000 * n) for n, request in enumerate(requests)])
    assert reads(run)[1] == run.requests[0].breakpoints[0]


def test_the_minimum_depends_on_the_model():
    assert reads(judge(turns(2)))[1] > 0
    assert reads(judge(turns(2, model="claude-haiku-4-5"))) == [0, 0]


def test_recorded_totals_are_used_and_recorded_reads_are_not():
    usage = {"input_tokens": 3, "cache_read_input_tokens": 2497}
    run = judge([sent(turns(1)[0], usage=usage), sent(turns(2)[1], usage={"input_tokens": 4000})])
    assert [(r.total_tokens, r.read_tokens, r.estimated) for r in run.requests] == [
        (2500, 0, False),
        (4000, 2497, False),
    ]


@pytest.mark.parametrize("total", [10, 2500])
def test_a_mock_s_constant_total_is_not_believed(total):
    run = judge([sent(request, usage={"input_tokens": total}) for request in turns(4)])
    assert run.hit_rate == pytest.approx(judge(turns(4)).hit_rate, abs=0.01)


@pytest.mark.parametrize(("times", "believed"), [(0.15, False), (0.25, True), (3.9, True), (4.1, False)])
def test_a_total_is_believed_unless_no_tokenizer_could_give_it(times, believed):
    request = body([user(RULES)], system=None, tools=None, cache_control=None)
    total = round(times * judge([request]).tokens.total)
    assert (judge([sent(request, usage={"input_tokens": total})]).tokens.total == total) == believed


@pytest.mark.parametrize(("more", "believed"), [("a b c d e f", True), ("a b c d e f g h i j k l m", False)])
def test_one_total_for_prompts_of_different_sizes_is_a_mocks(more, believed):
    run = judge([sent(body([user(words)]), usage={"input_tokens": 2500}) for words in ("a", more)])
    assert [request.estimated for request in run.requests] == [not believed] * 2


def test_a_total_that_shrinks_as_the_prompt_grows_is_believed():
    run = judge(
        [sent(request, usage={"input_tokens": n}) for request, n in zip(turns(3), (2300, 3400, 3100), strict=True)]
    )
    assert [request.total_tokens for request in run.requests] == [2300, 3400, 3100]


@pytest.mark.parametrize("sign", "#█")
def test_a_progress_bar_takes_few_tokens(sign):
    assert judge([body([user(sign * 28_000)], system=None, tools=None)]).tokens.total < 2500


def test_the_same_calls_can_be_simulated_under_another_policy():
    analysis = Analysis(Settings())
    for request in turns(3, system=RULES, cache_control=None):
        analysis.add(sent(request))
    own, automatic = (
        Trace(analysis.calls),
        Trace(analysis.calls, policies=lambda _: CachePolicy(entries=Entries.AT_EVERY_TOKEN)),
    )
    assert [use.read > 0 for trace in (own, automatic) for use in trace.uses.values()] == [False] * 4 + [True] * 2


def test_equivalent_spellings_are_one_prompt():
    first = body(
        [{"role": "user", "content": "Go."}], tool_choice={"type": "auto"}, stream=True, metadata={"user_id": "a"}
    )
    spelled = [
        {"content": [{"text": "Go.", "citations": None, "type": "text"}], "role": "user"},
        assistant("Fine."),
        user("On."),
    ]
    run = judge([first, body(spelled, max_tokens=5, tools=[dict(reversed(tool.items())) for tool in TOOLS])])
    assert (run.findings, reads(run)) == ([], [0, written(run, 1)])


def test_a_tool_input_named_like_a_marker_is_content():
    def messages(value):
        return [
            *history(0),
            assistant({"type": "tool_use", "id": "t", "name": "read", "input": {"cache_control": value}}),
            history(1)[2],
        ]

    run = judge([body(history(0)), body(messages(1)), body([*messages(2), assistant("Done with it."), user("On.")])])
    assert [finding.path for finding in run.findings] == ["messages[1].content[0].input.cache_control"]


def test_the_attribution_block_is_outside_the_key_only_when_it_is_first():
    def requests(place):
        system = [[text(RULES) | MARK] for _ in range(2)]
        for n, blocks in enumerate(system):
            blocks.insert(place, text(f"x-anthropic-billing-header: cch={n};"))
        return [body(history(n), system=system[n]) for n in range(2)]

    assert (rules(judge(requests(0))), rules(judge(requests(1)))) == ([], ["system-changed"])


def test_system_messages_and_tool_changes_are_appends():
    changes = {"role": "system", "content": [text("Plan only."), {"type": "tool_removal", "tool": {"name": "edit"}}]}
    scoped = {"role": "system", "content": "Hurry.", "clear_at": "next_user_message"}
    second = [*history(1), changes, scoped]
    run = judge([body(history(0)), body(second), body([*second, assistant("The plan is ready."), user("On.")])])
    assert (run.findings, reads(run)[2]) == ([], written(run, 2))


def test_a_first_image_is_a_doubt_and_a_swapped_one_a_rewrite():
    def seen(data):
        return [
            *history(0),
            assistant("Show me the screen."),
            user({"type": "image", "source": {"type": "base64", "data": data}}),
        ]

    assert rules(judge([body(history(0)), body(seen("AAAA"))])) == ["uncertain-loss"]
    swapped = body([*seen("BBBB"), assistant("I see the dialog."), user("On.")])
    assert rules(judge([body(history(0)), body(seen("AAAA")), swapped]), "error") == ["history-rewritten"]


words = st.text('abc \n{}"é', min_size=1, max_size=30).filter(str.strip)
rounds = st.lists(
    st.tuples(st.lists(words, min_size=1, max_size=4), st.lists(words, min_size=1, max_size=4)), min_size=2, max_size=6
)


def conversation(shape, label="c"):
    messages = [user(f"Task {label}.")]
    requests = [body(messages)]
    for n, (said, asked) in enumerate(shape):
        call = {"type": "tool_use", "id": f"{label}{n}", "name": "read", "input": {}}
        messages = [*messages, assistant(*said, call), user(*asked)]
        requests.append(body(messages))
    return requests


@quick
@given(st.lists(rounds, min_size=1, max_size=3), st.randoms(use_true_random=False))
def test_any_interleaving_of_append_only_conversations_passes(shapes, random):
    queues = [conversation(shape, f"c{n}-") for n, shape in enumerate(shapes)]
    order = [queue for queue in queues for _ in queue]
    random.shuffle(order)
    run = judge([queue.pop(0) for queue in order])
    assert run.findings == []
    assert run.hit_rate == run.ceiling > 0
    assert len({request.conversation for request in run.requests}) == len(shapes)


@quick
@given(rounds, st.data())
def test_any_single_edit_is_found_at_its_place(shape, data):
    requests = conversation(shape)
    at = data.draw(st.integers(2, len(requests) - 1))
    places = [
        ("system[0].text", lambda r: r["system"][0], "text"),
        ("tools[1].description", lambda r: r["tools"][1], "description"),
    ]
    for m, message in enumerate(requests[at - 1]["messages"]):
        texts = [b for b, block in enumerate(message["content"]) if "text" in block]
        places += [
            (f"messages[{m}].content[{b}].text", lambda r, m=m, b=b: r["messages"][m]["content"][b], "text")
            for b in texts
        ]
    path, holder, key = data.draw(st.sampled_from(places))
    for request in requests[at:]:
        holder(request)[key] += "!"
    [finding] = judge(requests).errors
    assert (finding.requests, finding.path) == ([at + 1], path)


@quick
@given(rounds, st.data())
def test_read_and_write_never_exceed_the_total(shape, data):
    exchanges = []
    for request in conversation(shape):
        for message in request["messages"]:
            message["content"][0] |= data.draw(st.sampled_from([{}, {}, MARK, HOUR]))
        usage = data.draw(st.none() | st.fixed_dictionaries({"input_tokens": st.integers(0, 20_000)}))
        exchanges.append(sent(request, usage=usage, time=data.draw(st.integers(0, 2000)), latency=1))
    for result in judge(exchanges).requests:
        assert 0 <= result.read_tokens <= result.read_tokens + result.write_tokens <= result.total_tokens
        assert result.read_tokens <= result.possible_tokens <= result.total_tokens
        assert sum(tokens for _, tokens in result.layers) == result.total_tokens
