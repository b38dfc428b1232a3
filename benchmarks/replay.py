"""Replay time and cassette size, against the SDK on a mock transport (the floor) and against other recorders.

    python -m benchmarks.replay                     10, 50 and 200 turns
    python -m benchmarks.replay stream:50 plain:2000
    python -m benchmarks.replay suite:1000          that many tests of three turns, as whole processes
    python -m benchmarks.replay fake:200            a faked session of that many turns
    python -m benchmarks.replay idle                what the plugin costs where no model is called

A workload is VARIANT:TURNS, with a variant of plain, stream, marker, subagents or images. Each recorder gets a pytest
process that runs the same test several times. A figure is the least CPU time of one test from set-up to teardown,
plus its share of whatever the run does at its end. Only the loopback address is contacted.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.standin import StandIn

CONFTEST = """
import json, pathlib, time, pytest
times, loop = [], []

@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_protocol():
    start = time.process_time()
    result = yield
    times.append(time.process_time() - start)
    loop[:] = [time.process_time()]
    return result

def pytest_unconfigure():
    end = (time.process_time() - loop[0]) / len(times)
    pathlib.Path("times.json").write_text(json.dumps([each + end for each in times]))
"""
TEST = """
import contextlib, os, pathlib, pickle
import anthropic, httpx2, pytest
from benchmarks import workload

RECORDER, MODE, VARIANT, TURNS, REPEATS = os.environ["BENCH"].split()
OUTPUTS = workload.results(int(TURNS), VARIANT)
RECORDING, CANNED = MODE == "record", pathlib.Path("canned.pickle")
responses = pickle.loads(CANNED.read_bytes()) if RECORDER == "floor" and not RECORDING else []
queue = iter(responses * int(REPEATS))
options = {}
if RECORDER == "floor" and RECORDING:
    keep = lambda response: responses.append((response.headers["content-type"], response.read()))
    options["event_hooks"] = {"response": [keep]}
elif RECORDER == "floor":
    answer = lambda kind, body: httpx2.Response(200, headers={"content-type": kind}, content=body)
    options["transport"] = httpx2.MockTransport(lambda _: answer(*next(queue)))
client = anthropic.Anthropic(api_key="dummy", max_retries=0, http_client=httpx2.Client(**options))

recorder = contextlib.nullcontext
if RECORDER.startswith("vcrpy"):
    import vcr
    match = {"match_on": ["method", "uri", "body"]} if RECORDER == "vcrpy-body" else {}
    recorder = lambda: vcr.use_cassette("vcrpy.yaml", record_mode="all" if RECORDING else "none", **match)
elif RECORDER == "cassetter":
    import cassetter
    mode = "all" if RECORDING else "none"
    match = ["method", "uri", "json_body"]
    recorder = lambda: cassetter.use_cassette("cassetter.toml", record_mode=mode, match_on=match, intercept=["httpx2"])

@pytest.mark.parametrize("repeat", range(int(REPEATS)))
def test(repeat):
    with recorder():
        workload.converse(client, OUTPUTS, VARIANT)
    if RECORDER == "floor" and RECORDING:
        CANNED.write_bytes(pickle.dumps(responses))
"""
FAKED = """
import os, pathlib, pickle
import anthropic, httpx2, pytest
from benchmarks import workload

ANSWERER, TURNS = os.environ["BENCH"].split()
OUTPUTS, CANNED = workload.results(int(TURNS), "plain"), pathlib.Path("canned.pickle")
bodies = pickle.loads(CANNED.read_bytes()) if ANSWERER == "floor" else []
queue, options = iter(bodies * 3), {}
if ANSWERER == "floor":
    headers = {"content-type": "application/json"}
    options["transport"] = httpx2.MockTransport(lambda _: httpx2.Response(200, headers=headers, content=next(queue)))
else:
    options["event_hooks"] = {"response": [lambda response: bodies.append(response.read())]}
client = anthropic.Anthropic(api_key="dummy", base_url="http://127.0.0.1:9", http_client=httpx2.Client(**options))

@pytest.fixture
def model(%s):
    if ANSWERER == "fake":
        agent_replay.fake(tools={workload.TOOLS[0]["name"]: None}, tool_turns=int(TURNS))

@pytest.mark.parametrize("repeat", range(3))
def test(model, repeat):
    workload.converse(client, OUTPUTS, "plain")
    if ANSWERER == "fake" and not repeat:
        CANNED.write_bytes(pickle.dumps(bodies))
"""
FILES = {"agentreplay": "cassettes/test_it/test[0].json", "vcrpy": "vcrpy.yaml", "cassetter": "cassetter.toml"}
OURS = ["-p", "agentreplay.plugin", "-p", "syrupy"]


def pytest(folder: Path, *arguments: str, **variables: str) -> list[float]:
    """Returns each test's CPU seconds."""
    (folder / "conftest.py").write_text(CONFTEST)
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("ANTHROPIC_", "PYTEST_", "PYTHONDONT"))
    }
    environment |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": str(Path(__file__).parents[1])} | variables
    environment["PYTHONPYCACHEPREFIX"] = str(folder.parent / "bytecode")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stdout[-3000:] + done.stderr[-3000:])
    return json.loads((folder / "times.json").read_text())


def process_seconds(folder: Path, *arguments: str, **variables: str) -> float:
    """CPU seconds of the whole of pytest, and of any process that it starts."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    pytest(folder, *arguments, **variables)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def compare(folder: Path, variant: str, turns: int) -> None:
    (folder / "test_it.py").write_text(TEST)
    repeats = 7 if turns <= 50 else 3 if turns <= 200 else 1
    recorders = ["floor", "agentreplay"]
    if turns <= 200:  # beyond that, the others' cassettes take gigabytes
        recorders += (
            ["vcrpy"] + ["cassetter"] * (variant == "plain") + ["vcrpy-body"] * (variant == "plain" and turns <= 50)
        )

    def run(recorder: str, mode: str, count: int) -> float:
        flag = "--agent-replay-record=all" if mode == "record" else "--agent-replay"
        arguments = [*OURS, flag] if recorder == "agentreplay" else []
        bench = f"{recorder} {mode} {variant} {turns} {count}"
        return min(pytest(folder, *arguments, BENCH=bench, ANTHROPIC_BASE_URL=server.url))

    with StandIn() as server:
        server.tool_turns, server.seen = turns, Forgetful()
        for recorder in recorders[:4]:
            run(recorder, "record", repeats if recorder == "agentreplay" else 1)
    slow = {"vcrpy-body"} | ({"cassetter"} if turns > 50 else set())
    times = {recorder: run(recorder, "replay", 1 if recorder in slow else repeats) for recorder in recorders}
    for recorder in recorders[:3]:  # again, so that a busy moment does not fall on one of them alone
        times[recorder] = min(times[recorder], run(recorder, "replay", repeats))

    ours, floor = times["agentreplay"], times["floor"]
    sizes = {name: (folder / path).stat().st_size for name, path in FILES.items() if name in recorders}
    for recorder, seconds in times.items():
        line = f"{variant}:{turns:<5} {recorder:12} {seconds * 1000:9.1f} ms {seconds / floor:7.2f}x the floor"
        if recorder in sizes:
            line += f" {sizes[recorder] / 1000:9.0f} kB ({sizes[recorder] / sizes['agentreplay']:.0f}x)"
        if recorder == "vcrpy":
            line += f"; we add {(ours - floor) / (seconds - floor):.2f} of what it adds"
        elif recorder not in ("floor", "agentreplay"):
            line += f"; we are {seconds / ours:.1f}x faster"
        print(line, flush=True)


class Forgetful(list):
    """The stand-in's log of requests, which would hold every one of them in memory."""

    def append(self, _: object) -> None:
        super().append(None)


def suite(folder: Path, tests: int) -> None:
    (folder / "test_it.py").write_text(TEST)

    def run(label: str, recorder: str, mode: str, *arguments: str, count: int = tests) -> None:
        bench = f"{recorder} {mode} plain 3 {count}"
        seconds = process_seconds(folder, *arguments, BENCH=bench, ANTHROPIC_BASE_URL=server.url)
        if label:
            print(f"suite:{tests:<5} {label:24} {seconds:6.1f} s", flush=True)

    with StandIn() as server:
        server.tool_turns = 3
        for recorder in ("floor", "vcrpy"):
            run("", recorder, "record", count=1)
        run("no recorder, live", "none", "record")
        run(
            "recording, probe off",
            "agentreplay",
            "record",
            *OURS,
            "--agent-replay-record=all",
            "--agent-replay-probe=never",
        )
    run("replay and probe", "agentreplay", "replay", *OURS, "--agent-replay", "--snapshot-update")
    run("replay", "agentreplay", "replay", *OURS, "--agent-replay")
    run("vcrpy", "vcrpy", "replay")
    run("floor", "floor", "replay")


def fake(folder: Path, turns: int) -> None:
    """The floor gets the same responses from a mock transport."""
    times = {"fake": 1e9, "floor": 1e9}
    for answerer in [*times] * 2:
        (folder / "test_it.py").write_text(FAKED % ("agent_replay" if answerer == "fake" else ""))
        arguments = [*OURS, "--agent-replay-probe=never"] if answerer == "fake" else []
        times[answerer] = min(times[answerer], *pytest(folder, *arguments, BENCH=f"{answerer} {turns}"))
    ours, floor = times.values()
    print(f"fake:{turns:<5} {ours * 1000:.0f} ms, {ours / floor:.2f}x the floor of {floor * 1000:.0f} ms")


def idle(folder: Path) -> None:
    (folder / "test_it.py").write_text("def test(): pass")
    plugins = {"none": [], "ours": OURS[:2], "all": [*OURS, "-p", "time_machine"]}
    rounds = [{name: process_seconds(folder, *arguments) for name, arguments in plugins.items()} for _ in range(15)]
    least = {name: 1000 * min(each[name] for each in rounds) for name in plugins}
    print(f"start-up: {least['none']:.0f} ms; agentreplay adds {least['ours'] - least['none']:.1f} ms, ", end="")
    print(f"and {least['all'] - least['none']:.1f} ms with the plugins of syrupy and time-machine")

    (folder / "test_it.py").write_text("import pytest\n@pytest.mark.parametrize('n', range(2000))\ndef test(n): pass")
    without, flagged = (
        min(sum(pytest(folder, "-k", "test", *arguments)) for _ in range(3)) / 2
        for arguments in (OURS[2:], [*OURS, "--agent-replay-shard"])
    )
    print(f"a test that calls no model: {without:.2f} ms; the flag adds {flagged - without:.2f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for workload in sys.argv[1:] or ("plain:10", "plain:50", "plain:200", "idle"):
            folder = Path(tempfile.mkdtemp(dir=scratch))
            variant, _, size = workload.partition(":")
            if variant == "idle":
                idle(folder)
            elif variant in ("suite", "fake"):
                (suite if variant == "suite" else fake)(folder, int(size))
            else:
                compare(folder, variant, int(size))
