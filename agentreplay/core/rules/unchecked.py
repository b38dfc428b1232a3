"""Rules for a check that could not be made. The plugin and the command report them, and the analysis does not."""

from agentreplay.core.rules.rule import Rule

CASSETTE_MISSING = Rule(
    "cassette-missing",
    "error",
    summary="A test calls a model and has no cassette.",
    why="Replay never reaches a model API, so the call was blocked.",
    bad="pytest --agent-replay  # with a new test",
    good="pytest --agent-replay-record=missing",
    fix="record it with `pytest --agent-replay-record=missing`",
)
CASSETTE_STALE = Rule(
    "cassette-stale",
    "error",
    summary="The code makes a new call or a call too few, or a recorded response no longer fits its request.",
    why="A cassette follows edits to the prompt, but it cannot make up a response.",
    bad="pytest --agent-replay  # after adding a step to the agent",
    good="pytest --agent-replay-record=missing",
    fix="record what is new with `--agent-replay-record=missing`, or let `--agent-replay-fake` answer it",
)
FILE_UNUSABLE = Rule(
    "file-unusable",
    "error",
    summary="A cassette, snapshot or log cannot be read or written.",
    why="A damaged file is never taken for an empty one, and never overwritten unasked.",
    bad="<<<<<<< HEAD",
    good="git checkout main -- cassettes/",
    fix="restore the file from version control",
)
NOTHING_CHECKED = Rule(
    "nothing-checked",
    "error",
    summary="No model request was seen, or some of the results are missing.",
    why="A gate that checks nothing passes for ever.",
    bad="pytest --agent-replay tests/unit  # every model is mocked above HTTP",
    good="pytest --agent-replay",
    fix="run a test that calls a model over HTTP; `pytest --agent-replay-record=missing` records one",
)
UNUSED_DECLARATION = Rule(
    "unused-declaration",
    "error",
    summary="A test declares a fork, an allowance or a layer that nothing uses.",
    why="An exemption that outlives its reason would excuse the next real break.",
    bad='agent_replay.allow("tools-changed", reason="fixed last month")',
    good="# the line is deleted",
    fix="delete the declaration, or correct it so that it matches",
)
PROBE_FAILED = Rule(
    "probe-failed",
    "error",
    summary="The probe crashed or hung, or did not see the test's prompts.",
    why="Leaks between runs are still unchecked, so the layers are not accepted.",
    bad="assert date.today().year == 2027  # in a fixture",
    good="pytest --agent-replay --agent-replay-probe=never",
    fix="make the test run on another date in a fresh process, or pass `--agent-replay-probe=never`",
)
WRONG_SCRIPT = Rule(
    "wrong-script",
    "error",
    summary="The fake model cannot do what the test tells it, or a part of its script goes unused.",
    why="The test would pass without having tried what it was written to try.",
    bad='agent_replay.fake(script=[{"tool": "raed", "input": {}}])',
    good='agent_replay.fake(script=[{"tool": "read", "input": {}}])',
    fix="correct the arguments of `agent_replay.fake`",
)
STRETCH_INCOMPLETE = Rule(
    "stretch-incomplete",
    "warning",
    summary="A stretched test's agent stopped before the last turn, or never ended.",
    why="Whatever it does later in a long session is still unchecked.",
    bad="Agent(max_turns=10)  # with --agent-replay-stretch=60",
    good="Agent(max_turns=100)",
    fix="raise the agent's limit on turns in the test, or write the long session with `agent_replay.fake`",
)
HOOK_MOVED = Rule(
    "hook-moved",
    "error",
    summary="A library lacks something that agentreplay hooks.",
    why="HTTP clients, clocks and credential libraries are hooked at places that they do not promise to keep. Without "
    "the hook, requests or reads of the clock would go unseen.",
    bad="pip install --upgrade httpx  # to a release that is newer than agentreplay",
    good="pip install --upgrade httpx git+URL  # agentreplay too",
    fix="upgrade agentreplay, or keep that library at an earlier release",
)
UNREADABLE_REQUEST = Rule(
    "unreadable-request",
    "error",
    summary="A request to an API that is checked was seen, but its prompt could not be read.",
    why="Its body is cut, missing or malformed, it continues a server-side thread whose start was not seen, or it took "
    "a way that cannot be followed, such as a WebSocket. A break in it would go unnoticed.",
    bad='log.write(json.dumps({"request": json.dumps(body)[:4096]}))',
    good='log.write(json.dumps({"request": body}))',
    fix="give agentreplay the whole request, and every earlier one of its thread",
)
UNCHECKED_REQUEST = Rule(
    "unchecked-request",
    "warning",
    summary="A model request went to an API that is not modelled, or was made outside any test.",
    why="No verdict covers it, so it does not count as checked.",
    bad="POST /v1beta/models/gemini-4-pro:generateContent",
    good="POST /v1/messages",
    fix="watch the provider's usage figures for these requests",
)
RULES = (
    CASSETTE_MISSING,
    CASSETTE_STALE,
    FILE_UNUSABLE,
    NOTHING_CHECKED,
    UNUSED_DECLARATION,
    PROBE_FAILED,
    WRONG_SCRIPT,
    STRETCH_INCOMPLETE,
    HOOK_MOVED,
    UNREADABLE_REQUEST,
    UNCHECKED_REQUEST,
)
