"""Snapshots, baselines, and keeping the stored files tidy."""

import shutil

import pytest

TWO_TESTS = """
    def test_one():
        Agent().run()

    def test_two():
        Agent().run("another task")
"""


def test_a_rewording_fails_once_and_is_accepted_offline(project):
    project.tests(TWO_TESTS)
    project.record()
    before = project.stored()
    project.edit("agent.py", "a careful coding", "a thorough coding")

    result = project.replay()
    assert result.errors == {"test_one": ["layer-changed"], "test_two": ["layer-changed"]}
    assert result.text.count("+ You are a thorough coding agent.") == 1
    assert result.runs["test_one"]["findings"][0]["path"] == "system[0]"

    project.replay("--snapshot-update").assert_outcomes(passed=2)
    assert project.replay().ret == 0
    [changed] = [data for name, data in project.stored().items() if before[name] != data]
    assert b"a thorough coding" in changed


def test_a_fall_in_the_hit_rate_fails_and_a_small_move_leaves_the_files_alone(project):
    project.tests(TWO_TESTS)
    project.record()
    snapshots = project.files("*.prompt")
    project.edit("agent.py", '" * 40', '" * 41')
    project.replay("--snapshot-update").assert_outcomes(passed=2)
    assert project.files("*.prompt") == snapshots

    project.edit("agent.py", '" * 41', '" * 400')
    longer = project.replay()
    assert (longer.ret, "recording-drift" in longer.text) == (0, True)

    project.edit("agent.py", '"cache_control": {"type": "ephemeral"},', "")
    project.settings("rules = {uncached-history = 'off'}")
    assert list(project.replay().errors.values()) == [["layer-changed", "hit-rate-dropped"]] * 2
    project.replay("--snapshot-update")
    assert project.replay().ret == 0


def test_syrupy_never_takes_our_snapshots_for_unused(project):
    project.tests(TWO_TESTS + "\n    def test_own(snapshot):\n        assert snapshot == 1\n")
    project.record("--snapshot-update")
    snapshots = project.files("*.prompt")
    assert len(project.files("test_*.prompt")) == 2
    assert project.pytest().ret == 0
    project.edit("test_agent.py", 'Agent().run("another task")', "assert False")
    for arguments in (("--snapshot-update",), ("--agent-replay", "--snapshot-update", "-k", "own or one")):
        assert " unused" not in project.pytest("--agent-replay-probe=never", *arguments).stdout.str()
    assert project.files("*.prompt") == snapshots


def test_files_hold_in_another_folder_and_time_zone_and_with_windows_line_endings(project, monkeypatch):
    project.settings("""
        layers = [
          {name = "base", scope = "global"},
          {name = "memory", scope = "project", starts_with = "# Memory"},
          {name = "context", scope = "session"},
        ]
    """)
    project.tests(r"""
        import datetime, pathlib
        def test_layers():
            agent, here, now = Agent(), pathlib.Path(__file__).parent, datetime.datetime.now()
            agent.system = lambda: [text(RULES + "odd \r\n\u200b \n\n"), text(f"# Memory\nIn {here}/src", True), text(f"{now:%c}")]
            agent.result = lambda call: f"{here}/a.py at {datetime.datetime.now():%A %H:%M %Z}"
            agent.run()
    """)
    project.record().assert_outcomes(passed=1)
    snapshot = b"".join(project.files("*.prompt").values()).decode()
    assert "- system[1]\n  | # Memory\n  | In <root>/src\n" in snapshot
    assert "## context (session)\n- system[2]\n\n" in snapshot
    assert "odd <U+000D>\n  | <U+200B><U+0020>\n" in snapshot

    moved = shutil.copytree(project.path, project.path.parent / f"{project.path.name}-moved")
    for path in [*moved.rglob("*.json"), *moved.rglob("*.prompt"), moved / "pyproject.toml"]:
        if path.suffix != ".toml":
            path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    monkeypatch.setenv("TZ", "Pacific/Kiritimati")
    monkeypatch.chdir(moved)
    result = project.replay()
    assert (result.ret, result.runs["test_layers"]["findings"]) == (0, [])


def test_a_damaged_snapshot_is_named_and_a_newer_one_is_never_replaced(project):
    damages = {
        "cut": (lambda data: data[:-40], "cut short"),
        "merged": (lambda data: data.replace(b"## system", b"<<<<<<< HEAD\n## system"), "merge-conflict"),
        "pointer": (lambda _: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        "baseline": (lambda data: data.replace(b" read,", b" red,"), "header is damaged"),
        "newer": (lambda data: data.replace(b"format 2", b"format 3"), "newer than"),
    }
    project.tests(f"@pytest.mark.parametrize('n', {list(damages)})\ndef test(n): Agent().run()")
    project.record()
    for name, (damage, _) in damages.items():
        path = project.path / f"__snapshots__/test_agent/test[{name}].prompt"
        path.write_bytes(damage(path.read_bytes()))
    result = project.replay()
    for name, (_, words) in damages.items():
        [finding] = result.runs[f"test[{name}]"]["findings"]
        assert f"test[{name}].prompt" in finding["message"]
        assert words in finding["message"]
    assert project.replay("--snapshot-update").errors == {"test[newer]": ["file-unusable"]}


def test_any_test_id_gets_files_of_its_own(project):
    ids = ["a", "A", "../../up", "a/b", "a_b", "é" * 300, "é" * 300 + "x", "con:*?", ""]
    project.tests(f"@pytest.mark.parametrize('n', {ids})\ndef test(n): Agent().run(f'task {{n}}')")
    project.record("-n2").assert_outcomes(passed=len(ids))
    names = project.files("*.json") | project.files("test*.prompt")
    assert len({name.lower() for name in names}) == 2 * len(ids)
    assert all(name.count("/") == 2 and name.isascii() and len(name) < 130 for name in names)
    result = project.replay()
    assert result.ret == 0
    assert "gone" not in result.text


def test_root_in_a_snapshot_stands_for_a_folder_above_the_test_and_for_nothing_else(project, monkeypatch):
    source = """
        import os
        def test():
            agent = Agent()
            agent.system = lambda: [text(f"Write under {os.environ['FOLDER']}\\n{RULES}", True)]
            agent.run()
    """
    project.write("tests/agent.py", (project.path / "agent.py").read_text())
    project.tests(source, "tests/test_agent.py")
    monkeypatch.setenv("FOLDER", f"{project.path}/tests/out")
    project.record()
    [layer] = project.files("system-*.prompt")
    project.edit(layer, "<root>/tests/out", "<root>/out")  # another rootdir's
    assert project.replay().ret == 0
    for folder in (f"{project.path}/src/out", "anywhere/out"):
        monkeypatch.setenv("FOLDER", folder)
        assert project.replay().errors == {"test": ["layer-changed"]}


SHORT = """
    import os
    def test():
        agent, change = Agent(), os.environ.get("CHANGE")
        agent.system, agent.tools = lambda: [text("Be brief.")], lambda: TOOLS[:1]
        agent.model = "claude-opus-4-8" if change == "model" else MODEL
        marker = {"markers": None, "lifetime": {"type": "ephemeral", "ttl": "1h"}}.get(change, {"type": "ephemeral"})
        agent.aside("Hello", cache_control=marker)
"""


@pytest.mark.parametrize(
    ("change", "excerpt"),
    [
        ("model", ["- claude-sonnet-4-6", "+ claude-opus-4-8"]),
        ("markers", ["- the newest message: 5 minutes", "+ none"]),
        ("lifetime", ["- the newest message: 5 minutes", "+ the newest message: 1 hour"]),
    ],
)
def test_the_model_and_the_markers_are_watched_in_a_prompt_too_short_to_cache(project, monkeypatch, change, excerpt):
    project.tests(SHORT)
    project.record()
    monkeypatch.setenv("CHANGE", change)
    [finding] = project.replay().runs["test"]["findings"]
    assert (finding["rule"], finding["severity"], finding["excerpt"][1:]) == ("layer-changed", "error", excerpt)


def test_a_format_1_snapshot_gates_until_an_update_migrates_it(project):
    project.tests("""
        def test():
            agent = Agent()
            agent.system, agent.tools = lambda: [text("Be brief.")], list
            agent.aside("Hello")
    """)
    project.record()
    shutil.rmtree(project.path / "__snapshots__")
    project.write(
        "__snapshots__/test_agent/test.prompt",
        """\
        agentreplay snapshot, format 1
        test: test_agent.py::test
        probed: yes
        baseline: 0% of a possible 0% (27 tokens, 0 read, 0 written, 0 possible)

        # main

        ## system (global)
        - system[0]
          | Be brief.

        end of snapshot
        """,
    )
    assert project.replay().ret == 0
    project.edit("test_agent.py", "Be brief.", "Be short.")
    assert project.replay().errors == {"test": ["layer-changed"]}
    project.edit("test_agent.py", "Be short.", "Be brief.")
    project.replay("--snapshot-update")
    stored = b"".join(project.files("*.prompt").values())
    assert (b"format 1" in stored, b"(27 tokens," in stored, b"claude-sonnet-4-6" in stored) == (False, True, True)
    assert project.replay().ret == 0
