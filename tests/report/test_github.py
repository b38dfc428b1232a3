import pytest

from agentreplay.core.model.verdict import Verdict
from agentreplay.report.github import annotations
from tests.report.samples import crowd, hostile, leak, run

NOWHERE = {"clock_reads": [], "sent_from": None}


@pytest.mark.parametrize(
    ("subject", "position"),
    [
        (run(findings=[leak()]), "file=myagent/prompt.py,line=18,"),
        (run(findings=[leak(clock_reads=[], sent_from="C:/a,b.py:3")]), "file=C%3A/a%2Cb.py,line=3,"),
        (run(findings=[leak(**NOWHERE)]), "file=tests/test_agent.py,line=12,"),
        (run("log.jsonl", mode="file", location=None, findings=[leak(**NOWHERE)]), "file=log.jsonl,"),
        (run(location=None, findings=[leak(**NOWHERE)]), ""),
    ],
)
def test_position(subject, position):
    (command,) = annotations(Verdict(runs=[subject]))
    assert command.startswith(f"::error {position}title=agentreplay%3A timestamp-leak::error[timestamp-leak]: ")


def test_one_for_each_cause_up_to_what_github_shows():
    assert len(annotations(crowd(100))) == 1
    assert len(annotations(crowd(100, distinct=True))) == 10


def test_prompt_text_cannot_end_a_command_or_start_another():
    commands = annotations(hostile())
    assert [command.split()[0] for command in commands] == ["::error", "::error", "::warning", "::warning"]
    for command in commands:
        _, properties, message = command.split("::", 2)
        assert [each.partition("=")[0] for each in properties.split(",")][1:] == ["title"]
        assert command.isprintable()
        assert "%250A" in message
