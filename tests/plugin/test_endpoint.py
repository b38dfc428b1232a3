"""Agents in another process, and transports that cannot be intercepted."""

import shutil
import subprocess

import pytest

CHILD = """
    import os, sys
    from datetime import datetime
    from agent import *

    class Child(Agent):
        def system(self):
            return [text(RULES + (datetime.now().isoformat() if "LEAK" in os.environ else ""), cached=True)]

        def call(self, request):
            with self.client.messages.stream(**request) as stream:
                return stream.get_final_message()

    agent = Child()
    print(agent.run())
    if "aside" in sys.argv:
        agent.aside("Suggest a title")
        agent.run("now add a test")
"""
TITLE_CHILD = """
    import json, sys
    from agent import *

    agent = Agent()
    agent.messages = json.loads(sys.argv[1])
    agent.aside("Suggest a title")
"""
NODE_CHILD = """
    import Anthropic from "@anthropic-ai/sdk";

    const client = new Anthropic(), messages = [], cache_control = { type: "ephemeral" };
    for (const content of ["Fix the bug.", "Add a test.", "Write it up."]) {
      messages.push({ role: "user", content });
      const now = process.env.LEAK ? new Date().toISOString() : "";
      const system = "Read a file before you change it. ".repeat(300) + now;
      const request = { model: "claude-sonnet-4-6", max_tokens: 99, system, messages, cache_control };
      const api = client.messages;
      const reply = await (messages.length > 1 ? api.stream(request).finalMessage() : api.create(request));
      messages.push({ role: "assistant", content: reply.content });
      console.log(reply.content[0].text);
    }
"""
SPAWN = """
    import os, subprocess, sys

    def spawn(agent_replay, *command):
        environment = os.environ | {"ANTHROPIC_BASE_URL": agent_replay.base_url}
        return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout
"""


def assert_records_replays_and_catches_a_leak(project, monkeypatch, command):
    project.tests(f"{SPAWN}\n    def test(agent_replay): assert 'Stand-in reply' in spawn(agent_replay, {command})")
    assert project.replay().errors == {"test": ["cassette-missing"]}
    project.record().assert_outcomes(passed=1)
    assert ["dummy-key-4-recording" in str(call["headers"]) for call in project.server.seen] == [True] * 3
    assert b"dummy-key" not in b"".join(project.files("test.json").values())
    healthy = project.replay()
    healthy.assert_outcomes(passed=1)
    assert healthy.runs["test"]["hit_rate"] > 0.5
    monkeypatch.setenv("LEAK", "1")
    assert project.replay().errors["test"][0] == "timestamp-leak"


def test_a_python_child(project, monkeypatch):
    project.write("child.py", CHILD)
    assert_records_replays_and_catches_a_leak(project, monkeypatch, "sys.executable, 'child.py'")


@pytest.fixture(scope="session")
def node_modules(tmp_path_factory):
    if not (npm := shutil.which("npm")):
        pytest.skip("needs Node.js")
    folder = tmp_path_factory.mktemp("node")
    subprocess.run(
        [npm, "install", "--prefix", folder, "--no-save", "--ignore-scripts", "@anthropic-ai/sdk"], check=True
    )
    return folder / "node_modules"


def test_a_node_child(node_modules, project, monkeypatch):
    (project.path / "node_modules").symlink_to(node_modules)
    project.write("child.mjs", NODE_CHILD)
    assert_records_replays_and_catches_a_leak(project, monkeypatch, "'node', 'child.mjs'")


def test_forks_faults_and_clients_in_the_same_process(project):
    project.write("child.py", CHILD)
    project.write("title.py", TITLE_CHILD)
    project.tests(f"""{SPAWN}
    import json
    urls = []

    def test_faults(agent_replay):
        client = anthropic.Anthropic(base_url=agent_replay.base_url)
        with pytest.raises(Exception, match="incomplete chunked read"):
            list(client.messages.create(**Agent().request({{"role": "user", "content": "Hello"}}), stream=True))

    def test_same_process(agent_replay, monkeypatch):
        monkeypatch.setenv("ANTHROPIC_BASE_URL", agent_replay.base_url)
        urls.append(agent_replay.base_url)
        Agent().run()
        assert len(agent_replay.report().requests) == 3
        assert httpx.get(agent_replay.base_url + "/v1/models?a=%2F").json() == {{"path": "/v1/models?a=%2F"}}

    def test_ended():
        with pytest.raises(httpx.ConnectError):
            httpx.get(urls[0])

    def test_fork(agent_replay):
        agent = Agent()
        agent.run()
        history = json.dumps(agent.messages, default=lambda block: block.to_dict())
        with agent_replay.fork("title"):
            spawn(agent_replay, sys.executable, "title.py", history)
        agent.run("now add a test")

    def test_declared_by_prompt(agent_replay):
        agent_replay.fork("title", prompt="Suggest a title")
        spawn(agent_replay, sys.executable, "child.py", "aside")
    """)
    project.server.faults = [529, "drop", "cut"]
    project.record().assert_outcomes(passed=5)
    project.replay().assert_outcomes(passed=5)


def test_events_arrive_one_by_one_from_the_configured_upstream(project, monkeypatch):
    project.settings(f"upstream = '{project.server.url}/gateway/'")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", f"{project.server.url}/ambient")
    project.server.event_delay = 0.05
    project.tests("""
        import time

        def test(agent_replay):
            client = anthropic.Anthropic(base_url=agent_replay.base_url)
            request = Agent().request({"role": "user", "content": "Hello"})
            arrivals = [time.monotonic() for _ in client.messages.create(**request, stream=True)]
            assert arrivals[-1] - arrivals[0] > 0.3
    """)
    project.record().assert_outcomes(passed=1)
    assert [call["path"] for call in project.server.seen] == ["/gateway/v1/messages"]


def test_nothing_is_forwarded_or_retried_unless_recording(project):
    project.settings("watch_hosts = ['127.0.0.1']")
    project.tests("""
        import http.client

        @pytest.mark.parametrize(("target", "status"), [("/v1/models", 404), ("http://127.0.0.1/", 400)])
        def test_other_calls(agent_replay, target, status):
            connection = http.client.HTTPConnection(agent_replay.base_url.removeprefix("http://"))
            connection.request("GET", target)
            assert connection.getresponse().status == status

        def test_model_call(agent_replay):
            with pytest.raises(anthropic.BadRequestError) as refusal:
                Agent(anthropic.Anthropic(base_url=agent_replay.base_url)).run()
            print("retries:", refusal.value.request.headers["x-stainless-retry-count"])
    """)
    result = project.replay()
    result.assert_outcomes(passed=2, failed=1)
    assert result.errors == {"test_model_call": ["cassette-missing"]}
    assert "retries: 0" in result.text


def test_a_compressed_request_is_a_model_call_too(project):
    project.server.gzip = True
    project.tests("""
        import gzip, json, os

        @pytest.mark.parametrize("relayed", [False, True])
        def test(agent_replay, relayed):
            url = agent_replay.base_url if relayed else os.environ["ANTHROPIC_BASE_URL"]
            body = gzip.compress(json.dumps(Agent().request({"role": "user", "content": "Hello"})).encode())
            assert httpx.post(f"{url}/v1/messages", content=body, headers={"content-encoding": "gzip"}).json()["id"]
    """)
    assert list(project.replay().errors.values()) == [["cassette-missing"]] * 2
    project.record().assert_outcomes(passed=2)
    project.replay().assert_outcomes(passed=2)


def test_a_transport_that_cannot_be_intercepted_fails_and_sends_nothing(project):
    project.tests(f"""
        import socket

        def test_raw():
            with socket.create_connection({project.server.server_address}) as connection:
                connection.sendall(b"POST /v1/messages HTTP/1.1\\r\\ncontent-length: 2\\r\\n\\r\\n{{}}")
    """)
    for result in (project.replay(), project.record()):
        assert result.errors == {"test_raw": ["cassette-missing"]}
        assert "agentreplay cannot intercept its transport" in result.text
    assert project.server.seen == []
