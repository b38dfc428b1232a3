"""Which recorded response a request gets. Each answer is a position in the cassette, or None for no response."""

import pytest

from agentreplay import providers
from agentreplay.app.analysis import Interpreter
from agentreplay.http.body import Pieces
from agentreplay.http.exchange import Exchange, Request, Response
from agentreplay.session.matching import Matcher
from tests.core.requests import TOOLS, assistant, body, history, sent, text, tool_round, turns, user


class Cassette:
    def __init__(self, *recorded):
        readers = providers.Readers({})
        self.matcher = Matcher([each if isinstance(each, Exchange) else sent(each) for each in recorded], readers)
        self._read = Interpreter(readers).prompt

    def answers(self, *bodies):
        return [self.matcher.for_prompt(self._read(sent(each).request)) for each in bodies]

    def others(self, *exchanges):
        return [self.matcher.for_other(exchange.request) for exchange in exchanges]

    def misfit(self, today):
        request = sent(today).request
        return self.matcher.misfit(request, self._read(request), *self.answers(today))


def ask(question, system="Be brief.", after=()):
    return body([*after, user(question)], system=[text(system)], tools=None)


def http(method, url, data=b""):
    data = data if isinstance(data, bytes) else Pieces().of(data)
    return Exchange(request=Request(method, url, {}, data), response=Response(200))


def test_an_exact_request_gets_its_own_response_in_any_order():
    first, second, third = turns(3)
    assert Cassette(first, second, third).answers(third, first, second) == [2, 0, 1]


def test_equal_requests_get_their_responses_in_the_recorded_order():
    assert Cassette(ask("a"), ask("b"), ask("a")).answers(ask("a"), ask("a")) == [0, 2]


def test_the_system_prompt_tells_equal_histories_apart():
    assert Cassette(ask("go", "You plan."), ask("go", "You review.")).answers(ask("go", "You review.")) == [1]


@pytest.mark.parametrize(
    "edit", [{"system": [text("Be brief.")]}, {"tools": TOOLS[::-1]}, {"model": "claude-opus-4-6"}]
)
def test_an_edit_ahead_of_the_history_keeps_each_response(edit):
    assert Cassette(*turns(3)).answers(*reversed(turns(3, **edit))) == [2, 1, 0]


def test_an_edited_system_prompt_gets_the_nearest_one():
    cassette = Cassette(ask("go", "You plan the work."), ask("go", "You review the work."))
    assert cassette.answers(ask("go", "You review the work twice.")) == [1]


def test_an_edited_message_is_matched_by_the_answer_that_it_follows():
    edited = [body(history(n, task="Repair the invoice check.")) for n in (2, 0, 1)]
    assert Cassette(*turns(3)).answers(*edited) == [2, 0, 1]


def test_a_time_in_the_newest_message_is_disregarded():
    cassette = Cassette(ask("At 09:15, plan"), ask("At 11:30, review"))
    assert cassette.answers(ask("At 09:15, review")) == [1]


@pytest.mark.parametrize("wording", ["Fix the {} test.", "Please mend the {} test now."])
def test_concurrent_conversations_keep_their_own_responses(wording):
    def conversation(task, first):
        return [body(history(n, task, first)) for n in range(3)]

    cassette = Cassette(*conversation("Fix the billing test.", 0), *conversation("Fix the search test.", 10))
    billing, search = conversation(wording.format("billing"), 0), conversation(wording.format("search"), 10)
    assert cassette.answers(search[0], billing[0], billing[1], search[1], search[2], billing[2]) == [3, 0, 1, 4, 5, 2]


def test_a_moved_request_takes_the_next_turn_and_no_later_one():
    summary = body([*history(1), assistant("Done."), user("Summarise the session.")])
    pasted = ask("Summarise the session: the billing test was fixed.")
    assert Cassette(*turns(2), summary).answers(*turns(2), pasted) == [0, 1, 2]
    assert Cassette(*turns(2), summary).answers(*turns(1), pasted) == [0, None]


def test_a_new_question_never_takes_a_turn_of_a_tool_loop():
    first, second = turns(2)
    assert Cassette(first, second).answers(first, ask("Is this safe?"), second) == [0, None, 1]


def guardrail(question, **changes):
    fields = {"model": "claude-haiku-4-5", "system": [text("Is this safe? Say yes or no.")], "tools": None}
    return body([user(question)], **fields | changes)


@pytest.mark.parametrize("changes", [{}, {"system": None}, {"model": "claude-sonnet-4-6"}])
@pytest.mark.parametrize("question", ["Fix the billing test.", "Judge this: Fix the billing test."])
def test_a_new_call_never_gets_the_answer_of_an_agent_with_tools(question, changes):
    first = sent(body(history(0)), reply=tool_round(0)[0])
    assert Cassette(first).answers(guardrail(question, **changes), body(history(0))) == [None, 0]


@pytest.mark.parametrize("turn", [0, 1])
def test_a_new_call_never_gets_a_turn_of_a_chat(turn):
    asked = [ask("How do I mend it?"), ask("And then what?", after=[user("How do I mend it?"), assistant("Like so.")])]
    cassette = Cassette(sent(asked[0], reply=assistant("Like so.")), sent(asked[1], reply=assistant("Test it.")))
    new = guardrail(["How do I mend it?", "And then what?"][turn])
    assert cassette.answers(*asked[:turn], new, *asked[turn:]) == [*range(turn), None, *range(turn, 2)]


def test_a_call_too_many_gets_nothing():
    assert Cassette(*turns(2)).answers(*turns(3)) == [0, 1, None]
    assert Cassette(ask("a")).answers(ask("a"), ask("a")) == [0, None]


def test_only_model_requests_count_as_unplayed():
    cassette = Cassette(ask("a"), http("GET", "https://docs.test/a"), ask("b"))
    cassette.answers(ask("a"))
    assert cassette.matcher.unplayed() == [cassette.matcher.exchanges[2]]


@pytest.mark.parametrize(("ahead", "found"), [(31, True), (32, False)])
def test_only_the_first_32_candidates_are_compared(ahead, found):
    cassette = Cassette(*(ask(f"other{n}") for n in range(ahead)), ask("review the patch"))
    assert cassette.answers(ask("review the patch again")) == [ahead if found else 0]


@pytest.mark.parametrize("end", [1, -1])
@pytest.mark.parametrize(("offset", "expected"), [(299, 0), (300, 1)])
def test_a_long_message_is_known_by_300_characters_at_each_end(end, offset, expected):
    """The second recording has the same ends unless the edit reaches them. The first has nearly the same words."""

    def message(start, letter, middle):
        return ask(f"{start.ljust(offset, '.')}{letter} {middle} {'.' * 300}"[::end])

    words = "one two three four five"
    cassette = Cassette(message("old", "x", words), message("new", "y", "six seven eight nine ten"))
    assert cassette.answers(message("new", "x", words)) == [expected]


@pytest.mark.parametrize(("message", "expected"), [("a b c d", 1), ("a b", 0)])
def test_the_newest_message_weighs_twice_as_much_as_the_system_prompt(message, expected):
    planner, reviewer = (" ".join(f"{role if n % 2 else 'both'}{n}" for n in range(100)) for role in ("plan", "review"))
    cassette = Cassette(ask("z", planner), ask(message, reviewer))
    assert cassette.answers(ask("a b c d e f g h i j", planner)) == [expected]


@pytest.mark.parametrize(("message", "expected"), [("a b c", 0), ("a b", 1)])
def test_the_same_place_is_worth_a_quarter_of_the_message(message, expected):
    cassette = Cassette(ask(message, after=[user("hello"), assistant("Hello.")]), ask("z"))
    assert cassette.answers(ask("a b c d e f g h i j")) == [expected]


def test_other_calls_match_by_body_then_query_then_path():
    recorded = [("?q=1", b"a"), ("?q=2", b"a"), ("?q=2", b"b")]
    cassette = Cassette(*(http("POST", f"https://search.test/find{query}", data) for query, data in recorded))
    today = [("?q=2", b"b"), ("?q=2", b"new"), ("?q=3", b"new"), ("?q=1", b"a")]
    calls = [http("POST", f"https://search.test/find{query}", data) for query, data in today]
    assert cassette.others(*calls) == [2, 1, 0, None]


def test_another_host_path_or_method_is_another_call():
    calls = http("GET", "https://b.test/x"), http("GET", "https://a.test/y"), http("POST", "https://a.test/x")
    assert Cassette(http("GET", "https://a.test/x")).others(*calls) == [None] * 3


def test_a_repeated_get_has_the_last_response_again():
    page = http("GET", "https://docs.test/page")
    assert Cassette(page, page).others(page, page, page) == [0, 1, 1]


def test_token_counting_is_matched_on_any_host():
    recorded, today = (http("POST", f"https://{host}/v1/messages/count_tokens", ask("a")) for host in ("a.test", "b"))
    assert Cassette(recorded).others(today) == [0]


@pytest.mark.parametrize(
    ("recorded", "today", "reason"),
    [
        ({}, {"stream": True}, None),
        ({}, {"tools": TOOLS[1:]}, "the recorded response calls `read`, which it does not offer"),
        ({}, {"tools": TOOLS[:1]}, None),
        ({}, {"stream": False}, None),
    ],
)
def test_a_response_that_the_request_could_not_have_had_is_a_misfit(recorded, today, reason):
    cassette = Cassette(sent(body(history(0), **recorded), reply=tool_round(0)[0]))
    assert cassette.misfit(body(history(0), **today)) == reason
