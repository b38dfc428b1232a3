"""docs/recipes.md: each framework's stock behaviour gives the finding that the page names, and its recipe is green."""

import json
import os
import re
from pathlib import Path

import pytest

from tests.frameworks.conftest import SUITES
from tests.standin import blocks, tag

PAGE = (Path(__file__).parents[2] / "docs/recipes.md").read_text(encoding="utf-8")
ROW = re.compile(r"^\| .+ \| (.+) \| (\d+)% \| (\d+)k \| \$([\d.]+) \|$", re.M)
RECIPES = {
    "LangChain": "recipe_langchain",
    "OpenAI Agents SDK": "recipe_openai_agents",
    "Strands": "recipe_strands",
    "LiteLLM": "recipe_litellm",
    "Claude Agent SDK": "recipe_claude_agent_sdk",
}
CHEAPER = {
    "LangChain": {"test_summary_as_a_fork": "test_summary_untrimmed", "test_editing_in_batches": "test_editing_stock"},
    "OpenAI Agents SDK": {"test_hand_off": "test_stock", "test_role_as_a_tool": "test_hand_off"},
    "Strands": {"test_window": "test_stock", "test_cuts": "test_window"},
    "LiteLLM": {"test_both_marked": "test_system_marked", "test_system_marked": "test_stock"},
    "Claude Agent SDK": {"test_static_preset": "test_preset"},
}
PRICES = {"claude-sonnet-4-6": 3, "gpt-5.6-sol": 5}  # as on the page, so that a new price list fails nothing
AMBIENT = ("CLAUDE", "DISABLE_PROMPT_CACHING", "LANGCHAIN_", "LANGSMITH_", "LITELLM_", "OTEL_", "STRANDS_", "XDG_")
QUIET = {
    "CLAUDE_AGENT_SDK_SKIP_VERSION_CHECK": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_MODE": "PRODUCTION",  # reads no .env file
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
}


def verdict(body):
    return f"Reviewed as {tag(body)}. " + "The totals are right, and the names could be clearer. " * 4


def claude(body):
    """Reads the file that the newest message asks about, and otherwise answers."""
    newest = next(message for message in reversed(body["messages"]) if message["role"] == "user")
    texts = [block.get("text", "") for block in blocks(newest["content"])]
    if asked := re.search(r"^Review file (\d+)\.$", "\n".join(texts), re.M) if body.get("tools") else None:
        tool = next(tool for tool in body["tools"] if tool["name"].lower() == "read")
        arguments = dict.fromkeys(tool["input_schema"]["required"], asked[1])
        return [{"type": "tool_use", "id": f"toolu_{tag(asked[1])}", "name": tool["name"], "input": arguments}]
    return [{"type": "text", "text": verdict(body["messages"])}]


def gpt(body):
    """The same on the Responses API, where it also hands off when asked."""
    question, mark = body["input"][-1].get("content", ""), tag(body["input"])
    call = {"type": "function_call", "call_id": f"call_{mark}"}
    if asked := re.fullmatch(r"Review file (\d+)\.", question):
        item = call | {"name": "read", "arguments": json.dumps({"path": asked[1]})}
    elif question:
        item = call | {"name": "transfer_to_security", "arguments": "{}"}
    else:
        content = [{"type": "output_text", "text": verdict(mark), "annotations": []}]
        item = {"type": "message", "role": "assistant", "content": content}
    output = [item | {"id": f"item_{mark}", "status": "completed"}]
    return {"id": f"resp_{mark}", "object": "response", "status": "completed", "output": output}


@pytest.fixture
def recipe(suite, server, monkeypatch):
    for name in [name for name in os.environ if name.startswith(AMBIENT)]:
        monkeypatch.delenv(name)
    for name, value in QUIET.items():
        monkeypatch.setenv(name, value)
    server.script, server.responses_script = claude, gpt

    def use(name):
        project = suite(name)
        project.write("review.py", (SUITES / "review.py").read_text())
        return project

    return use


def section(heading):
    return PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]


def source(heading):
    return (SUITES / f"{RECIPES[heading]}.py").read_text()


def dollars(run):
    total = 0
    for request in run["requests"]:
        read, written = request["read_tokens"], request["write_tokens"]
        plain = request["total_tokens"] - read - written
        total += (plain + 0.1 * read + 1.25 * written) * PRICES[request["model"]] / 1e6
    return total


@pytest.mark.parametrize("heading", RECIPES)
def test_the_tables_hold(recipe, heading):
    """A section's rows are its suite's tests, in order."""
    rows = dict(zip(re.findall(r"^def (test_\w+)", source(heading), re.M), ROW.findall(section(heading)), strict=True))
    errors = {name: set(rules) for name, row in rows.items() if (rules := re.findall(r"`(.+?)`", row[0]))}
    project = recipe(RECIPES[heading])
    for result in (project.record(), project.replay()):
        assert {name: set(rules) for name, rules in result.errors.items()} == errors
        result.assert_outcomes(passed=len(rows) - len(errors), failed=len(errors))
        assert [run["completed"] for run in result.runs.values()] == [True] * len(rows)
    # The stand-in is also the proxy, so telemetry or a download would show here.
    assert {call["path"].partition("?")[0] for call in project.server.seen} <= {"/v1/messages", "/v1/responses"}

    slack = 0.3 if heading == "Claude Agent SDK" else 0.1  # its prompts are its own, and change with each release
    for name, (_, hit_rate, largest, cost) in rows.items():
        run = result.runs[name]
        assert run["hit_rate"] * 100 == pytest.approx(int(hit_rate), abs=slack * 30), name
        assert max(sent["total_tokens"] for sent in run["requests"]) / 1000 == pytest.approx(int(largest), rel=slack)
        assert dollars(run) == pytest.approx(float(cost), rel=slack), name
    for advised, stock in CHEAPER[heading].items():
        assert dollars(result.runs[advised]) < dollars(result.runs[stock])


@pytest.mark.parametrize("heading", RECIPES)
def test_the_code_on_the_page_is_what_the_suites_run(heading):
    def lines(code):
        return "".join(f"\n{line.strip()}" for line in code.splitlines()) + "\n"

    snippets = re.findall(r"```python\n(.+?)```", section(heading), re.S)
    assert snippets
    assert [snippet for snippet in snippets if lines(snippet) not in lines(source(heading))] == []


def test_stretching_tells_the_stock_set_ups_apart(recipe):
    project = recipe("short_sessions")
    project.server.script = project.server.tool_loop
    project.record().assert_outcomes(passed=3)
    assert project.replay().ret == 0
    result = project.replay("--agent-replay-stretch=60")
    assert result.errors == {"test_context_editing": ["history-rewritten"], "test_strands": ["history-rewritten"]}
    assert "test_create_agent: 60 of 60 more turns" in result.text


def test_the_fake_model_drives_each_framework(recipe):
    result = recipe("faked").replay()
    assert (result.ret, len(result.runs)) == (0, 15)
    assert {sum(request["faked"] for request in run["requests"]) for run in result.runs.values()} == {3}
