"""When the check cannot be made, the build fails, says why, and loses nothing."""

import sys

import pytest


def test_a_call_without_a_cassette_is_blocked_and_named(project, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "ambient")
    project.tests("""
        import contextlib, gzip, os, unittest

        def test_plain():
            Agent().run()

        def test_compressed():
            httpx.post(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", content=gzip.compress(b'{"model": "m"}'))

        def test_swallowed():
            with contextlib.suppress(BaseException):
                Agent().run()

        @pytest.fixture(scope="module")
        def shared():
            with contextlib.suppress(BaseException):
                Agent().run()

        def test_wide_fixture(shared):
            pass

        @pytest.fixture(scope="module")
        def broken():
            Agent().run()

        @pytest.mark.parametrize("n", range(2))
        def test_broken_fixture(broken, n):
            pass

        class TestCase(unittest.TestCase):
            def test_method(self):
                Agent().run()

        def test_no_real_key():
            assert os.environ["ANTHROPIC_API_KEY"] != "ambient"
    """)
    result = project.replay()
    result.assert_outcomes(failed=4, passed=1, errors=3)
    assert list(result.errors.values()) == [["cassette-missing"]] * 6
    assert "pytest --agent-replay-record=missing test_agent.py::TestCase::test_method" in result.text
    assert {"shared (fixture)", "broken (fixture)"} < result.errors.keys()
    assert "Error" not in result.text


@pytest.mark.usefixtures("dummy_key")
def test_a_call_during_collection_is_blocked_even_if_swallowed(project):
    project.tests("import contextlib\nwith contextlib.suppress(BaseException): Agent().run()\ndef test(): pass")
    result = project.replay()
    assert result.ret == 1
    assert "cassette-missing" in result.text


def test_without_the_flag_only_marked_and_recorded_tests_are_held(project, monkeypatch):
    project.tests("client = anthropic.Anthropic()\ndef test_recorded(): Agent(client).run()")
    project.record()
    project.tests("@pytest.mark.agent_replay\ndef test_marked(): Agent().run()", "test_marked.py")
    project.server.seen.clear()
    project.pytest().assert_outcomes(passed=1, failed=1)
    assert project.server.seen == []

    project.tests("def test_live(): Agent().run()", "test_live.py")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    project.pytest().assert_outcomes(passed=2, failed=1)
    assert len(project.server.seen) == 3


def test_a_shared_cassette_is_recorded_once(project):
    project.tests("""
        @pytest.mark.agent_replay(cassette="shared/session")
        @pytest.mark.parametrize("tasks", ["a", "ab"])
        def test(tasks):
            agent = Agent()
            for task in tasks:
                agent.run(task)
    """)
    assert project.record().errors == {"test[ab]": ["cassette-stale"]}
    assert (list(project.files("*.json")), len(project.server.seen)) == (["cassettes/shared/session.json"], 3)


def test_an_unused_plugin_loads_next_to_nothing(project):
    project.write(
        "test_other.py", "import sys\ndef test(): print(sorted(m for m in sys.modules if 'agentreplay' in m))"
    )
    result = project.pytest("-s")
    assert "['agentreplay', 'agentreplay.plugin', 'agentreplay.plugin.paths']" in result.stdout.str()
    assert "= agentreplay =" not in result.stdout.str()


def test_a_stale_cassette_says_how_to_record_again(project, monkeypatch):
    project.tests("""
        import os, time
        NEW = "NEW" in os.environ

        def test_too_many():
            agent = Agent()
            agent.run()
            if NEW:
                agent.run("more")

        def test_too_few():
            agent = Agent()
            agent.run()
            if not NEW:
                agent.run("more")

        def test_renamed_tool():
            agent = Agent()
            agent.tools = lambda: [TOOLS[0] | {"name": "view" if NEW else "read"}]
            agent.run()

        def test_deadline():
            agent, deadline = Agent(), time.time() + 100
            for task in "abc":
                if time.time() < deadline:
                    agent.run(task)
    """)
    project.record().assert_outcomes(passed=4)
    monkeypatch.setenv("NEW", "1")
    result = project.replay()
    assert list(result.errors.values()) == [["cassette-stale"]] * 4
    result.assert_outcomes(failed=4)
    assert "pytest --agent-replay-record=missing test_agent.py::test_too_few" in result.text
    assert "clock_step" in result.runs["test_deadline"]["findings"][0]["notes"][0]
    project.settings("clock_step = 1")
    assert project.replay("-k", "deadline").ret == 0


def test_a_damaged_cassette_is_named_and_kept(project):
    damages = {
        "cut": (lambda data: data[:-300], "cut short"),
        "empty": (lambda _: b"", "cut short"),
        "merged": (lambda data: data.replace(b' "test"', b'<<<<<<< HEAD\n "test"'), "line 3: merge-conflict"),
        "pointer": (lambda _: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        "newer": (lambda data: data.replace(b'"agentreplay": 1', b'"agentreplay": 2'), "newer than"),
        "dangling": (lambda data: data.replace(b'"$from": 1', b'"$from": 9'), "exchange 2"),
        "nested": (lambda _: b"[" * 100_000, "nested more than"),
    }
    project.tests(f"@pytest.mark.parametrize('n', {list(damages)})\ndef test(n): Agent().run()")
    project.record()
    for name, (damage, _) in damages.items():
        path = project.path / f"cassettes/test_agent/test[{name}].json"
        path.write_bytes(damage(path.read_bytes()))
    damaged = project.files("*.json")
    result = project.replay()
    result.assert_outcomes(failed=len(damages))
    for name, (_, words) in damages.items():
        [finding] = result.runs[f"test[{name}]"]["findings"]
        assert f"test[{name}].json" in finding["message"]
        assert words in finding["message"]
    project.record(mode="missing").assert_outcomes(failed=len(damages))
    assert project.files("*.json") == damaged
    assert project.record().errors == {"test[newer]": ["file-unusable"]}


@pytest.mark.parametrize(
    "trouble",
    [
        "assert False",
        "raise KeyboardInterrupt",
        "os._exit(1)",
        "os.fsync = lambda _: os._exit(1)",
        "os.fsync = lambda _: os.write(os.open('/dev/full', os.O_WRONLY), b'x')",
    ],
)
def test_a_recording_that_goes_wrong_leaves_the_old_cassette(project, trouble):
    if "/dev/full" in trouble and sys.platform != "linux":
        pytest.skip("needs /dev/full")
    project.tests("def test(): Agent().run()")
    project.record()
    before = project.files("*.json")
    project.tests(f"import os\ndef test():\n    Agent().run('another task')\n    {trouble}")
    result = project.record()
    assert result.ret != 0
    assert project.files("*.json") == before
    assert ("No space left" in result.text) == ("/dev/full" in trouble)


def test_a_recording_whose_calls_all_failed_is_not_kept(project):
    project.tests("def test():\n    with pytest.raises(anthropic.AuthenticationError): Agent().run()")
    project.server.faults = [401]
    result = project.record()
    assert result.ret == 1
    assert "every model call failed" in result.text
    assert project.files("*.json") == {}


def test_a_cassette_folder_that_cannot_be_written_is_named(project):
    project.tests("def test(): Agent().run()")
    project.write("cassettes", "a file in the way")
    result = project.record()
    assert result.errors == {"test": ["file-unusable"]}
    assert "wrote" not in result.text


def test_a_dead_worker_is_never_a_pass(project):
    project.tests("import os\ndef test_fine(): Agent().run()\ndef test_dies(): 'DIE' in os.environ and os._exit(1)")
    project.record()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DIE", "1")
        result = project.replay("-n2")
    assert (result.ret, result.report["passed"]) == (1, False)


@pytest.mark.parametrize(
    ("settings", "arguments", "words"),
    [
        ("fail_undr = 90", (), "unknown key `fail_undr`; did you mean `fail_under`?"),
        ("", ("--agent-replay-fail-under=0.9",), "ambiguous"),
        ("", ("--agent-replay-report=pdf:x",), "json, md, html"),
    ],
)
def test_bad_settings_are_a_usage_error(project, settings, arguments, words):
    project.settings(settings)
    result = project.replay(*arguments)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert words in result.stderr.str()


def test_a_misspelt_marker_argument_is_named(project):
    project.tests("@pytest.mark.agent_replay(fail_below=80)\ndef test(): pass")
    result = project.replay()
    assert result.ret == 1
    assert "unknown key `fail_below`" in result.text
