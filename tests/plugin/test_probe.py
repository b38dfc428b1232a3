"""Leaks that one run cannot show."""

import pytest

PROMPTS = """
    import dataclasses, datetime, functools, logging, os, random, tempfile, time, uuid
    from concurrent.futures import ThreadPoolExecutor
    import pydantic

    STARTED = time.time()
    AT_IMPORT = datetime.datetime.now()  # import
    NAMES = {"alpha", "beta", "gamma", "delta", "epsilon", "zeta", "eta"}

    @functools.cache
    def cached():
        return datetime.date.today()  # cached

    @dataclasses.dataclass
    class Session:
        began: datetime.datetime = dataclasses.field(default_factory=datetime.datetime.now)

    class Context(pydantic.BaseModel):
        began: datetime.datetime = pydantic.Field(default_factory=datetime.datetime.now)

    def metrics():
        logging.getLogger().warning("uptime %s", time.time() - STARTED)

    TIMES = {
        "import": lambda: AT_IMPORT,
        "cached": cached,
        "cached_earlier": cached,
        "dataclass": lambda: Session().began,  # dataclass
        "pydantic": lambda: Context().began,  # pydantic
        "thread": lambda: ThreadPoolExecutor().submit(lambda: time.strftime("%H")).result(),  # thread
        "weekday": lambda: f"{datetime.date.today():%A}",  # weekday
        "ctime": lambda: time.ctime()[:10],  # ctime
        "half": lambda: time.strftime("%p"),  # half
        "year": lambda: datetime.date.today().year,  # year
        "age": lambda: f"{(datetime.date.today() - datetime.date(2020, 1, 1)).days} days ago",  # age
    }
    VALUES = {"uuid": uuid.uuid4, "random": random.random, "pid": os.getpid, "folder": tempfile.mkdtemp}
    VALUES["token"] = lambda: f"session_token=1{uuid.uuid4().hex}"
"""
LEAKY = """
    import freezegun, prompts

    def run(system="", tools=TOOLS, session=""):
        agent = Agent()
        agent.system = lambda: [text(f"{RULES}{system}", True), text(f"Session: {session}")]
        agent.tools = lambda: tools
        prompts.metrics()
        agent.run()

    @pytest.mark.parametrize("name", [*prompts.TIMES, *prompts.VALUES])
    def test_system(name):
        run(f"Note: {(prompts.TIMES | prompts.VALUES)[name]()}")

    def test_tool_description():
        run(tools=[TOOLS[0] | {"description": f"Today is {prompts.cached()}."}])

    def test_tool_order():
        run(tools=[TOOLS[0] | {"name": name} for name in prompts.NAMES])

    def test_key_order():
        run(tools=[TOOLS[0] | {"input_schema": {"type": "object", "properties": dict.fromkeys(prompts.NAMES, {})}}])

    def test_name_order():
        run(", ".join(prompts.NAMES))

    @freezegun.freeze_time("2020-05-06")
    def test_frozen():
        assert prompts.TIMES["year"]() == 2020
        run(prompts.TIMES["weekday"]())

    @pytest.fixture
    def frozen():
        with freezegun.freeze_time("1990-01-01"):
            yield

    def test_fixed_date(frozen):
        run("Released on 2024-03-01 at 10:00.")

    def test_session_layer():
        run(session=f"{prompts.datetime.datetime.now()} {prompts.uuid.uuid4()}")
"""
COUNTER = """
    import os
    def pytest_sessionstart(session):
        if not hasattr(session.config, "workerinput"):
            with open("processes", "a") as log:
                log.write("x")
"""


def processes(project):
    count = len((project.path / "processes").read_text())
    (project.path / "processes").unlink()
    return count - 1


def test_each_leak_is_named_with_its_line_and_never_accepted(project):
    project.write("prompts.py", PROMPTS)
    project.tests(LEAKY)
    lines = {
        line.rpartition("# ")[2]: f"prompts.py:{number}"
        for number, line in enumerate((project.path / "prompts.py").read_text().splitlines(), 1)
        if "  # " in line
    }
    sources = {f"test_system[{name}]": line for name, line in lines.items()}
    sources |= dict.fromkeys(("test_system[cached_earlier]", "test_tool_description"), lines["cached"])
    sources["test_frozen"] = lines["weekday"]
    expected = {name: ["timestamp-leak"] for name in sources}
    expected |= {f"test_system[{name}]": ["unstable-value"] for name in ("uuid", "random", "pid", "folder", "token")}
    expected |= {f"test_{name}_order": ["unstable-order"] for name in ("tool", "key", "name")}

    recorded = project.record("--junitxml=junit.xml", probe="auto")
    assert recorded.errors == expected
    recorded.assert_outcomes(passed=2, failed=len(expected))
    assert {name: recorded.runs[name]["findings"][0]["source"] for name in sources} == sources
    assert sorted(project.junit()) == sorted(
        (name, "failure" if name in expected else "passed") for name in recorded.runs
    )
    assert [name.rpartition("/")[2] for name in project.files("test*.prompt")] == [
        "test_fixed_date.prompt",
        "test_session_layer.prompt",
    ]

    again = project.replay("--snapshot-update", "-n2", "-k", "uuid or order or fixed", probe="auto")
    assert again.errors == {name: rules for name, rules in expected.items() if "uuid" in name or "order" in name}
    assert len(project.files("test*.prompt")) == 2


def test_a_time_rebuilt_each_turn_is_told_from_other_reads(project):
    project.tests("""
        import time
        def test():
            def system():
                time.time()
                return [text(f"{RULES}{time.strftime('%X')}", True)]
            agent = Agent()
            agent.system = system
            agent.run()
    """)
    project.record()
    [finding] = project.replay(probe="auto").runs["test"]["findings"]
    assert (finding["rule"], finding["source"]) == ("timestamp-leak", "test_agent.py:8")


def test_a_green_suite_starts_no_process_but_an_unprobed_snapshot_stays_due(project):
    project.write("conftest.py", COUNTER)
    project.tests("@pytest.mark.parametrize('n', range(8))\ndef test(n): Agent().run()")
    project.record(probe="never")
    assert processes(project) == 0
    assert project.replay("--snapshot-update", "--cov=agent", "-n2", probe="auto").ret == 0
    assert processes(project) == 3
    assert project.replay(probe="auto").ret == 0
    assert processes(project) == 0


def test_a_watched_test_is_probed(project):
    project.tests("""
        import datetime
        def mocked(request):
            return httpx.Response(200, json={"id": "m", "role": "assistant", "content": [text("Done.")]})

        @pytest.mark.parametrize("dated", [False, True])
        def test(dated):
            agent = Agent(anthropic.Anthropic(http_client=httpx.Client(transport=httpx.MockTransport(mocked))))
            agent.system = lambda: [text(f"{RULES}{dated and datetime.date.today()}", True)]
            agent.run()
            agent.run("again")
    """)
    assert project.record(probe="auto").errors == {"test[True]": ["timestamp-leak"]}
    assert project.files("*.json") | project.files("*.prompt") == {}


@pytest.mark.parametrize(("trouble", "words"), [("os._exit(3)", "status 3"), ("threading.Event().wait()", "it hung")])
def test_a_probe_that_crashes_or_hangs_is_no_pass(project, trouble, words):
    project.write("conftest.py", "from agentreplay.probe import launcher\nlauncher._GRACE = 8")
    project.tests(
        f"import os, threading\ndef test():\n    if 'PYTHONHASHSEED' in os.environ: {trouble}\n    Agent().run()"
    )
    result = project.record(probe="auto")
    assert result.errors == {"test": ["probe-failed"]}
    assert words in result.text
    assert project.files("*.prompt") == {}
    project.edit("test_agent.py", "def test", "@pytest.mark.agent_replay(probe=False)\ndef test")
    assert project.record(probe="auto").ret == 0
