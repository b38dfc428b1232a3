import re

import pytest

from agentreplay.core.model.verdict import Verdict
from agentreplay.report import render
from tests.report.samples import crowd, hostile, leak, mixed, run


def test_a_row_holds_before_and_after():
    text = render("md", mixed())
    assert text.startswith("## ❌ Prompt cache failed: 2 of 3 tests\n")
    assert "| ❌ | `tests/test_agent.py::test_plan` | 69.2% | 17.3% | 69.2% | -51.9 | 13,500 |" in text


def test_a_cost_paid_once_is_kept_apart_from_recurring_loss():
    recurring, once = render("md", mixed()).split("### Paid once")
    assert "**13,500 tokens** lost." in recurring
    assert "layer-changed" not in recurring
    assert "\n- Be brief.\n+ Be thorough.\n" in once


def test_prompt_text_makes_no_markup():
    parser = pytest.importorskip("markdown_it").MarkdownIt().enable(["table", "strikethrough"])

    def elements(verdict):
        return re.findall(r"<(\w+)", parser.render(render("md", verdict)))

    assert elements(hostile()) == elements(hostile("harmless"))


@pytest.mark.parametrize("filler", ["x", "`", "|", "😀", "\x00", "a\n"])
def test_it_fits_in_a_comment(filler):
    text = filler * 500
    kinds = [{"severity": "error"}, {"severity": "warning"}, {"severity": "note"}, {"one_off": True}]
    runs = [
        run(text, findings=[leak(rule=f"{at}{text}", excerpt=[f"+ {text}"] * 9, **kinds[at % 4])]) for at in range(80)
    ]
    assert len(render("md", Verdict(runs=runs, notices=[text] * 99)).encode()) < 65_536


def test_what_does_not_fit_is_counted():
    text = render("md", crowd(1000, distinct=True))
    assert "| and 950 more |" in text
    assert f"more: {1000 - text.count('```diff')} timestamp-leak" in text


def test_a_long_diff_keeps_its_fix():
    text = render("md", Verdict(runs=[run(findings=[leak(excerpt=["+ a"] * 500)])]))
    assert "(445 more lines)" in text
    assert "= help: keep the prefix fixed and send the time in the next message, as a <system-reminder>" in text
