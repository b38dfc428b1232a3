"""The pytest entry point. It is loaded in every run of pytest, so the rest is imported only once a run needs it."""

from __future__ import annotations

import os
import sys
from collections.abc import Generator
from contextlib import nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from agentreplay.plugin.paths import SNAPSHOT_EXTENSION, Paths

if TYPE_CHECKING:
    from agentreplay.plugin.fixture import AgentReplay

PROBE_VARIABLE = "AGENTREPLAY_PROBE_JOB"


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("agentreplay", "prompt-cache checks for LLM agents").addoption
    add("--agent-replay", action="store_true", help="check every test that calls a model; none may leave this machine")
    add("--agent-replay-record", choices=("missing", "all"), help="record cassettes; the only mode that goes live")
    add("--agent-replay-fail-under", metavar="PERCENT", help="floor for the hit rate of the tests that ran")
    add(
        "--agent-replay-report",
        action="append",
        default=[],
        metavar="FORMAT:PATH",
        help="write a json, md or html report; repeatable",
    )
    add(
        "--agent-replay-probe",
        choices=("auto", "always", "never"),
        default="auto",
        help="when to rerun tests on another date and hash seed (default: when their shared layers are new or changed)",
    )
    add("--agent-replay-accept", metavar="REASON", help="accept today's findings, so that only new ones fail")
    add("--agent-replay-fake", action="store_true", help="the fake model answers every call that no cassette answers")
    add("--agent-replay-stretch", type=int, metavar="TURNS", help="also run each tool loop as a long session")
    add("--agent-replay-shard", action="store_true", help="leave the suite's gates to `agentreplay report`")
    add("--agent-replay-prune", action="store_true", help="delete the cassettes and snapshots of tests that are gone")


def asked_for(options: Any) -> bool:
    """A gate or a report that checked nothing would mislead, so each of these options implies `--agent-replay`."""
    names = ("", "_record", "_fail_under", "_report", "_shard", "_prune", "_fake")
    given = any(getattr(options, f"agent_replay{name}") for name in names)
    valued = options.agent_replay_accept is not None or options.agent_replay_stretch is not None
    return given or valued or PROBE_VARIABLE in os.environ


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest may make a client, or read the date, as it is imported."""
    if asked_for(early_config.known_args_namespace):
        _engage(early_config, early_config.known_args_namespace)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "agent_replay(fail_under=, min_efficiency=, cassette=, layers=, clock_step=, probe=, allow=): replay and check",
    )
    if hasattr(config.option, "ignore_file_extensions"):  # or syrupy takes our snapshots for unused ones of its own
        config.option.ignore_file_extensions = [*(config.option.ignore_file_extensions or ()), SNAPSHOT_EXTENSION]
    if asked_for(config.option):
        _engage(config, config.option)
    config.pluginmanager.register(_Standby(config), "agentreplay-standby")


@pytest.fixture
def agent_replay(request: pytest.FixtureRequest) -> AgentReplay:
    """Declare forks and allowances, fake the model, move the clock, and read this test's result."""
    fixture: AgentReplay = _engage(request.config, request.config.option).fixture()
    return fixture


def _engage(config: pytest.Config, options: Any) -> Any:
    """Loads and starts the rest of the plugin, once. Returns its hooks."""
    if not config.pluginmanager.has_plugin("agentreplay-hooks"):
        # pytest would rewrite our asserts, which means compiling every module anew wherever bytecode is not written.
        finders: list[Any] = sys.meta_path[:]
        sys.meta_path[:] = [finder for finder in finders if finder is not config.pluginmanager.rewrite_hook]
        try:
            from agentreplay.plugin.startup import start
        finally:
            sys.meta_path[:] = finders
        start(config, options)
    return config.pluginmanager.get_plugin("agentreplay-hooks")


class _Standby:
    """Without the flag, the plugin wakes for a test that is marked, uses the fixture or has a cassette."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._paths = Paths(config)
        self._reports: list[pytest.TestReport] = []

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        if isinstance(collector, pytest.Module) and (
            any(self._paths.cassettes_of(collector.path)) or fakes(collector.path)
        ):
            _engage(self._config, self._config.option)
        credentials = self._config.pluginmanager.get_plugin("agentreplay-credentials")
        with credentials.collecting(collector) if credentials else nullcontext():
            return (yield)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if any(map(wants_replay, session.items)):
            _engage(self._config, self._config.option)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """An xdist controller collects nothing, so it first hears of a checked test from a worker's report."""
        if hasattr(report, "agentreplay"):
            self._reports.append(report)
            _engage(self._config, self._config.option)
            self._hold_junit()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        self._hold_junit()
        try:
            return (yield)
        finally:
            if controller := self._config.pluginmanager.get_plugin("agentreplay-controller"):
                controller.conclude(session, self._reports, sys.exception())

    def _hold_junit(self) -> None:
        if controller := self._config.pluginmanager.get_plugin("agentreplay-controller"):
            controller.junit.hold()


@cache
def fakes(module: Path) -> bool:
    """Whether it may call `agent_replay.fake`. A client that is made before that call needs a key already."""
    with suppress(OSError):
        return b"agent_replay.fake(" in module.read_bytes()
    return False


def wants_replay(item: pytest.Item) -> bool:
    return bool(item.get_closest_marker("agent_replay")) or "agent_replay" in getattr(item, "fixturenames", ())
