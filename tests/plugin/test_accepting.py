"""Adopting the check in a suite that already has findings."""

import tomllib

FILE = "agentreplay-accepted.toml"
ACCEPT = "--agent-replay-accept=found at adoption"
# A suite with responses of its own, in which MODE_TURNS and TOOL choose what goes wrong.
SUITE = """
    import datetime, os, uuid
    def answer(request):
        turn = request.content.count(b'"assistant"')
        call = {"type": "tool_use", "id": f"toolu_{turn}", "name": "read", "input": {}}
        content = [text(f"Reply {turn}."), call][: 2 if turn < 3 else 1]
        return httpx.Response(200, json={"id": f"m{turn}", "role": "assistant", "content": content})

    def mocked():
        client = httpx.Client(transport=httpx.MockTransport(answer))
        return Agent(anthropic.Anthropic(api_key="dummy", http_client=client))

    def with_modes():
        agent, turns = mocked(), int(os.environ.get("MODE_TURNS", 1))
        agent.system = lambda: [text(RULES + "Mode " + "abcd"[min(len(agent.messages) // 2, turns)], True)]
        return agent

    def without_tool():
        agent, name = mocked(), os.environ.get("TOOL", "grep")
        agent.tools = lambda: [tool for tool in TOOLS if tool["name"] != name or len(agent.messages) < 3]
        return agent
"""
KNOWN = (
    SUITE
    + """
    def test_modes(): with_modes().run()
    def test_tools(): without_tool().run()
    def test_healthy(): (with_modes() if os.environ.get("SPREAD") else mocked()).run()
"""
)


def entries(project):
    lines = tomllib.loads((project.path / FILE).read_text())["accepted"]
    return [(line["test"].partition("::")[2], line["rule"], line["place"]) for line in lines]


def test_one_command_gets_to_green_and_only_what_is_new_or_worse_fails(project, monkeypatch):
    project.tests(KNOWN)
    red = project.replay()
    assert red.errors == {"test_modes": ["system-changed"], "test_tools": ["tools-changed"]}
    assert "pytest --agent-replay-accept=" in red.text

    assert project.replay(ACCEPT, "-n2").ret == 0
    assert entries(project) == [
        ("test_modes", "system-changed", "system[0]"),
        ("test_tools", "tools-changed", "tools.grep"),
    ]
    assert len(project.files("test_*.prompt")) == 3

    green = project.replay("--agent-replay-report=md:report.md", "--agent-replay-report=html:report.html")
    [finding] = green.runs["test_modes"]["findings"]
    assert (green.ret, finding["accepted"], finding["lost_tokens"] > 1000) == (0, "found at adoption", True)
    green.stdout.fnmatch_lines(["accepted[[]system-changed[]]: * about * tokens *", "*2 findings accepted*"])
    assert all("found at adoption" in (project.path / name).read_text() for name in ("report.md", "report.html"))

    for name, value in {"MODE_TURNS": "3", "TOOL": "edit", "SPREAD": "1"}.items():
        monkeypatch.setenv(name, value)
    worse = project.replay("--snapshot-update")
    assert worse.errors == red.errors | {"test_healthy": ["system-changed"]}
    assert "it was accepted at 1 request and" in worse.text
    assert "--agent-replay-accept" not in worse.text


def test_an_edit_of_the_prompt_leaves_the_entries_standing(project):
    project.tests(KNOWN)
    project.replay(ACCEPT)
    before = project.files(FILE)
    project.edit("agent.py", "careful coding", "careful and thorough coding")
    project.edit("agent.py", '("read", "edit", "grep")', '("read", "list", "edit", "grep")')
    assert set(map(tuple, project.replay().errors.values())) == {("layer-changed", "layer-changed")}
    assert project.replay("--agent-replay-accept=another reason").ret == 0
    assert (project.replay().ret, project.files(FILE)) == (0, before)


def test_an_entry_that_no_longer_occurs_is_reported_and_pruned(project, monkeypatch):
    project.tests(KNOWN + "    def test_gone(): with_modes().run()\n    def test_idle(): with_modes().run()\n")
    project.replay(ACCEPT)
    project.tests(KNOWN + "    def test_idle(): pass\n")
    monkeypatch.setenv("MODE_TURNS", "0")
    result = project.replay()
    assert result.ret == 0
    result.stdout.fnmatch_lines(
        ["3 accepted findings no longer occur*", "*test_gone: *", "*test_idle: *", "*test_modes: *"]
    )
    assert len(entries(project)) == 4

    project.replay("--agent-replay-prune", "-k", "healthy")  # which says nothing of the tests that it leaves out
    assert [test for test, *_ in entries(project)] == ["test_idle", "test_modes", "test_tools"]
    project.replay("--agent-replay-prune")
    assert [test for test, *_ in entries(project)] == ["test_tools"]


def test_a_check_that_was_not_made_and_a_failed_test_are_not_accepted(project):
    project.tests(
        SUITE
        + """
    def test_no_cassette(): Agent().run()
    def test_fails():
        with_modes().run()
        assert False
    """
    )
    assert project.replay(ACCEPT).errors == {"test_no_cassette": ["cassette-missing"], "test_fails": ["system-changed"]}
    assert project.files(FILE) == {}
    assert "needs a reason" in project.pytest("--agent-replay-accept= ").stderr.str()


def test_what_only_the_probe_finds_is_accepted_or_allowed_without_hiding_a_new_leak(project, monkeypatch):
    project.tests(
        SUITE
        + """
    def starting_with(words):
        agent = mocked()
        now = lambda: f"{datetime.datetime.now():%H:%M:%S.%f}" * bool(os.environ.get("LEAK"))
        agent.system = lambda: [text(f"{words} {now()}\\n{RULES}", True)]
        agent.run()

    def test_id(): starting_with(uuid.uuid4())
    def test_date(): starting_with(datetime.date.today())

    @pytest.mark.agent_replay(allow={"unstable-value": "each session has its own cache"})
    def test_allowed(): starting_with(uuid.uuid4())
    """
    )
    assert project.replay(ACCEPT, probe="auto").ret == 0
    assert entries(project) == [
        ("test_date", "timestamp-leak", "system[0], between runs"),
        ("test_id", "unstable-value", "system[0], between runs"),
    ]
    stored = project.files("*.prompt") | project.files(FILE)
    green = project.replay("--snapshot-update", "--agent-replay-prune", probe="auto")
    assert (green.ret, project.files("*.prompt") | project.files(FILE)) == (0, stored)
    unprobed = project.replay("-k", "not allowed")
    assert (unprobed.ret, "2 findings accepted" in unprobed.text) == (0, True)

    project.edit("agent.py", "careful coding", "thorough coding")
    assert list(project.replay(probe="auto").errors.values()) == [["layer-changed"]] * 3

    monkeypatch.setenv("LEAK", "1")
    assert list(project.replay().errors.values()) == [["timestamp-leak"]] * 3


def test_floors_are_accepted_too(project):
    project.settings("fail_under = 70")
    project.tests(SUITE + "    @pytest.mark.agent_replay(min_efficiency=99)\n    def test(): with_modes().run()\n")
    assert project.replay(ACCEPT).ret == 0
    assert [rule for _, rule, _ in entries(project)] == ["hit-rate-low", "system-changed", "hit-rate-low"]
    assert project.replay().ret == 0
    assert project.replay("--agent-replay-fail-under=90").ret == 1


def test_the_file_is_read_as_people_save_it_and_never_replaced_when_damaged(project):
    project.tests(KNOWN)
    project.replay('--agent-replay-accept=a "quoted" \\ réason')
    path = project.path / FILE
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert project.replay().runs["test_modes"]["findings"][0]["accepted"] == 'a "quoted" \\ réason'

    path.write_bytes(damaged := path.read_bytes().replace(b"  {", b"<<<<<<< HEAD\n  {", 1))
    result = project.replay(ACCEPT)
    assert (result.ret, path.read_bytes()) == (1, damaged)
    assert f"{FILE}, line 11: merge-conflict markers" in result.text


def test_the_help_can_be_pasted_and_the_mark_allows_as_the_fixture_does(project):
    project.tests(SUITE + "    def test(): with_modes().run()\n")
    mark = project.replay().runs["test"]["findings"][0]["help"].partition("if it is meant: ")[2]
    project.tests(
        SUITE
        + f"""
    {mark}
    def test_pasted(): with_modes().run()

    {mark}
    def test_unused(): mocked().run()

    @pytest.mark.agent_replay(allow="tools-changed", reason="plan mode")
    class TestMany:
        def test_uses_it(self): without_tool().run()
        def test_does_not(self): mocked().run()
        def test_breaks_another_rule(self): with_modes().run()
        {mark}
        def test_adds_its_own(self):
            agent = without_tool()
            agent.system = lambda: [text(RULES + "Hurry." * (len(agent.messages) > 4), True)]
            agent.run()

    @pytest.mark.agent_replay(allow="tools-changed")
    def test_no_reason(): pass
    """
    )
    result = project.replay()
    assert result.errors == {
        "test_unused": ["unused-declaration"],
        "TestMany::test_breaks_another_rule": ["system-changed"],
    }
    result.stdout.fnmatch_lines(["*an allowance needs a reason*"])
