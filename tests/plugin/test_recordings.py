"""No recording is lost: pruning deletes only what the run has shown to be unused, and a recording can be resumed."""

import shutil

import pytest

ONE = "def test_one(): Agent().run()\n"
TWO = ONE + "def test_two(): Agent().run('another task')\n"


def pruned(project, *arguments):
    before = project.stored()
    result = project.replay("--agent-replay-prune", *arguments)
    return sorted(before.keys() - project.stored().keys()), result.text


@pytest.mark.parametrize("arguments", [(), ("-n2",)])
def test_pruning_deletes_our_files_of_tests_that_are_gone(project, arguments):
    project.tests(TWO)
    for name in ("test_deleted", "test_skipped"):
        project.tests(f"def {name}(): Agent().run()", f"{name}.py")
    project.record()
    project.write("cassettes/test_agent/theirs.json", '{"interactions": []}')
    project.write("__snapshots__/test_agent/theirs.prompt", "Someone else's")
    (project.path / "test_deleted.py").unlink()
    project.write("test_skipped.py", "import pytest\npytest.importorskip('not_installed')")
    project.tests(ONE)

    assert "4 files of tests that are gone" in project.replay(*arguments).text
    assert pruned(project, "test_agent.py::test_one", *arguments)[0] == []
    assert pruned(project, *arguments)[0] == [
        "__snapshots__/test_agent/test_two.prompt",
        "__snapshots__/test_deleted/test_deleted.prompt",
        "cassettes/test_agent/test_two.json",
        "cassettes/test_deleted/test_deleted.json",
    ]


def test_pruning_keeps_what_a_renamed_test_or_module_may_need(project):
    project.tests(TWO, "tests/a/test_a.py")
    project.tests(ONE, "tests/b/test_b.py")
    project.record()

    for old in ("tests/a/test_a.py", "cassettes/tests/a/test_a", "tests/a/__snapshots__/test_a"):
        (project.path / old).rename(project.path / old.replace("test_a", "test_moved"))
    assert pruned(project, "tests/b")[0] == []

    project.edit("tests/b/test_b.py", "test_one", "test_first")
    gone, text = pruned(project)
    assert gone == []
    assert "git mv cassettes/tests/b/test_b/test_one.json cassettes/tests/b/test_b/test_first.json" in text
    assert "test_one.json: it may belong to tests/b/test_b.py::test_first" in text
    assert pruned(project, "-k", "not first")[0] == []

    project.tests("import sys\nif sys.platform == 'plan9':\n    " + ONE, "tests/b/test_b.py")
    assert pruned(project)[0] == []
    project.tests(ONE, "tests/c/test_c.py")
    shutil.rmtree(project.path / "tests/b/__snapshots__")
    (project.path / "tests/b/test_b.py").unlink()
    assert pruned(project, "tests/a", "tests/b")[0] == []


def test_pruning_keeps_a_nested_projects_files_and_a_cassette_that_a_skipped_module_shares(project, monkeypatch):
    shared = "@pytest.mark.agent_replay(cassette='shared/loop')\n"
    project.tests(ONE, "tests/test_kept.py")
    project.tests(shared + "def test_first(): Agent().run()", "tests/test_first.py")
    project.tests(
        "import os\n'GPU' in os.environ or pytest.skip(allow_module_level=True)\n" + shared + ONE, "tests/test_gpu.py"
    )
    project.write("packages/a/pyproject.toml", "")
    project.tests(ONE, "packages/a/tests/test_a.py")
    with monkeypatch.context() as patch:
        patch.setenv("GPU", "1")
        assert project.record(mode="missing").ret == 0
    (project.path / "tests/test_first.py").unlink()
    gone, text = pruned(project, "tests")
    assert gone == ["tests/__snapshots__/test_first/test_first.prompt"]
    assert "was not collected, and may share it" in text


def test_an_interrupted_recording_resumes_and_its_partial_files_are_cleared(project):
    project.tests(TWO + "def test_three():\n    import os\n    os.fsync = lambda _: os._exit(1)\n    Agent().run()")
    project.record(mode="missing")
    assert (len(project.stored()), len(project.files(".*.partial"))) == (2, 1)

    project.edit("test_agent.py", "os.fsync = ", "")
    project.server.seen.clear()
    assert project.record(mode="missing").ret == 0
    assert (len(project.stored()), project.files(".*.partial"), len(project.server.seen)) == (3 + 3 + 4, {}, 3)
    assert project.replay().ret == 0


def test_pruning_keeps_the_files_of_tests_that_another_job_collects(project, monkeypatch):
    shared = "@pytest.mark.agent_replay(cassette='shared/loop')\n" + ONE
    project.write("pyproject.toml", "[tool.pytest.ini_options]\ntestpaths = ['tests']\npythonpath = ['.']")
    project.tests(shared, "tests/test_a.py")
    project.tests(shared, "nightly/test_b.py")
    source = """
        import os
        NIGHTLY = "NIGHTLY" in os.environ
        @pytest.mark.parametrize("size", ["small", "medium"] + ["big"] * NIGHTLY)
        def test_size(size): Agent().run()
        class Contract:
            def test_loop(self): Agent().run()
        class TestLocal(Contract): pass
        if NIGHTLY:
            class TestGpu(Contract): pass
    """
    project.tests(source, "tests/test_c.py")
    monkeypatch.setenv("NIGHTLY", "1")
    project.record("tests", "nightly")
    monkeypatch.delenv("NIGHTLY")
    project.edit("tests/test_c.py", ', "medium"', "")
    (project.path / "tests/test_a.py").unlink()
    assert [name.rpartition("/")[2] for name in pruned(project)[0]] == [
        "test_size[medium].json",
        "test_size[medium].prompt",
    ]
