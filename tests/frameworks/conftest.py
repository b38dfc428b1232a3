from pathlib import Path

import pytest

from tests.frameworks.platforms import Platforms
from tests.plugin.conftest import project  # noqa: F401

SUITES = Path(__file__).with_name("suites")


@pytest.fixture
def server():
    with Platforms() as running:
        yield running


@pytest.fixture
def suite(project, monkeypatch):  # noqa: F811
    """Makes one of `suites/` the project's tests."""
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p no:cassetter -p no:recording")  # they cannot be loaded together
    monkeypatch.setenv("STANDIN_URL", project.server.url)
    # Whatever a faulty hook let through would end at the stand-in, where it is seen.
    for name in ("HTTP_PROXY", "HTTPS_PROXY"):
        monkeypatch.setenv(name, project.server.url)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    project.write("drivers.py", (SUITES / "drivers.py").read_text())

    def use(name):
        project.write("test_suite.py", (SUITES / f"{name}.py").read_text())
        return project

    return use


@pytest.fixture
def prove(project, monkeypatch):  # noqa: F811
    """After recording: every test replays with a warm cache, and fails by the right rule once its prompt leaks."""

    def replay_healthy_and_broken(tests, *arguments):
        healthy = project.replay(*arguments)
        healthy.assert_outcomes(passed=tests)
        assert [(run["hit_rate"] > 0.4, len(run["requests"])) for run in healthy.runs.values()] == [(True, 3)] * tests
        assert [finding for run in healthy.runs.values() for finding in run["findings"]] == []
        with monkeypatch.context() as patch:
            patch.setenv("LEAK", "time")
            broken = project.replay(*arguments)
        assert {name: rules[0] for name, rules in broken.errors.items()} == dict.fromkeys(
            healthy.runs, "timestamp-leak"
        )
        return healthy

    return replay_healthy_and_broken
