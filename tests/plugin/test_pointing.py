"""A finding names the user's own line."""

import pytest


def found(result, field):
    return {name: run["findings"][0][field] for name, run in result.runs.items() if run["findings"]}


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_changed_text_is_traced_to_where_it_is_written(project, workers):
    project.write("prompts/plan.md", "# Planning\n\nDo not touch any file until the plan is approved.\n")
    project.write(
        "modes.py",
        """\
        CHEAP = "claude-haiku-4-5"
        def status(step):
            return f"You are now at step {step} of the task."
        TWICE = "This sentence stands in two places.", "This sentence stands in two places."
        """,
    )
    project.tests("""
        import modes, pathlib
        def later(addition):
            agent = Agent()
            agent.system = lambda: [text(RULES + addition(len(agent.messages)) * bool(agent.messages[1:]), True)]
            agent.run()
        def test_template(): later(lambda _: pathlib.Path("prompts/plan.md").read_text().splitlines()[2])
        def test_f_string(): later(modes.status)
        def test_ambiguous(): later(lambda _: modes.TWICE[0])
        def test_own_module(): later(lambda _: "Please hurry up a little.")
        def test_model():
            agent = Agent()
            agent.run()
            agent.model = modes.CHEAP
            agent.run("and now this")
    """)
    assert found(project.record(workers), "written_at") == {
        "test_template": "prompts/plan.md:3",
        "test_f_string": "modes.py:3",
        "test_ambiguous": None,
        "test_own_module": "test_agent.py:12",
        "test_model": "modes.py:1",
    }


def test_the_caller_is_known_through_tasks_and_thread_pools(project):
    project.write(
        "site-packages/library.py",
        """
        import asyncio
        async def in_task(client, request):
            [reply] = await asyncio.gather(asyncio.wait_for(client.messages.create(**request), 60))
            return reply
        async def in_thread(client, request):
            return await asyncio.to_thread(client.messages.create, **request)
        """,
    )
    project.tests("""
        import asyncio, sys
        sys.path.append("site-packages")
        import library

        async def title(agent, send, client):
            await send(client, agent.request({"role": "user", "content": "A title, without tools"}))

        @pytest.mark.parametrize("declared", [False, True])
        @pytest.mark.parametrize("send", ["in_task", "in_thread"])
        def test(agent_replay, send, declared):
            if declared:
                agent_replay.fork("title", caller="test_agent:title")
            agent = Agent()
            agent.run()
            client = anthropic.AsyncAnthropic() if send == "in_task" else agent.client
            asyncio.run(title(agent, getattr(library, send), client))
            agent.run("and now this")
    """)
    result = project.record()
    undeclared = ["test[in_task-False]", "test[in_thread-False]"]
    assert found(result, "sent_from") == dict.fromkeys(undeclared, "test_agent.py:9")
    assert all('caller="test_agent:title"' in help_ for help_ in found(result, "help").values())


def test_a_request_that_another_recorder_refuses_is_explained(project, monkeypatch):
    project.tests("""
        import datetime, os, vcr
        @pytest.mark.parametrize("change", ["date", "time", "wording"])
        def test(change):
            agent = Agent(anthropic.Anthropic(api_key="dummy", max_retries=0))
            def system():
                now, later = datetime.datetime.now(), bool(agent.messages[1:])
                added = {"date": f"{now:%F}", "time": f"{now:%T}" * later, "wording": "Be polite."}[change]
                return [text(RULES + added * bool(os.environ.get("CHANGED")), True)]
            agent.system = system
            with vcr.use_cassette(f"{change}.yaml", match_on=["method", "body"]):
                agent.run()
    """)
    project.pytest().assert_outcomes(passed=3)
    assert project.replay("--snapshot-update").ret == 0
    monkeypatch.setenv("CHANGED", "1")
    assert project.replay(probe="auto").errors == {
        "test[date]": ["timestamp-leak"],
        "test[time]": ["timestamp-leak"],
        "test[wording]": ["layer-changed"],
    }


def test_a_watched_test_that_fails_by_itself_is_shown_what_changed(project, monkeypatch):
    project.tests("""
        import os
        @pytest.mark.parametrize("cause", ["markers", "flaky"])
        def test(cause):
            reply = {"id": "m", "role": "assistant", "content": [text("Done.")]}
            client = httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200, json=reply)))
            agent, broken = Agent(anthropic.Anthropic(api_key="dummy", http_client=client)), os.environ.get("BROKEN")
            agent.system = lambda: [text(RULES, not (broken and cause == "markers"))]
            agent.aside("Hello", cache_control=None)
            assert not broken
            agent.aside("Hello", model="claude-haiku-4-5", system="Another agent.", tools=[])
    """)
    project.replay("--snapshot-update")
    monkeypatch.setenv("BROKEN", "1")
    assert project.replay().errors == {"test[markers]": ["layer-changed"]}


def test_a_failure_that_a_mock_plays_is_no_request(project):
    project.tests("""
        def test():
            def answer(request):
                if MODEL.encode() in request.content and b"assistant" in request.content:
                    raise httpx.ConnectError("down")
                return httpx.Response(200, json={"id": "m", "role": "assistant", "content": [text("Done.")]})
            client = httpx.Client(transport=httpx.MockTransport(answer))
            agent = Agent(anthropic.Anthropic(api_key="dummy", max_retries=0, http_client=client))
            agent.run()
            with pytest.raises(anthropic.APIConnectionError):
                agent.aside("A title", system="Another prompt.")
    """)
    result = project.replay()
    assert (result.ret, [request["role"] for request in result.runs["test"]["requests"]]) == (0, ["turn", "failed"])
