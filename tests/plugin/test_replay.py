"""Recording and replaying through the real SDK."""

import inspect
import json
import random

import pytest
from anthropic.resources.beta.messages import Messages


def test_every_way_of_calling_records_and_replays(project):
    project.server.gzip = True
    project.tests("""
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        def question(n):
            return dict(model=MODEL, max_tokens=9, system=[text(RULES, True)], messages=[{"role": "user", "content": f"Q{n}."}])

        def test_plain():
            assert "Stand-in" in Agent().run()

        def test_streamed():
            class Streaming(Agent):
                def call(self, request):
                    with self.client.messages.stream(**request) as stream:
                        return stream.get_final_message()
            assert "Stand-in" in Streaming().run()

        def test_async_streamed():
            async def main():
                agent = Agent(anthropic.AsyncAnthropic())
                agent.messages.append({"role": "user", "content": "go"})
                while True:
                    async with agent.client.messages.stream(**agent.request()) as stream:
                        if not agent.absorb(await stream.get_final_message()):
                            return agent.messages
            assert len(asyncio.run(main())) == 6

        def test_threads():
            client = anthropic.Anthropic()
            with ThreadPoolExecutor(8) as pool:
                replies = list(pool.map(lambda n: client.messages.create(**question(n)), range(24)))
            assert [reply.content[0].text.split()[-1] for reply in replies] == [f"Q{n}." for n in range(24)]

        @pytest.mark.asyncio
        async def test_gathered():
            client = anthropic.AsyncAnthropic()
            replies = await asyncio.gather(*(client.messages.create(**question(n)) for n in range(12)))
            assert [reply.content[0].text.split()[-1] for reply in replies] == [f"Q{n}." for n in range(12)]

        @pytest.mark.parametrize("stream", [False, True])
        def test_tool_runner(stream):
            @anthropic.beta_tool
            def read(path: str) -> str:
                "Read a file."
                return "contents " * 50
            runner = anthropic.Anthropic().beta.messages.tool_runner(
                tools=[read], cache_control={"type": "ephemeral"}, stream=stream, **question(0))
            assert runner.until_done().stop_reason == "end_turn"

        def test_counting():
            agent = Agent()
            assert agent.client.messages.count_tokens(model=MODEL, messages=question(1)["messages"]).input_tokens > 5
            agent.run()

        def test_stream_closed_early():
            with anthropic.Anthropic().messages.stream(**question(1)) as stream:
                assert next(iter(stream.text_stream)) == "Stand-i"

        def test_no_model():
            pass
    """)
    delays = random.Random(1)
    project.server.delay = lambda _: delays.random() / 50
    recorded = project.record()
    recorded.assert_outcomes(passed=10)
    assert len(project.files("cassettes/test_agent/*.json")) == 9
    on_thread = any("thread" in seen["body"] and "system" not in seen["body"] for seen in project.server.seen)
    assert on_thread == ("thread" in inspect.signature(Messages.tool_runner).parameters)

    replayed, parallel = project.replay(), project.replay("-n2")
    replayed.assert_outcomes(passed=10)
    assert replayed.ret == parallel.ret == 0
    figures = [
        {name: [(r["total_tokens"], r["read_tokens"]) for r in run["requests"]] for name, run in result.runs.items()}
        for result in (recorded, replayed, parallel)
    ]
    assert figures[0] == figures[1] == figures[2]
    assert len(figures[0]["test_counting"]) == 3
    assert (
        replayed.runs["test_tool_runner[True]"]["hit_rate"] == replayed.runs["test_tool_runner[True]"]["ceiling"] > 0.6
    )
    project.pytest().assert_outcomes(passed=10)


@pytest.mark.parametrize("fault", [429, 529, "drop"])
def test_a_retry_replays_without_its_wait(project, fault):
    project.tests("""
        def test_retried():
            Agent().run()
    """)
    project.server.faults = [None, fault]
    project.record().assert_outcomes(passed=1)
    project.write(
        "conftest.py", "import time\nsleep = time.sleep\ntime.sleep = lambda s: print(f'slept {s}') or sleep(s)"
    )
    result = project.replay("-s")
    assert [request["role"] for request in result.runs["test_retried"]["requests"]] == [
        "turn",
        "failed",
        "turn",
        "turn",
    ]
    assert result.runs["test_retried"]["findings"] == []
    assert [line.split()[-1] for line in result.outlines if "slept" in line] == ["0"]


def test_errors_cut_streams_and_cancellations_replay_as_they_happened(project):
    project.tests("""
        import asyncio
        def test_faults():
            agent = Agent(anthropic.Anthropic(max_retries=0))
            agent.messages.append({"role": "user", "content": "go"})
            with pytest.raises(anthropic.BadRequestError):
                agent.call(agent.request())
            with pytest.raises((httpx.TransportError, anthropic.APIConnectionError)):
                list(agent.call(agent.request(stream=True)))
            slow = anthropic.AsyncAnthropic().messages.create(**agent.request(max_tokens=7))
            with pytest.raises(TimeoutError):
                asyncio.run(asyncio.wait_for(slow, 0.5))
            assert agent.call(agent.request()).content
    """)
    project.server.faults = [400, "cut"]
    project.server.delay = lambda body: 2 * (body["max_tokens"] == 7)
    project.record().assert_outcomes(passed=1)
    project.replay().assert_outcomes(passed=1)


def test_a_stream_arrives_event_by_event_while_recording(project):
    project.tests("""
        def test_stream():
            agent = Agent()
            agent.messages.append({"role": "user", "content": "go"})
            with agent.client.messages.stream(**agent.request()) as stream:
                next(iter(stream))
    """)
    project.server.event_delay = 0.5
    project.record().assert_outcomes(passed=1)
    [exchange] = json.loads(project.files("test_stream.json").popitem()[1])["exchanges"]
    assert exchange["ended"] == "closed"
    assert [event["event"] for event in exchange["response"]["events"]] == ["message_start"]


def test_calls_from_function_fixtures_belong_to_the_test(project):
    project.tests("""
        import unittest

        @pytest.fixture
        def agent():
            agent = Agent()
            agent.run("warm up")
            yield agent
            agent.run("wind down")

        def test_with_fixture(agent):
            agent.run("work")

        class TestCase(unittest.TestCase):
            def test_method(self):
                Agent().run()
    """)
    project.record().assert_outcomes(passed=2)
    result = project.replay()
    result.assert_outcomes(passed=2)
    assert result.ret == 0
    assert len(result.runs["test_with_fixture"]["requests"]) == 9


def test_other_http_calls_are_replayed_and_loopback_ones_pass_through(project):
    project.tests("""
        import os, socket
        def test_fetch(monkeypatch):
            lookup = socket.getaddrinfo
            monkeypatch.setattr(socket, "getaddrinfo", lambda host, *rest, **options: lookup("127.0.0.1", *rest, **options))
            url = os.environ["ANTHROPIC_BASE_URL"]
            assert httpx.get(url.replace("127.0.0.1", "docs.invalid") + "/page?key=s3cr3t-value").json()["path"].startswith("/page")
            assert httpx.get(f"{url}/health").json() == {"path": "/health"}
            Agent().run()
    """)
    project.record().assert_outcomes(passed=1)
    project.server.seen.clear()
    project.pytest("--agent-replay", "--agent-replay-probe=never").assert_outcomes(passed=1)
    assert [seen["path"] for seen in project.server.seen] == ["/health"]
    assert b"s3cr3t" not in project.files("test_fetch.json").popitem()[1]


def test_odd_json_survives_recording_workers_and_every_report(project):
    project.tests(r"""
        import json, os
        ODD = "half an emoji \ud83d"

        @pytest.mark.parametrize("broken", [False, True])
        def test(broken):
            tools = [{"name": "t", "input_schema": {"$lines": [10**30], "$from": 1, "description": ODD}}]
            messages = [{"role": "user", "content": ODD}]
            for turn in range(2):
                body = {"model": MODEL, "tools": tools, "system": f"{ODD} {broken and turn}", "messages": messages}
                reply = httpx.post(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", content=json.dumps(body)).json()
                assert turn or reply["content"][0]["text"].endswith(ODD)
                messages += [{"role": "assistant", "content": reply["content"]}, {"role": "user", "content": "on"}]
    """)
    reports = ("--agent-replay-report=html:r.html", "--agent-replay-report=md:r.md")
    assert (
        project.record("-n2", probe="auto").errors
        == project.replay(*reports).errors
        == {"test[True]": ["system-changed"]}
    )
    assert "U+D83D" in (project.path / "r.md").read_text(encoding="utf-8")
