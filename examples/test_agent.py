"""The assertions are about results and never about wording, so they hold for any competent model's replies."""

from itertools import pairwise
from runpy import run_path

import pytest

# Names for the three system blocks, in order, each with the scope within which it must not vary.
pytestmark = pytest.mark.agent_replay(
    layers={"base": "global", "project memory": "project", "session context": "session"}
)


def test_fixes_a_bug(agent, project):
    """An ordinary test. Its requests are checked all the same."""
    agent.run("A 10% discount on 2000 cents gives 1990, not 1800. Fix it.")

    assert run_path(project / "pricing.py")["discounted"](2000, 10) == 1800


@pytest.mark.agent_replay(fail_under=60)
def test_plans_a_change(agent, project, agent_replay):
    agent.run("Rename pricing.py to money.py. Plan first, and have the explorer find what refers to it.")
    with agent_replay.fork("title"):
        title = agent.suggest_title()

    assert title
    assert (project / "money.py").exists()
    assert "from money import" in (project / "invoice.py").read_text()


def test_long_session(agent, project, agent_replay):
    agent.run("Raise the tax rate to 21%.")

    agent_replay.clock.advance(minutes=3)  # the user edits a file; the cache lasts five minutes
    with (project / "pricing.py").open("a") as file:
        file.write("\n\nSHIPPING_CENTS = 495\n")
    agent.run("Add the shipping charge that I just defined to the invoice total, after tax.")

    with agent_replay.compaction("summary"):
        agent.compact()
    agent.run("Write both changes up in CHANGELOG.md.")

    assert "21" in (project / "CHANGELOG.md").read_text()
    requests = agent_replay.report().requests
    summary, resumed = next(pair for pair in pairwise(requests) if pair[0].role == "compaction")
    assert resumed.total_tokens < summary.total_tokens
