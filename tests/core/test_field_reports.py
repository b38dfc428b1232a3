"""Patterns from real agents, as `check` meets them in a log: what must pass, and what must fail and where."""

import copy
import json

import pytest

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

MANUAL = {"cache_control": None}
DOCUMENT = "The refund policy has one more clause about late parcels.\n" * 200
SUMMARY = "The billing test fails on rounding. Four files were read, and none of them has been edited so far. " * 2
GREETING = assistant("Hello! How can I help you today?")


def marked(messages):
    messages = copy.deepcopy(messages)
    messages[-1]["content"][-1] |= MARK
    return messages


def system(words):
    return [text(RULES + words) | MARK]


def for_user(name, messages):
    return body(messages, system=[text(RULES) | MARK, text(f"The user is {name}.")])


def chat(name, rounds):
    later = [[user(f"{name}{n}?"), assistant(f"Answer {n} is only for {name}.")] for n in range(rounds)]
    return [user("hi"), GREETING, *(message for pair in later for message in pair), user(f"{name}{rounds}?")]


def with_reminder(rounds, reminder=MARK):
    return body([*marked(history(rounds)), user(text(f"{9 - rounds} steps left") | reminder)], **MANUAL)


def side_call(question, answer=None):
    return sent(body([*history(4), user(question)]), answer and assistant(answer))


def trimmed(opening):
    return body([user(opening), *history(4)[-4:]])


def pinged(ping):
    """Three turns, a ping every four minutes, then an edit twelve minutes after the last turn."""
    requests = [*turns(3), ping, ping, body(history(3, task="Fix the billing tests."))]
    return [sent(request, time=time) for request, time in zip(requests, (0, 1, 2, 240, 480, 720), strict=True)]


def chinese(rounds):
    return [
        (assistant if n % 2 else user)(f"第{'一二三四五六七'[n]}段话说的是账单测试为什么会失败。" * 40)
        for n in range(2 * rounds + 1)
    ]


HEALTHY = {
    "a second marker on a passing reminder": [with_reminder(n) for n in range(4)],
    "a summary asked for in Chinese": [*turns(4), side_call("请总结以上对话。"), trimmed(SUMMARY)],
    "a summary by another name": [*turns(4), side_call("Write a handoff note.", SUMMARY), trimmed(SUMMARY)],
    "a summary that finishes in the background": [
        *turns(4),
        side_call("Summarise.", SUMMARY),
        *turns(7)[4:],
        body([user(SUMMARY), *history(7)[-6:]]),
    ],
    "a summary in place of a passing reminder": [
        *(with_reminder(n, {}) for n in range(4)),
        body([*marked(history(4)), user("Summarise.")], **MANUAL),
        trimmed("In short."),
    ],
    "a crowd that opens with the same words": [
        for_user(name, history(rounds, first=10 * name)) for rounds in range(2) for name in range(80)
    ],
    "a log that starts late, after another user's hello": [
        for_user("Ann", [user("hi")]),
        for_user("Bo", chat("Bo", 3)),
    ],
    "a log that starts late, after the same greeting": [
        *(for_user("Ann", messages) for messages in ([user("hi")], chat("Ann", 0), chat("Ann", 1))),
        for_user("Bo", chat("Bo", 3)),
    ],
    "a document in a marked block of its own": [body([user(text(DOCUMENT) | MARK, f"Why {n}?")]) for n in range(3)],
    "worked examples before each question": [
        body([*marked(chat("Ann", 2)[:-1]), user(f"Why {n}?")], **MANUAL) for n in range(3)
    ],
    "a subagent and side calls between turns": [
        request
        for n in range(4)
        for request in (
            body(history(n)),
            body([*history(n), assistant("Done."), user("Suggest a reply.")]),
            body(history(n, "Explore.", 50), tools=TOOLS[:1], system=system("Only read.")),
        )
    ],
    "long pauses with markers for an hour": [
        sent(request, time=1200 * n) for n, request in enumerate(turns(3, system=[text(RULES) | HOUR], **HOUR))
    ],
}

BROKEN = {
    "a question in the document's block": (
        [body([user(f"{DOCUMENT}Why {n}?")]) for n in range(3)],
        ("misplaced-breakpoint", 2, "messages[0].content[0].text"),
    ),
    "a scratchpad that grows within one message": (
        [body([user(DOCUMENT * n)]) for n in range(1, 4)],
        ("misplaced-breakpoint", 2, "messages[0].content[0].text"),
    ),
    "the only marker on a passing reminder": (
        [body([*history(n), user(f"{9 - n} steps left")]) for n in range(3)],
        ("history-rewritten", 2, "messages[1].content[0]"),
    ),
    "a title does not excuse a small trim": (
        [*turns(5), side_call("Give this a title.", "Fixing the billing test"), body([user(SUMMARY), *history(5)[3:]])],
        ("history-rewritten", 7, "messages[0].content[0].text"),
    ),
    "system prompts that end differently": (
        [body(history(0), system=system(f"Work in {repo}.")) for repo in ("shop", "blog")],
        ("misplaced-breakpoint", 2, "system[0].text"),
    ),
    "a time ahead of a marked document": (
        [body([user(f"It is 10:0{n}.", text(DOCUMENT) | MARK, "Why?")], **MANUAL) for n in range(3)],
        ("timestamp-leak", 2, "messages[0].content[0].text"),
    ),
    "an edit after pre-warming pings": (
        pinged(body(history(2), max_tokens=0)),
        ("history-rewritten", 6, "messages[0].content[0].text"),
    ),
    "an edit after repeated requests": (
        pinged(body(history(2))),
        ("history-rewritten", 6, "messages[0].content[0].text"),
    ),
    "a time in Chinese": (
        [body(history(n), system=system(f"现在是2027年1月2日 10时{n}分")) for n in range(3)],
        ("timestamp-leak", 2, "system[0].text"),
    ),
    "a Chinese transcript pasted as JSON": (
        [*(body(chinese(n)) for n in range(4)), body([user(json.dumps(chinese(3)))], system="Summarise.", tools=None)],
        ("cold-fork", 5, "messages[0].content[0]"),
    ),
    "a framework's own flag on a message": (
        [body([user("Hi.") | {"cache_breakpoint": True}])],
        ("invalid-breakpoint", 1, "messages"),
    ),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_pattern_raises_no_error(name):
    assert rules(judge(HEALTHY[name], mode="file"), "error") == []


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_pattern_is_named_and_placed(name):
    requests, expected = BROKEN[name]
    assert [(error.rule, error.request, error.path) for error in judge(requests, mode="file").errors] == [expected]


def test_a_marked_reminder_is_told_where_its_marker_belongs():
    [error] = judge(BROKEN["the only marker on a passing reminder"][0]).errors
    assert (error.message, error.help.splitlines()[0]) == (
        "an earlier message was removed",
        "put the last marker on messages[0].content[0], before the part that changes",
    )


def test_an_expired_entry_is_shown_where_it_ends():
    [finding] = judge([sent(body([user(f"Why {n}?")]), time=600 * n) for n in range(2)]).findings
    assert (finding.rule, finding.path) == ("cache-expired", "system[0]")


@pytest.mark.parametrize(
    ("added", "message"),
    [
        ("a", "tool `a` was added"),
        ("ab", "tools `a` and `b` were added"),
        ("abcdefg", "tools `a`, `b`, `c`, `d` and 3 more were added"),
    ],
)
def test_tools_that_come_together_are_named_together(added, message):
    tools = [*TOOLS, *(TOOLS[0] | {"name": name} for name in added)]
    assert [error.message for error in judge([body(history(0)), body(history(1), tools=tools)]).errors] == [message]
