"""The example as a newcomer runs it, in a copy of the repository's files, and the agent's own behaviour."""

import importlib
import json
import re
import shutil

import pytest
from anthropic import Anthropic

from tests.example_script import ROOT, call, record, say

RULES = {
    "time-in-system": "timestamp-leak",
    "shuffled-tools": "unstable-order",
    "edited-tool": "tools-changed",
    "plan-removes-tools": "tools-changed",
    "model-switch": "model-changed",
    "summary-prompt": "cold-fork",
}
BREAK_EVERY_REQUEST = ("time-in-system", "shuffled-tools")
TUTORIAL = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")


def contents(root):
    paths = [*root.glob("examples/**/*"), *root.glob("cassettes/**/*")]
    return {path: path.read_bytes() for path in paths if path.is_file()}


@pytest.fixture
def checkout(pytester, monkeypatch):
    for folder in ("examples", "cassettes"):
        shutil.copytree(ROOT / folder, pytester.path / folder, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", pytester.path)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setenv("COLUMNS", "120")
    return pytester.path


@pytest.fixture
def replay(checkout, pytester, server, monkeypatch):
    """With no key. No request may reach the server and no file may change."""

    def run(*arguments, mistake=""):
        monkeypatch.setenv("MISTAKE", mistake)
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        before, report = contents(checkout), checkout / "report.json"
        result = pytester.runpytest_subprocess(
            "examples", "--agent-replay", f"--agent-replay-report=json:{report}", *arguments, timeout=300
        )
        assert contents(checkout) == before
        assert server.seen == []
        result.runs = json.loads(report.read_text())["runs"] if report.exists() else []
        result.rules = {finding["rule"] for run in result.runs for finding in run["findings"]}
        return result

    return run


@pytest.mark.parametrize(("zone", "probe"), [("WEST+12", "auto"), ("EAST-14", "always")])
def test_the_healthy_agent_reaches_its_ceiling_with_no_finding(replay, monkeypatch, zone, probe):
    monkeypatch.setenv("TZ", zone)
    result = replay(f"--agent-replay-probe={probe}")

    result.assert_outcomes(passed=3)
    assert (result.ret, result.rules) == (0, set())
    assert [run["hit_rate"] for run in result.runs] == [run["ceiling"] for run in result.runs]


@pytest.mark.parametrize("mistake", RULES)
def test_each_mistake_fails_with_exactly_its_rule(replay, mistake):
    result = replay(mistake=mistake)

    under_the_floor = {"hit-rate-low"} if mistake in BREAK_EVERY_REQUEST else set()
    assert (result.ret, result.rules) == (1, {RULES[mistake], *under_the_floor})
    assert "AssertionError" not in result.stdout.str()


@pytest.mark.parametrize("mistake", BREAK_EVERY_REQUEST)
def test_a_test_that_declares_nothing_catches_a_mistake(replay, mistake):
    result = replay("-k", "fixes_a_bug", mistake=mistake)

    assert (result.ret, result.rules) == (1, {RULES[mistake]})


def test_an_unknown_mistake_lists_the_choices(replay):
    result = replay(mistake="typo")

    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert f"ERROR: MISTAKE=typo is not one of: {', '.join(RULES)}" in result.errlines


def test_the_tutorial_gives_each_mistake_its_rule():
    assert dict(re.findall(r"^\| `([a-z-]+)` \|.*\| `([a-z-]+)` \|$", TUTORIAL, re.MULTILINE)) == RULES


def test_a_reworded_prompt_fails_as_a_changed_layer(replay, checkout):
    prompts = checkout / "examples/coding_agent/prompts.py"
    prompts.write_text(prompts.read_text().replace("You are a coding agent.", "You are a careful coding agent."))
    result = replay()

    assert (result.ret, result.rules) == (1, {"layer-changed"})


def test_the_script_records_the_cassettes_again(replay, checkout):
    shutil.rmtree(checkout / "cassettes")
    shutil.rmtree(checkout / "examples/__snapshots__")

    assert record(checkout) == 0
    assert [path for path, data in contents(checkout).items() if str(checkout.parent).encode() in data] == []
    replay().assert_outcomes(passed=3)


@pytest.fixture
def agent(server, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    root = shutil.copytree(ROOT / "examples/sample_project", tmp_path / "project")
    with Anthropic(base_url=server.url, api_key="dummy") as client:
        yield importlib.import_module("coding_agent").Agent(client, root, approve=lambda plan: False)


def results_of(agent, server, *calls):
    replies = iter([list(calls), [say("Done.")]])
    server.script = lambda body: next(replies)
    agent.run("Go.")
    return [block["content"] for block in server.seen[-1]["body"]["messages"][-1]["content"][:-1]]


def test_nothing_is_written_until_a_plan_is_approved(agent, server):
    plan = call("enter_plan_mode"), call("exit_plan_mode", plan="Delete it.")
    results = results_of(agent, server, *plan, call("delete_file", path="pricing.py"))

    assert results[-1].startswith("Files cannot be changed in plan mode.")
    assert "pricing.py" in agent.workspace.paths()


def test_tool_errors_reach_the_model_without_an_absolute_path(agent, server):
    results = results_of(agent, server, call("write_file", path="../out.txt", text=""), call("read_file", path="no.py"))

    assert results == ["../out.txt is outside the project.", "No such file or directory"]


def test_an_outside_edit_is_told_once_in_a_reminder(agent, server):
    results_of(agent, server, call("read_file", path="pricing.py"))
    (agent.workspace.root / "pricing.py").write_text("")
    results_of(agent, server, call("list_files"))

    assert json.dumps(server.seen[-1]["body"]).count("pricing.py was changed by someone else.</system-reminder>") == 1


def test_a_nearly_full_window_is_compacted_before_the_next_request(agent, server):
    server.script = lambda body: [say("A reply.")]
    agent.run("First.")
    agent.context_tokens = 950_000
    agent.run("Second.")

    first, summary, resumed = (seen["body"]["messages"] for seen in server.seen)
    assert summary[0] == first[0]
    assert [message["content"] for message in resumed] == [
        "A summary of the conversation so far:\n\n[scripted stand-in] A reply."
    ]
