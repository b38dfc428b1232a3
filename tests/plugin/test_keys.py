"""A key that was unset stays unset, except for the tests that have a cassette."""

import os

import pytest

PICKS_A_PROVIDER = """
    import os
    def test_replayed():
        assert [name for name in os.environ if name.endswith("_API_KEY")] == ["ANTHROPIC_API_KEY"]
        Agent().run()
"""
OTHERS = """
    import os, unittest
    from conftest import needs_key
    HAS_KEY = bool(os.getenv("ANTHROPIC_API_KEY"))

    @pytest.mark.skipif(not os.getenv("ANTHROPIC_API_KEY"), reason="live")
    def test_live(): pytest.fail("woken")

    @needs_key
    def test_live_by_a_shared_mark(): pytest.fail("woken")

    @unittest.skipUnless(HAS_KEY, "live")
    class TestLive(unittest.TestCase):
        def test(self): pytest.fail("woken")

    def test_live_by_a_fixture(key): pytest.fail("woken")

    @pytest.mark.skipif(os.name == "no such system", reason="HAS_KEY has nothing to do with it")
    @pytest.mark.agent_replay
    def test_sees_no_key():
        assert not [name for name in os.environ if name.endswith("_API_KEY")]
"""
CONFTEST = """
    import anthropic, os, pytest
    needs_key = pytest.mark.skipif("ANTHROPIC_API_KEY" not in os.environ, reason="live")

    @pytest.fixture(scope="session")
    def client():
        return anthropic.Anthropic()

    @pytest.fixture(scope="session")
    def key():
        return os.getenv("ANTHROPIC_API_KEY") or pytest.skip("live")
"""


@pytest.fixture(autouse=True)
def _no_keys(monkeypatch):
    for name in [name for name in os.environ if name.endswith("_API_KEY")]:
        monkeypatch.delenv(name)


def test_live_tests_stay_asleep_beside_recorded_ones(project):
    project.write("conftest.py", CONFTEST)
    recorded = """
    @needs_key
    def test_once_live(client, key): Agent(client).run()
    """
    project.tests(OTHERS + PICKS_A_PROVIDER + recorded)
    project.tests(OTHERS + "    def test_makes_the_client_first(client): pass\n", "test_a_live.py")
    project.write(
        "test_module.py",
        """
        import os, pytest
        if not os.getenv("ANTHROPIC_API_KEY"):
            pytest.skip("live", allow_module_level=True)
        def test(): pytest.fail("woken")
        """,
    )
    project.record("-k", "replayed or once_live").assert_outcomes(passed=2)
    project.replay().assert_outcomes(passed=5, skipped=9)


def test_a_suite_that_gives_itself_a_key_has_one(project):
    project.write("conftest.py", "import os\nos.environ.setdefault('ANTHROPIC_API_KEY', 'dummy')")
    project.tests("import os\ndef test_recorded(): Agent().run()\ndef test(): assert os.environ['ANTHROPIC_API_KEY']")
    project.record()
    project.replay().assert_outcomes(passed=2)


def test_a_key_from_a_dotenv_file_counts_as_set(project):
    project.tests("""
        import dotenv, os
        dotenv.load_dotenv(".env")
        def test_recorded(): Agent().run()
        def test(): print("it is", os.environ["ANTHROPIC_API_KEY"])
    """)
    project.record()
    project.write(".env", "ANTHROPIC_API_KEY=dummy-from-a-file")
    assert "it is dummy-from-a-file" in project.pytest("-s").stdout.str()
    assert "it is agentreplay-placeholder" in project.replay("-s").text


def test_a_new_test_with_no_key_is_told_how_to_record(project):
    project.tests("""
        import openai
        @pytest.fixture
        def client(): return openai.OpenAI()
        def test_anthropic(): Agent().run()
        def test_openai(client): pass
        @pytest.mark.xfail(raises=KeyError)
        def test_expected(): {}["OPENAI_API_KEY"]
        def test_no_model(): {}["PAYMENTS_API_KEY"]
        def test_expects_it():
            with pytest.raises(openai.OpenAIError):
                openai.OpenAI()
    """)
    result = project.replay()
    assert result.errors == {"test_anthropic": ["cassette-missing"], "test_openai": ["cassette-missing"]}
    assert "pytest --agent-replay-record=missing test_agent.py::test_anthropic" in result.text


@pytest.mark.parametrize("content", ['[{"request": {}}]', '{"http-interactions": []}'])
def test_another_recorders_json_neither_wakes_the_plugin_nor_is_overwritten(project, content):
    project.write("cassettes/test_agent/test.json", content)
    project.tests("import sys\ndef test(): assert 'agentreplay.session' not in sys.modules")
    project.pytest().assert_outcomes(passed=1)
    project.tests("def test(): Agent().run()")
    project.record().assert_outcomes(passed=1)
    project.replay().assert_outcomes(passed=1)
    assert (project.path / "cassettes/test_agent/test.json").read_text() == content


def test_a_hook_that_has_moved_fails_the_run_by_name(project):
    project.tests("def test(): Agent().run()")
    project.record()
    project.write("requests.py", "class Session: pass")
    project.tests("import requests\ndef test(): Agent().run()")
    result = project.replay()
    assert result.ret == 1
    result.stdout.fnmatch_lines(["error[[]hook-moved[]]: `requests.Session.send` is not in the installed release"])
