"""A suite that brings its own responses gets every check, and nothing of it changes."""

from pathlib import Path

import pytest

from tests import standin
from tests.frameworks import platforms


def assert_watched_and_probed(project, prove, monkeypatch, tests):
    healthy = prove(tests)
    assert {run["mode"] for run in healthy.runs.values()} == {"watched"}
    monkeypatch.setenv("LEAK", "date")  # the same on every turn, so only the probe can see it
    assert list(project.replay(probe="auto").errors.values()) == [["timestamp-leak"]] * tests
    assert project.files("test_*.json") == {}


@pytest.mark.parametrize(("plugin", "other", "tests"), [("recording", "cassetter", 16), ("cassetter", "recording", 10)])
def test_another_recorders_cassettes(suite, prove, monkeypatch, plugin, other, tests):
    project = suite("recorders")
    monkeypatch.setenv("PYTEST_ADDOPTS", f"-p no:{other}")
    monkeypatch.setenv("RECORDER", plugin)
    project.pytest("--record-mode=once").assert_outcomes(passed=tests)
    theirs = project.files("*.yaml")
    assert_watched_and_probed(project, prove, monkeypatch, tests)

    monkeypatch.delenv("LEAK")
    project.server.seen.clear()
    project.record().assert_outcomes(passed=tests)
    assert (project.files("*.yaml"), project.files("test_*.json"), project.server.seen) == (theirs, {}, [])

    for name in theirs:
        (project.path / name).unlink()
    assert list(project.replay("--record-mode=once").errors.values()) == [["cassette-missing"]] * tests


def test_a_suite_keeps_the_cloud_settings_that_it_makes_for_itself(suite):
    project = suite("clients")
    project.write("conftest.py", "import os\nos.environ.setdefault('AWS_ACCESS_KEY_ID', 'testing')")
    project.write("test_suite.py", "import os\ndef test(): assert os.environ['AWS_ACCESS_KEY_ID'] == 'testing'")
    project.replay().assert_outcomes(passed=1)


def test_mocks_and_a_server_in_the_same_process(suite, prove, monkeypatch):
    project = suite("mocks")
    for module in (standin, platforms):
        path = Path(module.__file__)
        project.write(path.name, path.read_text().replace("tests.standin", "standin"))
    assert_watched_and_probed(project, prove, monkeypatch, 11)
