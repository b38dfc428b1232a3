"""Patterns from real traffic that look like losses and are none, and sizes that real usage contradicts."""

import pytest

from agentreplay.providers import tokens
from tests.providers.conversations import CLAUDE, FIRST, RULES, SECOND, assistant, check, exchange, reads, user

MARKER = {"cache_control": {"type": "ephemeral"}}
TOOLS = [{"name": "grep", "input_schema": {"type": "object"}}]


def create(messages, answer=None, **fields):
    return exchange("https://api.anthropic.com/v1/messages", {"model": CLAUDE, "messages": messages} | fields, answer)


def test_grading_a_reply_loses_nothing_as_no_entry_ever_held_the_reply():
    essay = create(FIRST, {"content": [{"type": "text", "text": RULES}]})
    assert check(essay, create([user(f"Grade this.\n{FIRST[0]['content']}\n{RULES}")])).passed


@pytest.mark.parametrize(
    ("question", "fields", "severity"),
    [("Why?", {}, "note"), ("Why?", MARKER, "error")],
    ids=["behind the last breakpoint", "marked"],
)
def test_a_changed_tool_choice_fails_if_there_was_history_to_lose(question, fields, severity):
    fields = fields | {"system": [{"type": "text", "text": RULES} | MARKER], "tools": TOOLS}
    first = create([user(question)], tool_choice={"type": "any"}, **fields)
    [finding] = check(first, create([user(question), assistant("Because."), user("Go on.")], **fields)).findings
    assert (finding.rule, finding.severity) == ("params-changed", severity)


def test_a_marked_prompt_may_be_far_larger_than_its_bytes():
    run = check(create(FIRST, {"usage": {"input_tokens": 20_000}}, **MARKER), create(SECOND, **MARKER))
    assert reads(run) == [0, 19_997]


def test_a_mocks_made_up_total_does_not_turn_a_tiny_prompt_into_a_loss():
    assert check(*(create(turn, {"usage": {"input_tokens": 5000}}) for turn in (FIRST, SECOND))).passed


def test_a_recorded_total_overrules_the_guessed_size_of_an_image():
    image = {"type": "image", "source": {"type": "url", "url": "https://example.com/icon.png"}}
    assert check(create([user([image])], {"usage": {"input_tokens": 300}})).requests[0].total_tokens == 300


def test_an_entry_that_ends_with_the_system_prompt_leaves_out_the_tool_choice_text():
    [request] = check(create(FIRST, system=[{"type": "text", "text": RULES} | MARKER], tools=TOOLS)).requests
    assert 300 < request.total_tokens - request.write_tokens < 350


def test_the_estimate_follows_the_kind_of_text_and_not_its_length():
    prose, random, indented = "the cat sat on a mat " * 100, "aB3xQ9zK1mP7wE5rT2yU8" * 100, f"{' ' * 20}x" * 100
    assert tokens.of_text(indented) < tokens.of_text(prose) < tokens.of_text(random) / 2


def test_hidden_text_after_a_marked_system_prompt_is_no_loss():
    fields = {"system": [{"type": "text", "text": RULES} | MARKER], "tools": TOOLS}
    assert check(*(create([user(f"Question {number}?")], **fields) for number in range(9))).findings == []


@pytest.mark.parametrize(("count", "total"), [(12.0, 12), ("12", 12), (-12, None), (10**400, None)], ids=range(4))
def test_reported_counts_are_read_in_any_spelling_and_dropped_when_absurd(count, total):
    [request] = check(create(FIRST, {"usage": {"input_tokens": count}})).requests
    assert (request.reported and request.reported.total) == total
