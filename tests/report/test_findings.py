from pathlib import Path

import pytest

from agentreplay.core.model.finding import Finding
from agentreplay.core.model.verdict import Run
from agentreplay.report.findings import describe, failure
from tests.report.samples import leak, run, turn


def test_a_failing_test_reads_as_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs/reports.md").read_text(encoding="utf-8")
    assert f"```\n{failure(run(broken=True))}\n```" in manual


def test_a_bare_finding_is_one_line():
    assert describe(Finding(rule="a-rule", severity="note", message="text")) == "note[a-rule]: text"


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"requests": []}, "(request 2)\n"),
        ({"requests": [2, 3, 7, 9, 10]}, "(requests 2-3, 7, 9-10)\n"),
        ({"requests": list(range(2, 402, 2))}, "(requests 2, 4, 6, 8, 10 and 195 more)\n"),
        ({"line": None}, "--> system[0].text\n"),
        ({"dollars": None}, "about 41,300 tokens written again instead of read\n"),
        ({"dollars": 0.002, "lost_tokens": 97}, "about 97 tokens written again instead of read (under $0.01 a run)\n"),
        ({"one_off": True}, "written again, paid once when this change ships ($0.14)\n"),
        ({"clock_reads": ["a.py:1", "b.py:2"], "sent_from": None}, "= clock read at one of a.py:1, b.py:2\n"),
        ({"notes": ["one\n\ntwo"]}, "   = note: one\n\n           two\n"),
        ({"excerpt": ["+ ", "  ", "+ a "]}, "   |  +\n   |\n   |  + a<U+0020>\n"),
    ],
)
def test_wording(changes, expected):
    assert expected in describe(leak(**changes))


def test_a_command_is_not_wrapped():
    command = "pytest --agent-replay-record=all " + "tests/test_agent.py::test_plan " * 9 + "-x"
    assert describe(leak(help=f"record it again:\n{command}")).endswith(f" {command}")


def test_a_long_run_shows_the_requests_around_its_error():
    text = failure(run(turns=200, findings=[leak(request=120, requests=[120])]))
    numbers = [int(line.split()[0]) for line in text.splitlines() if " main " in line]
    assert numbers == [*range(1, 9), 119, 120, 121, 200]
    assert "(110 more requests)" in text
    assert "(78 more requests)" in text


def test_the_three_kinds_of_token_are_drawn_to_scale():
    request = turn(1, total_tokens=4800, read_tokens=2400, write_tokens=1200)
    assert f" {'=' * 24}{'#' * 12}{'.' * 12} " in failure(run(requests=[request], findings=[leak()]))


def test_a_run_without_requests_has_no_picture_and_a_failure_no_warnings():
    assert failure(Run(name="t", findings=[leak(), leak(severity="warning")])) == describe(leak())
