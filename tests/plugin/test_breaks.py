"""A pull request breaks the cache, and the cassettes from before it give the verdict."""

import pytest

from agentreplay import check

PULL_REQUEST = """
    import datetime, os, uuid
    BROKEN = "BROKEN" in os.environ

    class Mistaken(Agent):
        def __init__(self, mistake):
            super().__init__()
            self.mistake = mistake if BROKEN else None

        def request(self, *extra, **changes):
            request, later = super().request(*extra, **changes), len(self.messages) > 1
            match self.mistake:
                case "timestamp-leak":
                    request["system"] = [text(f"{RULES}Time: {datetime.datetime.now():%H:%M}", True)]
                case "unstable-value":
                    request["system"] = [text(f"{RULES}Request {uuid.uuid4()}", True)]
                case "unstable-order" if later:
                    request["tools"] = TOOLS[::-1]
                case "tools-changed" if later:
                    request["tools"] = TOOLS[1:]
                case "system-changed" if later:
                    request["system"] = [*request["system"], text("Plan only.")]
                case "model-changed" if later:
                    request["model"] = "claude-opus-4-6"
                case "params-changed" if later:
                    request["tool_choice"] = {"type": "any"}
                case "history-rewritten":
                    request["messages"] = [{"role": "user", "content": f"{len(self.messages)} messages so far"}, *self.messages[1:]]
                case "no-breakpoint":
                    request["system"] = RULES
                    del request["cache_control"]
                case "uncached-history":
                    del request["cache_control"]
                case "invalid-breakpoint":
                    request["tools"] = [tool | {"cache_control": {"type": "ephemeral"}} for tool in TOOLS]
            return request

    @pytest.mark.parametrize("mistake", MISTAKES)
    def test_agent(mistake):
        agent = Mistaken(mistake)
        agent.run()
        agent.run("now add a test")
"""
MISTAKES = [
    "timestamp-leak",
    "unstable-value",
    "unstable-order",
    "tools-changed",
    "system-changed",
    "model-changed",
    "params-changed",
    "history-rewritten",
    "no-breakpoint",
    "uncached-history",
    "invalid-breakpoint",
]


def test_each_mistake_fails_its_test_and_no_update_accepts_it(project, monkeypatch):
    project.tests(PULL_REQUEST.replace("MISTAKES", repr(MISTAKES)))
    project.record().assert_outcomes(passed=len(MISTAKES))
    snapshots = project.files("*.prompt")
    monkeypatch.setenv("BROKEN", "1")

    for arguments in ((), ("--snapshot-update",), ("-n2",)):
        result = project.replay(*arguments)
        result.assert_outcomes(failed=len(MISTAKES))
        assert result.errors == {f"test_agent[{mistake}]": [mistake] for mistake in MISTAKES}
        assert project.files("*.prompt") == snapshots

    [leak] = result.runs["test_agent[timestamp-leak]"]["findings"]
    line = next(
        n for n, text in enumerate((project.path / "test_agent.py").read_text().splitlines(), 1) if "%H" in text
    )
    assert (leak["request"], leak["path"], leak["source"]) == (2, "system[0].text", f"test_agent.py:{line}")
    assert leak["lost_tokens"] > 5000
    result.stdout.fnmatch_lines(
        ["*a time in the system prompt changes between turns (requests 2-6)", "*line 122", "*$0.0*"]
    )
    result.stdout.fnmatch_lines(["*staying on claude-sonnet-4-6 would have read it for $*"])


def test_forks_are_declared_and_verified(project):
    project.tests("""
        import asyncio, threading

        @pytest.fixture
        def agent():
            agent = Agent()
            agent.run()
            return agent

        def test_block(agent, agent_replay):
            with agent_replay.fork("title"):
                agent.aside("A title")
            agent.run("go on")

        def test_thread_in_block(agent, agent_replay):
            with agent_replay.fork("title"):
                thread = threading.Thread(target=agent.aside, args=["A title"])
                thread.start()
                thread.join()
            agent.run("go on")

        def test_by_caller(agent, agent_replay):
            agent_replay.compaction("summary", caller="agent:compact")
            agent.compact()
            agent.run("go on")

        def test_by_prompt_keeping_the_last_messages(agent, agent_replay):
            agent_replay.compaction("summary", prompt="Summarise")
            recent = agent.messages[-3:]
            agent.compact()
            agent.messages += recent
            agent.run("go on")

        def test_subagent(agent):
            helper = Agent()
            helper.model, helper.system = "claude-sonnet-5", lambda: [text("Explore. " * 900, True)]
            helper.run("look around")
            agent.run("go on")
            helper.run("look again")

        def test_allowed(agent, agent_replay):
            agent_replay.allow("tools-changed", reason="the server reconnects")
            agent.tools = lambda: TOOLS[:2]
            agent.run("go on")

        def test_allowed_too_few_times(agent, agent_replay):
            agent_replay.allow("tools-changed", reason="the server reconnects")
            for tools in (TOOLS[:2], TOOLS[:1]):
                agent.tools = lambda: tools
                agent.run("go on")

        def test_undeclared(agent):
            agent.aside("A title")
            agent.run("go on")

        def test_cold(agent, agent_replay):
            with agent_replay.compaction("summary"):
                agent.compact(system="You summarise.")
            agent.run("go on")

        def test_pasted(agent, agent_replay):
            with agent_replay.fork("summary"):
                agent.aside("x", system="You summarise.", tools=[], messages=[{"role": "user", "content": str(agent.messages)}])

        def test_tools_lost_in_compaction(agent, agent_replay):
            with agent_replay.compaction("summary"):
                agent.compact()
            agent.tools = lambda: TOOLS[:1]
            agent.run("go on")

        def test_second_rewrite(agent, agent_replay):
            with agent_replay.compaction("summary"):
                agent.compact()
            agent.run("go on")
            del agent.messages[2:4]
            agent.run("and on")

        def test_unused(agent, agent_replay):
            agent_replay.fork("title", caller="agent:nothing")
            agent_replay.allow("model-changed", reason="long ago")
    """)
    expected = {
        "test_allowed_too_few_times": ["tools-changed"],
        "test_undeclared": ["undeclared-fork"],
        "test_cold": ["cold-fork"],
        "test_pasted": ["cold-fork"],
        "test_tools_lost_in_compaction": ["tools-changed"],
        "test_second_rewrite": ["history-rewritten"],
        "test_unused": ["unused-declaration", "unused-declaration"],
    }
    assert project.record().errors == expected
    result = project.replay()
    assert result.errors == expected
    result.assert_outcomes(passed=6, failed=7)
    assert {r["conversation"] for r in result.runs["test_by_caller"]["requests"]} == {"main", "main/summary"}

    [advice] = [line.strip() for line in result.outlines if line.strip().startswith("agent_replay.fork(")]
    project.edit(
        "test_agent.py", "def test_undeclared(agent):\n", f"def test_undeclared(agent, agent_replay):\n    {advice}\n"
    )
    project.replay("-k", "undeclared", "--snapshot-update").assert_outcomes(passed=1)

    checked = project.pytester.run(
        "agentreplay", "check", "cassettes/test_agent/test_allowed.json", "cassettes/test_agent/test_by_caller.json"
    )
    assert checked.ret == 0


@pytest.mark.parametrize("arguments", [(), ("-n2",)])
def test_floors(project, arguments):
    project.tests("""
        @pytest.mark.agent_replay(fail_under="50%")
        def test_long(agent_replay):
            Agent().run()
            assert 0.5 < agent_replay.report().hit_rate < 2 / 3

        @pytest.mark.agent_replay(min_efficiency=99)
        def test_idle(agent_replay):
            agent = Agent()
            agent.run()
            agent_replay.clock.advance(minutes=4)
            agent.run("go on")
    """)
    project.record().assert_outcomes(passed=2)
    assert project.replay("--agent-replay-fail-under=60", *arguments).ret == 0
    low = project.replay("--agent-replay-fail-under=95", *arguments)
    assert (low.ret, low.report["passed"]) == (1, False)
    low.stdout.fnmatch_lines(["*hit-rate-low*under the floor of 95%*"])

    project.settings("fail_under = 95")
    assert project.replay(*arguments).ret == 1
    assert project.replay("-k", "long", *arguments).ret == 1
    shard = project.replay("--agent-replay-shard", *arguments)
    assert shard.ret == 0
    assert "agentreplay report" in shard.text

    project.edit("test_agent.py", "minutes=4", "minutes=6")
    project.edit("test_agent.py", '"50%"', "90")
    errors = project.replay(*arguments).errors
    assert {name: sorted(rules) for name, rules in errors.items()} == {
        "test_long": ["hit-rate-low"],
        "test_idle": ["hit-rate-dropped"],
    }


def test_shards_merge_into_the_verdict_of_one_run(project):
    project.settings("fail_under = 70")
    project.tests("def test_short(): Agent().run()")
    project.tests("def test_long():\n    agent = Agent()\n    for task in 'abcd': agent.run(task)", "test_more.py")
    whole = project.record()
    for name in ("test_agent.py", "test_more.py"):
        assert project.replay(name, "--agent-replay-shard", f"--agent-replay-report=json:{name}.json").ret == 0
    shards = ["agentreplay", "report", "test_agent.py.json", "test_more.py.json"]
    merged = project.pytester.run(*shards)
    assert merged.ret == whole.ret == 0
    assert merged.outlines[-1] in whole.text
    assert project.pytester.run(*shards[:3]).ret == 1


def test_on_github_actions_the_summary_and_annotations_come_unasked(project, monkeypatch):
    project.tests(
        "def test():\n    agent = Agent()\n    agent.system = lambda: f'{RULES} {len(agent.messages)}'\n    agent.run()"
    )
    project.record()
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(project.path.parent))
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(project.path / "summary.md"))
    project.replay("-n2").stdout.fnmatch_lines([f"::error file={project.path.name}/agent.py,line=*system-changed*"])
    assert (project.path / "summary.md").read_text(encoding="utf-8").count("Prompt cache failed") == 1


def test_an_expected_failure_does_not_fail_the_build(project):
    project.tests("""
        def test_fine():
            Agent().run()

        @pytest.mark.xfail(strict=True)
        def test_known_break():
            agent = Agent()
            agent.system = lambda: f"{RULES} {len(agent.messages)}"
            agent.run()
    """)
    project.record().assert_outcomes(passed=1, xfailed=1)
    result = project.replay()
    result.assert_outcomes(passed=1, xfailed=1)
    assert result.ret == 0


def test_a_trim_needs_a_declaration_but_no_summary_call(project):
    project.tests("""
        def trimmed():
            agent = Agent()
            for task in ("one", "two", "three"):
                agent.run(task)
            agent.messages = agent.messages[-6:]
            agent.run("four")

        def test_undeclared():
            trimmed()

        def test_declared(agent_replay):
            agent_replay.compaction("trim")
            trimmed()

        def test_nothing_is_cut(agent_replay):
            agent_replay.compaction("trim")
            Agent().run()
    """)
    findings = {name: [f["rule"] for f in run["findings"]] for name, run in project.record().runs.items()}
    assert findings == {
        "test_undeclared": ["history-rewritten"],
        "test_declared": [],
        "test_nothing_is_cut": ["unused-declaration"],
    }
    assert check("cassettes/test_agent/test_declared.json").runs[0].findings == []
