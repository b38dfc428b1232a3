import re

import pytest

from agentreplay.core.model.finding import Finding
from agentreplay.core.model.verdict import Tokens, Verdict
from agentreplay.report import terminal
from tests.report.samples import crowd, hostile, leak, mixed, run, turn


def summary(verdict, **options):
    return terminal.summary(verdict, **{"width": 80, "verbosity": 0, "color": False, "detail": False} | options)


def test_after_pytest():
    expected = """\
error[timestamp-leak]: a time in the system prompt changes between turns (requests 2-4) in 1 test
error[layer-changed]: layer `system` differs from its snapshot in 1 test

warning[below-minimum]: the prompt is too short to cache (request 1)
   in tests/test_agent.py::test_title

     test                             hit rate  ceiling  change  tokens lost
FAIL tests/test_agent.py::test_plan      17.3%    69.2%   -51.9       13,500
FAIL tests/test_agent.py::test_edit      69.2%    69.2%     0.0            0
ok   tests/test_agent.py::test_title     77.7%    77.7%                    0
     total                               59.2%    73.1%               13,500

wrote report.json
agentreplay failed: 2 of 3 tests; hit rate 59.2% of a possible 73.1%"""
    assert summary(mixed()) == expected


def test_detail_adds_the_errors_and_their_pictures():
    text = summary(mixed(), detail=True)
    assert "+ Current time: 2027-01-02 10:15:08" in text
    assert "tests/test_agent.py::test_plan: hit rate 17.3% of a possible 69.2%\n     = read" in text


def test_quiet_keeps_the_rule_ids_and_drops_the_table():
    text = summary(mixed(), verbosity=-1)
    assert re.findall(r"\[(.*?)\]", text) == ["timestamp-leak", "layer-changed", "below-minimum"]
    assert "ceiling" not in text


@pytest.mark.parametrize("detail", [False, True])
def test_one_cause_is_shown_once_with_its_count(detail):
    text = summary(crowd(1000), detail=detail)
    assert text.count("timestamp-leak") == 1
    assert "in 1,000 tests" in text
    assert len(text.splitlines()) < 60


def test_repeats_of_a_rule_give_way_and_are_counted():
    verdict = crowd(1000, distinct=True)
    verdict.runs[-1].findings = [leak(rule="cold-fork", lost_tokens=1)]
    text = summary(verdict)
    assert "error[cold-fork]" in text
    assert "and 992 more: 992 timestamp-leak" in text
    assert len(text.splitlines()) < 40


def test_verbose_shows_everything():
    verdict = crowd(30, distinct=True)
    verdict.notices = ["a notice"] * 30
    text = summary(verdict, verbosity=1)
    assert [text.count(each) for each in ("error[", "FAIL", "a notice")] == [30, 30, 30]
    assert "and 20 more notices" in summary(verdict)


@pytest.mark.parametrize("width", [60, 80, 120])
def test_the_table_fits_the_width(width):
    lines = summary(Verdict(runs=[run(f"tests/{'deep/' * 40}test_a.py::test_end")]), width=width).splitlines()
    assert {len(line) for line in lines[:3]} == {width}
    assert "test_end" in lines[1]


def test_a_file_shows_its_worst_conversations_and_what_qualifies_its_figures():
    requests = [
        turn(2, broken=at == 7, conversation=f"chat-{at}", estimated=True, reported=Tokens(100, 40)) for at in range(9)
    ]
    verdict = Verdict(runs=[run("log.jsonl", mode="file", requests=requests, best_effort=True, skipped=3)])
    text = summary(verdict)
    assert re.findall(r"chat-\d", text) == ["chat-7", "chat-0", "chat-1", "chat-2", "chat-3"]
    assert re.search(r"chat-7 +<=~25% +40% +83.3%", text)
    for expected in ("and 4 more conversations", "~ estimated", "<= upper bound", "skipped 3 exchanges", "1 file"):
        assert expected in text
    assert summary(verdict, verbosity=1).count("chat-") == 9


def test_a_replayed_test_does_not_show_the_usage_of_its_recording():
    assert "reported" not in summary(Verdict(runs=[run(requests=[turn(1, reported=Tokens(100, 40))])]))


def test_the_closing_line_follows_the_verdict():
    nothing = Finding(rule="nothing-checked", severity="error", message="no model was called", help="record a test")
    assert summary(Verdict(findings=[nothing])).endswith("record a test\n\nagentreplay failed: nothing-checked")
    assert "other than the cache\n\nagentreplay failed: 1 of 1 test" in summary(Verdict(runs=[run(completed=False)]))
    assert "agentreplay passed: 1 test checked" in summary(Verdict(runs=[run(findings=[leak(severity="warning")])]))


@pytest.mark.parametrize("verdict", [mixed(), hostile()])
def test_colour_changes_nothing_else(verdict):
    painted = summary(verdict, color=True, detail=True)
    assert "\x1b[1;31mFAIL\x1b[0m" in painted
    assert re.sub(r"\x1b\[[0-9;]+m", "", painted) == summary(verdict, detail=True)
