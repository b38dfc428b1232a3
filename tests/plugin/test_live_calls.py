"""No model call leaves the machine unasked, and none is credited to a test that did not make it."""

import os
import sys

import pytest

LATE = """
    import atexit, contextlib, threading

    def late():
        with contextlib.suppress(BaseException):
            Agent(anthropic.Anthropic(api_key="dummy")).run("title this session")
"""


def test_a_cassette_is_found_wherever_pytest_starts(project, monkeypatch):
    project.write("packages/a/pyproject.toml", "[tool.agentreplay]\nrules = {unknown-model = 'off'}")
    project.write("packages/b/tests/pytest.ini", "[pytest]")
    for package in "ab":
        project.tests(
            "def test():\n    Agent.model = 'mine'\n    Agent().run()", f"packages/{package}/tests/test_{package}.py"
        )
    monkeypatch.setenv("PYTHONPATH", str(project.path))
    recorded = project.record()
    assert [len(run["findings"]) for run in recorded.report["runs"]] == [0, 1]
    # Where a run from the top folder has put it, in a release that went by the rootdir.
    (project.path / "cassettes/packages/b/tests").mkdir(parents=True)
    (project.path / "packages/b/tests/cassettes/test_b").rename(project.path / "cassettes/packages/b/tests/test_b")

    project.server.seen.clear()
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    for folder, arguments in (
        ("packages/a", []),
        ("packages/b/tests", []),
        (".", ["packages/b/tests/test_b.py::test"]),
        (".", ["--rootdir=packages/b", "packages/a"]),
        (".", ["-c", "packages/b/tests/pytest.ini", "packages/a"]),
    ):
        monkeypatch.chdir(project.path / folder)
        result = project.pytest("--agent-replay-probe=never", *arguments)
        assert "agentreplay passed: 1 test checked" in result.stdout.str()
    assert project.server.seen == []


def test_another_recorders_json_is_not_taken_for_a_cassette(project):
    project.write("tests/cassettes/test_agent/test.json", '{\n  "version": 1,\n  "interactions": []\n}')
    project.tests("def test(): Agent().run()", "tests/test_agent.py")
    assert project.record(mode="missing").ret == 0
    assert list(project.files("*.json")) == [
        "cassettes/tests/test_agent/test.json",
        "tests/cassettes/test_agent/test.json",
    ]


@pytest.mark.parametrize("flag", [["--agent-replay"], []])
def test_what_outlives_the_run_stays_offline(project, monkeypatch, flag):
    project.tests(
        LATE
        + """
    import os

    def after_the_main_thread():
        threading.main_thread().join()
        late()

    @pytest.mark.agent_replay
    def test():
        threading.Thread(target=after_the_main_thread).start()
        atexit.register(late)
        atexit.register(lambda: print("key at exit:", os.environ["ANTHROPIC_API_KEY"]))
    """
    )
    monkeypatch.setenv("ANTHROPIC_API_KEY", "ambient")
    assert "key at exit: agentreplay-placeholder" in project.pytest(*flag).stdout.str()
    assert project.server.seen == []


def test_a_program_may_call_a_model_after_it_has_run_pytest(project, monkeypatch):
    project.tests("def test(): pass")
    project.write("main.py", "import pytest, agent\npytest.main(['--agent-replay'])\nagent.Agent().run()")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "ambient")
    assert project.pytester.run(sys.executable, "main.py").ret == 0
    assert ["ambient" in str(call["headers"]) for call in project.server.seen] == [True] * 3


@pytest.mark.parametrize("start", ["threading.Thread(target=work).start()", "pool.submit(work)"])
def test_a_late_call_is_blamed_on_its_own_test(project, start):
    project.tests(
        LATE
        + f"""
    from concurrent.futures import ThreadPoolExecutor
    go, done, pool = threading.Event(), threading.Event(), ThreadPoolExecutor()

    def work():
        go.wait()
        late()
        done.set()

    def test_starts_it():
        Agent().run()
        {start}

    def test_next():
        go.set()
        done.wait()
        Agent().run()
    """
    )
    for result in (project.record(), project.replay()):
        assert (result.ret, result.errors, len(result.runs["test_next"]["requests"])) == (1, {}, 3)
        assert "it was made after test_agent.py::test_starts_it had ended" in result.text
    assert len(project.server.seen) == 6


def test_a_worker_that_one_test_started_serves_the_next(project):
    project.tests("""
        import asyncio, functools, http.server, multiprocessing.pool, queue, threading
        from concurrent.futures import ThreadPoolExecutor

        def in_background(function):
            threading.Thread(target=function, daemon=True).start()

        def pool():
            workers = ThreadPoolExecutor(1)
            return lambda: workers.submit(Agent().run).result()

        def old_pool():
            workers = multiprocessing.pool.ThreadPool(1)
            return lambda: workers.apply(Agent().run)

        class Unhashable(queue.Queue):
            __hash__ = None

        def consumer():
            tasks, results = queue.SimpleQueue(), Unhashable()
            in_background(lambda: [results.put(Agent().run()) for _ in iter(tasks.get, None)])
            return lambda: tasks.put("go") or results.get(timeout=20)

        def loop():
            async def run():
                return Agent().run()
            running = asyncio.new_event_loop()
            in_background(running.run_forever)
            return lambda: asyncio.run_coroutine_threadsafe(run(), running).result()

        def server():
            class App(http.server.BaseHTTPRequestHandler):
                protocol_version = "HTTP/1.1"
                def do_GET(self):
                    Agent().run()
                    self.send_response(204)
                    self.end_headers()
            app, client = http.server.ThreadingHTTPServer(("127.0.0.1", 0), App), httpx.Client()
            in_background(app.serve_forever)
            return lambda: client.get(f"http://127.0.0.1:{app.server_port}")

        @pytest.mark.parametrize("again", [False, True])
        @pytest.mark.parametrize("worker", map(functools.cache, [pool, old_pool, consumer, loop, server]))
        def test(worker, again):
            worker()()
    """)
    for result in (project.record(), project.replay()):
        assert (result.ret, [len(run["requests"]) for run in result.runs.values()]) == (0, [3] * 10)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.usefixtures("dummy_key")
def test_a_call_in_a_child_process_fails_at_once_by_name(project):
    project.tests("""
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor

        def run(task, base_url=None):
            return Agent(anthropic.Anthropic(base_url=base_url)).run(task)

        @pytest.mark.parametrize("method", ["fork", "spawn"])
        def test_pool(method):
            with multiprocessing.get_context(method).Pool(2) as pool:
                pool.map(run, "ab")

        def test_waiting_for_a_queue():
            context = multiprocessing.get_context("fork")
            results = context.Queue()
            context.Process(target=lambda: results.put(run("a"))).start()
            results.get()

        def test_through_the_endpoint(agent_replay):
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
                assert pool.submit(run, "a", agent_replay.base_url).result()

        def test_no_model():
            with multiprocessing.get_context("fork").Pool(1) as pool:
                assert pool.map(len, ["ab"]) == [2]
    """)
    failing = ("test_pool[fork]", "test_pool[spawn]", "test_waiting_for_a_queue")
    for result in (project.record(), project.replay()):
        assert result.errors == {name: ["cassette-missing"] for name in failing}
        result.assert_outcomes(passed=2, failed=3)
        assert "it was made in a child process" in result.text
    assert len(project.server.seen) == 3


def test_every_providers_key_is_replaced_and_no_other_secret(project, monkeypatch):
    keys = ["GOOGLE_API_KEY", "AZURE_OPENAI_AD_TOKEN", "MISTRAL_API_KEY", "CO_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"]
    keys += ["AZURE_API_KEY", "DEEPSEEK_API_KEY", "STAGING_OPENAI_API_KEY", "AWS_BEARER_TOKEN_BEDROCK", "HF_TOKEN"]
    others = ["CRM_API_KEY", "OPENAI_PROMPT_CACHE_KEY", "TACO_API_KEY"]
    keys += ["OPENAI_API_KEY_PROD", "anthropic_api_key", "GOOGLE_CLOUD_API_KEY"]
    ambient = dict.fromkeys([*keys, *others], "ambient-0123456789") | {"MISTRAL_API_KEY": "-with~signs#0123"}
    ambient |= {"OPENAI_MAX_TOKEN": "4096", "LLAMA_EOS_TOKEN": "</s>", "OPENAI_API_KEY_FILE": "/run/secrets/openai-key"}
    for name, value in ambient.items():
        monkeypatch.setenv(name, value)
    project.tests(f"""
        import os
        @pytest.mark.agent_replay
        def test():
            assert [name for name, value in {ambient}.items() if os.environ[name] != value] == {keys}
    """)
    project.pytest().assert_outcomes(passed=1)


def test_a_listed_host_opens_its_own_addresses_only(project):
    project.settings("watch_hosts = ['db.test:5432']")
    project.write(
        "conftest.py",
        """
        import socket
        # Installed beneath the plugin's hooks, so that nothing here can reach another machine.
        socket.getaddrinfo = lambda host, port, *_, **__: [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("192.0.2.1", port))]
        socket.socket.connect = lambda self, address: None
        """,
    )
    project.tests("""
        import socket
        @pytest.mark.parametrize("host", ["db.test", "192.0.2.2"])
        def test(host):
            socket.socket().connect(socket.getaddrinfo(host, 5432)[0][4] if host == "db.test" else (host, 5432))
    """)
    for host in ("db.test", "192.0.2.2"):
        empty = (
            '{"agentreplay": 1, "test": "test_agent.py::test", "recorded_at": "2027-01-01T00:00:00Z", "exchanges": []}'
        )
        project.write(f"cassettes/test_agent/test[{host}].json", empty)
    result = project.pytest()
    result.assert_outcomes(passed=1, failed=1)
    assert "a connection to 192.0.2.2:5432 was blocked" in result.stdout.str()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs signals")
@pytest.mark.usefixtures("dummy_key")
def test_a_test_does_not_wait_for_a_thread_that_a_blocked_call_has_ended(project):
    project.tests("""
        import queue, threading
        from multiprocessing.pool import ThreadPool
        pool = ThreadPool(1)

        def run():
            return Agent(anthropic.Anthropic(base_url="https://api.example.invalid", max_retries=0)).run()

        def test_thread():
            results = queue.Queue()
            threading.Thread(target=lambda: results.put(run())).start()
            results.get()

        @pytest.mark.parametrize("again", [0, 1])
        def test_pool(again):
            pool.apply(run)
    """)
    assert project.replay().errors == {
        name: ["cassette-missing"] for name in ("test_thread", "test_pool[0]", "test_pool[1]")
    }


def test_a_cassette_is_found_through_a_link_from_another_project(project, monkeypatch):
    project.write("tests/agent.py", (project.path / "agent.py").read_text())
    project.tests("def test(): Agent().run()", "tests/test_agent.py")
    project.record()
    other = project.path.parent / f"{project.path.name}-other"
    other.mkdir()
    (other / "linked").symlink_to(project.path / "tests")
    monkeypatch.chdir(other)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    project.pytest("linked/test_agent.py").assert_outcomes(passed=1)
    assert len(project.server.seen) == 3
