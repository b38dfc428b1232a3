"""Cassettes through the changes that pull requests make."""

import difflib
import re
import shutil
import time

import pytest

GUARDED = """
    import os
    def guard():
        return anthropic.Anthropic().messages.create(model="claude-haiku-4-5", max_tokens=9, messages=[{"role": "user", "content": "Safe?"}])

    def test():
        agent, pr = Agent(), os.environ.get("PR", "")
        if "guard" in pr:
            assert "Safe?" in guard().content[0].text
        agent.run()
        if "more" in pr:
            agent.run("and add a test")

    def test_untouched(): Agent().run("another task")
"""


def test_missing_records_only_the_new_calls_and_drops_those_that_are_gone(project, monkeypatch):
    project.tests(GUARDED)
    project.record()
    before = project.files("*.json")
    monkeypatch.setenv("PR", "guard more")
    stale = project.replay()
    assert stale.errors == {"test": ["cassette-stale"]}
    assert all(way in stale.text for way in ("record=missing test_agent.py::test", "--agent-replay-fake"))

    project.server.seen.clear()
    project.record("--snapshot-update", mode="missing").assert_outcomes(passed=2)
    assert len(project.server.seen) == 1 + 3
    after = project.files("*.json")
    [name] = [name for name in after if after[name] != before[name]]
    diff = difflib.unified_diff(*(side[name].decode().splitlines() for side in (before, after)), n=0)
    assert sum(line.startswith("-") for line in diff) < 25
    result = project.replay()
    assert (result.ret, result.runs["test"]["findings"]) == (0, [])

    monkeypatch.delenv("PR")
    project.server.seen.clear()
    project.record("--snapshot-update", mode="missing").assert_outcomes(passed=2)
    assert (project.server.seen, project.replay().ret) == ([], 0)


def test_a_secret_in_a_new_call_gets_a_placeholder_of_its_own(project, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "hunter2hunter2hunter2xx")
    monkeypatch.setenv("CRM_API_TOKEN", "tok-aaaaaaaaaaaaaaaa1234567")
    project.tests("""
        import os
        def test():
            agent = Agent()
            agent.run(f"old {os.environ['DB_PASSWORD']}")
            if os.environ.get("PR"):
                agent.client.messages.create(model="claude-haiku-4-5", max_tokens=9, system=f"new {os.environ['CRM_API_TOKEN']}", messages=[{"role": "user", "content": "Safe?"}])
    """)
    project.record()
    monkeypatch.setenv("PR", "1")
    project.record("--snapshot-update", mode="missing")
    [cassette] = project.files("*.json").values()
    old, new = (re.search(rb"%s (<secret-\d>)" % word, cassette)[1] for word in (b"old", b"new"))
    assert old != new


def test_missing_keeps_a_cassette_if_no_live_call_gets_through_or_none_is_made(project, monkeypatch):
    project.tests("""
        import contextlib, os
        @pytest.mark.parametrize("change", ["refused", "no call"])
        def test(change):
            agent, pr = Agent(), os.environ.get("PR")
            if not (pr and change == "no call"):
                agent.run()
                with contextlib.suppress(anthropic.AuthenticationError):
                    agent.run("one thing") if not pr else (agent.run("another"), agent.run("and a third"))
    """)
    project.record()
    before = project.files("*.json")
    monkeypatch.setenv("PR", "1")
    project.server.faults = [401]
    result = project.record(mode="missing")
    assert result.errors == {"test[no call]": ["cassette-stale"], "test[refused]": ["nothing-checked"]}
    assert project.files("*.json") == before


@pytest.mark.parametrize(("kind", "why"), [("thread", "continues a thread"), ("thinking", "signed thinking")])
def test_a_call_that_builds_on_what_the_server_knows_records_the_test_again(project, monkeypatch, kind, why):
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "EqQBCkYIBxgC"}
    project.server.script = lambda body: [*[thought] * (kind == "thinking"), *project.server.tool_loop(body)]
    project.tests(f"""
        import os
        def test():
            agent, previous = Agent(), None
            for question in ["One", "Two"][: 1 + bool(os.environ.get("PR"))]:
                asked = {{"role": "user", "content": question}}
                if "{kind}" == "thinking":
                    agent.messages.append(asked)
                    agent.absorb(agent.call(agent.request(tools=[])))
                    continue
                thread = {{"type": "continue", "previous_message_id": previous}} if previous else {{"type": "create"}}
                previous = agent.client.messages.create(model=MODEL, max_tokens=9, messages=[asked], extra_body={{"thread": thread}}).id
    """)
    project.record()
    monkeypatch.setenv("PR", "1")
    project.server.seen.clear()
    result = project.record("--snapshot-update", mode="missing")
    assert (result.ret, len(project.server.seen), why in result.text) == (0, 2, True)
    assert project.replay().ret == 0


@pytest.mark.parametrize("recorded", ["", "stream"])
def test_a_reply_follows_a_switch_of_streaming_and_a_move_of_its_folders(project, monkeypatch, recorded):
    def script(body):
        if len(body["messages"]) > 1:
            return [{"type": "text", "text": "Done."}]
        paths = body["messages"][0]["content"].splitlines()[1:]
        calls = [
            {"type": "tool_use", "id": f"toolu_{n}", "name": "edit", "input": {"path": f"{p}/out.txt"}}
            for n, p in enumerate(paths)
        ]
        return [{"type": "text", "text": f"I will write into {paths[0]}."}, *calls]

    project.server.script = script
    project.tests("""
        import os, pathlib
        def test(tmp_path):
            agent, here = Agent(), pathlib.Path(__file__).parent
            def streamed(request):
                with agent.client.messages.stream(**request) as events:
                    return events.get_final_message()
            agent.call = streamed if os.environ["STREAM"] else agent.call
            agent.result = lambda call: str(pathlib.Path(call.input["path"]).write_text("hi"))
            assert agent.run(f"write\\n{here}\\n{tmp_path}") == "Done."
            (tmp_path / "out.txt").unlink()
            (here / "out.txt").unlink()
    """)
    monkeypatch.setenv("STREAM", recorded)
    project.record().assert_outcomes(passed=1)
    monkeypatch.chdir(shutil.copytree(project.path, project.path.parent / f"{project.path.name} has moved"))
    for today in ("", "stream"):
        monkeypatch.setenv("STREAM", today)
        assert project.replay().ret == 0


def test_a_token_from_a_wider_fixture_is_valid_and_other_tests_keep_their_recorded_time(project, monkeypatch):
    project.tests("""
        import os, time
        @pytest.fixture(scope="session")
        def issued(): return time.time()

        @pytest.mark.parametrize("n", [1, 2])
        def test(issued, n):
            assert issued <= time.time() < issued + 60
            Agent().run()

        def test_without():
            assert time.time() < float(os.environ.get("RECORDED_BY", "inf"))
            Agent().run()
    """)
    project.record()
    monkeypatch.setenv("RECORDED_BY", str(time.time()))
    assert project.replay(probe="auto").ret == 0


def test_a_wider_fixture_is_recorded_replayed_and_checked_whichever_test_comes_first(project, monkeypatch):
    project.write(
        "conftest.py",
        """
        import os, pytest
        from agent import *
        @pytest.fixture(scope="session")
        def app():
            agent = Agent()
            if os.environ.get("BREAK"):
                agent.tools = lambda: TOOLS[: 3 - len(agent.messages) // 2]
            agent.run("warm up")
            return agent.client
        """,
    )
    project.tests("def test_a(app): Agent(app).run()\ndef test_b(app): Agent(app).run('another task')")
    project.record().assert_outcomes(passed=2)
    assert "cassettes/conftest/fixture-app.json" in project.files("*.json")
    for arguments in (["test_agent.py::test_b"], ["-n2"], ["--agent-replay-prune"]):
        result = project.replay(*arguments)
        assert (result.ret, len(result.runs["app (fixture)"]["requests"])) == (0, 3)

    monkeypatch.setenv("BREAK", "1")
    assert project.replay().errors == {"app (fixture)": ["tools-changed"]}
    assert project.replay("--agent-replay-accept=known").ret == project.replay().ret == 0


def test_each_instance_of_a_wider_fixture_has_its_own_answers_and_snapshot(project, monkeypatch):
    project.tests("""
        import os, pytest_asyncio
        def ask(client, words):
            return client.messages.create(model=MODEL, max_tokens=9, system=os.environ.get("EDIT", "Greet."), messages=[{"role": "user", "content": words}])

        @pytest.fixture(scope="module")
        def greeting(request): return request.param, ask(anthropic.Anthropic(), request.param).content[0].text

        @pytest_asyncio.fixture(scope="module")
        async def warm(): return await ask(anthropic.AsyncAnthropic(), "Hello")

        @pytest.mark.parametrize("greeting", ["French"], indirect=True)
        def test_french(greeting): assert greeting[0] in greeting[1]

        @pytest.mark.parametrize("greeting", ["German"], indirect=True)
        def test_german(greeting): assert greeting[0] in greeting[1]

        def test_async(warm): assert warm.content
    """)
    project.record().assert_outcomes(passed=3)
    assert project.replay().ret == 0
    monkeypatch.setenv("EDIT", "Greet. Be warm.")
    assert list(project.replay().errors.values()) == [["layer-changed"]] * 3


def test_a_call_that_looks_like_an_edit_is_still_recorded_as_new_and_from_fresh_fixtures(project, monkeypatch):
    project.tests("""
        import os
        @pytest.fixture(scope="module")
        def asked(): return []

        def ask(words):
            return Agent().client.messages.create(model=MODEL, max_tokens=9, messages=[{"role": "user", "content": words}]).content[0].text

        def test(asked):
            asked.append("once")
            verdict = ask(f"Safe? {asked}") if os.environ.get("PR") else "Safe?"
            assert "title" in ask("A title") and "Safe?" in verdict

        def test_later(asked): pass
    """)
    project.record()
    monkeypatch.setenv("PR", "1")
    assert "is new, and was given this one's response" in project.replay().text
    project.server.seen.clear()
    assert project.record(mode="missing").ret == 0
    assert [seen["body"]["messages"][0]["content"] for seen in project.server.seen] == ["Safe? ['once']"]
    assert project.replay().ret == 0
