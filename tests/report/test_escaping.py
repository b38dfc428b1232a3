"""Whatever is printed may be read by a terminal and by a CI runner."""

import re

from hypothesis import example, given, settings
from hypothesis import strategies as st

from agentreplay.report import escaping, findings, render, terminal
from tests.report.samples import HOSTILE, hostile

PIECES = [":", "::", "#", "##", "[", "vso[", " ", "\n", "\r", "\x1b", "\x85", "\u1680", "\u2028", "\udfff", "a"]


@settings(deadline=None, max_examples=50)
@given(st.lists(st.sampled_from(PIECES)).map("".join))
@example(HOSTILE)
def test_no_text_acts(text):
    verdict = hostile(text)
    outputs = [
        findings.failure(verdict.runs[0]),
        terminal.summary(verdict, width=60, verbosity=1, color=False, detail=True),
        terminal.summary(verdict, width=200, verbosity=0, color=False, detail=False),
        render("md", verdict),
    ]
    assert not re.findall(r"(?m)^\s*::|##(?:vso)?\[|[\r\x1b\x80-\x9f\u2028\u202e\ud800-\udfff]", "\n".join(outputs))


def test_a_node_id_is_left_alone():
    assert escaping.line("tests/test_a.py::test_b[#1]") == "tests/test_a.py::test_b[#1]"
