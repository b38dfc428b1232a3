"""A pass means that every model request was judged, and that every gate was applied."""

import pytest

from agentreplay.app import settings
from agentreplay.core.errors import InputError

MOCKED = """
    def answer(request):
        return httpx.Response(200, json={"id": "m", "role": "assistant", "content": [text("Done.")]})
    mock = httpx.Client(transport=httpx.MockTransport(answer))
    def mocked():
        return Agent(anthropic.Anthropic(http_client=mock))
"""


def test_a_selection_that_checks_nothing_fails_unless_it_is_a_shard(project):
    project.write("tests/unit/test_a.py", "def test_a(): pass")
    project.write("tests/agent/test_b.py", "def test_b(): pass")
    for selection in (["tests"], ["tests/unit"], ["-k", "not slow"], ["-m", "not llm"]):
        result = project.replay(*selection, "--junitxml=junit.xml")
        assert (result.ret, result.report["passed"], result.report["hit_rate"]) == (1, False, None)
        assert project.junit()[-1] == ("nothing-checked", "failure")
    assert project.replay("tests/unit", "--agent-replay-shard").ret == 0


def test_without_the_flag_the_floor_is_for_the_whole_suite_only(project):
    project.tests("def test_a(): Agent().run()\ndef test_b(): Agent().run()")
    project.record(probe="auto")
    project.settings("fail_under = 95")
    assert (project.pytest().ret, project.pytest("test_agent.py::test_a").ret) == (1, 0)


@pytest.mark.usefixtures("dummy_key")
def test_a_request_that_cannot_be_judged_fails_and_an_unmodelled_api_is_named(project):
    project.tests(
        MOCKED
        + """
    import contextlib, socket
    from agentreplay.providers import anthropic_blocks

    def test_fine():
        mocked().run()

    def test_gemini():
        mock.post("https://model.invalid/v1beta/models/gemini:generateContent", json={"contents": []})

    def test_bad_reader(monkeypatch):
        monkeypatch.setattr(anthropic_blocks, "read_message", lambda message: [][0])
        with contextlib.suppress(Exception):
            mocked().run()

    def test_bad_body():
        mock.post("https://model.invalid/v1/messages", content=b'{"model": "claude-sonnet-4-6", "messa')

    @pytest.mark.parametrize("line", ["GET /v1/responses HTTP/1.1\\r\\nUpgrade: websocket", "POST /v1/messages HTTP/1.1"], ids=["websocket", "raw"])
    def test_bad_transport(line):
        with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()) as client:
            client.sendall(f"{line}\\r\\n\\r\\n".encode())
    """
    )
    bad = ("test_bad_reader", "test_bad_body", "test_bad_transport[websocket]", "test_bad_transport[raw]")
    assert project.replay().errors == {name: ["unreadable-request"] for name in bad}
    result = project.replay("-k", "not bad")
    assert result.ret == 0
    assert "agentreplay passed: 1 test checked, 1 request to Gemini not checked;" in result.text


@pytest.mark.parametrize("arguments", [(), ("-n2",)])
@pytest.mark.usefixtures("dummy_key")
def test_a_rerun_hides_no_break_and_junit_has_each_test_once(project, arguments):
    project.tests(
        MOCKED
        + """
    attempts = []

    def test_cold():
        agent = mocked()
        agent.system = lambda: [text(RULES + "Index: loading" * ("warm" not in attempts), True)]
        agent.run()
        attempts.append("warm")
        agent.run("go on")

    def test_flaky():
        mocked().run()
        attempts.append("flaky")
        assert attempts.count("flaky") > 1

    def test_gives_up():
        if "gave up" in attempts:
            pytest.skip("not today")
        attempts.append("gave up")
        agent = mocked()
        agent.system = lambda: [text(RULES + "Again." * (len(agent.messages) > 1), True)]
        agent.run()
        agent.run("go on")

    def test_unit():
        attempts.append("unit")
        assert attempts.count("unit") > 1
    """
    )
    result = project.replay("--reruns=1", "--junitxml=junit.xml", *arguments)
    assert (result.ret, result.errors) == (1, {"test_cold": ["system-changed"], "test_gives_up": ["system-changed"]})
    assert result.runs["test_flaky"]["passed"]
    assert sorted(project.junit()) == [
        ("test_cold", "failure"),
        ("test_flaky", "passed"),
        ("test_gives_up", "failure"),
        ("test_unit", "passed"),
    ]


def test_two_tests_with_one_node_id_keep_their_own_files_and_verdicts(project):
    (project.path / "pyproject.toml").unlink()
    project.write("ci/pytest.ini", "[pytest]\npythonpath = ..")
    for folder, note in (("a", "datetime.date.today()"), ("b", "'nothing'")):
        project.write(f"{folder}/__init__.py", "")
        project.tests(
            f"import datetime\ndef test():\n    agent = Agent()\n    agent.system = lambda: f'{{RULES}}' + str({note})"
            "\n    agent.tools = list\n    agent.run()",
            f"{folder}/test_x.py",
        )
    result = project.record("-c", "ci/pytest.ini", "a", "b", probe="auto")
    result.assert_outcomes(passed=1, failed=1)
    assert [(run["name"].split("/")[-2], run["passed"]) for run in result.report["runs"]] == [("a", False), ("b", True)]
    assert len(project.files("*.json")) == 2


@pytest.mark.parametrize(
    "table",
    [
        "tool.agent-replay",
        "tool.agent_replay",
        "tool.AgentReplay",
        "tool.agentreply",
        "tool.pytest-agent-replay",
        "agentreplay",
        "tools.agentreplay",
        "tool.pytest.agentreplay",
        "'tool:agentreplay'",
        "tool.agent.replay",
    ],
)
def test_a_misspelt_settings_table_is_an_error(tmp_path, table):
    (tmp_path / "pyproject.toml").write_text(f"[{table}]\nfail_under = 99")
    with pytest.raises(InputError, match=r"did you mean \[tool.agentreplay\]"):
        settings.load(tmp_path)


def test_a_dependency_or_another_tool_of_a_similar_name_is_no_misspelling(tmp_path):
    (tmp_path / "pyproject.toml").write_text(
        "[tool.uv.sources.pytest-agent-replay]\ngit = 'x'\n[tool.agent-relay]\nport = 1\n[tool.agentreplay]\nmax_drop = 5"
    )
    assert settings.load(tmp_path).max_drop == 5


def test_settings_in_another_of_pytests_files_are_an_error(project):
    project.write("pytest.ini", "[pytest]\n[agentreplay]\nfail_under = 99")
    project.pytest("--agent-replay").stderr.fnmatch_lines(["*pytest.ini: *agentreplay* is not read*"])


def test_a_packages_floor_holds_from_the_monorepos_root(project):
    project.write("packages/a/pyproject.toml", "[tool.agentreplay]\nfail_under = 95")
    project.write("packages/a/agent.py", (project.path / "agent.py").read_text())
    project.tests("def test(): Agent().run()", "packages/a/test_agent.py")
    result = project.record()
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*packages/a: the hit rate is * under the floor of 95%*"])


def test_leaving_early_with_status_zero_is_no_pass(project):
    project.tests(MOCKED + "    def test(): mocked().run()\n    def test_leave(): pytest.exit('enough', returncode=0)")
    assert project.replay().ret == 1
