"""The hooks around each test, in whichever process runs it."""

from __future__ import annotations

import threading
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pytest

from agentreplay.capture import credentials, signin
from agentreplay.capture.clients import CLIENTS
from agentreplay.capture.patches import Patches
from agentreplay.capture.sockets import Sockets
from agentreplay.capture.switchboard import Blocked, Switchboard
from agentreplay.core.errors import InputError
from agentreplay.plugin import wants_replay
from agentreplay.plugin.cassette_file import CassetteFile
from agentreplay.plugin.failures import JUDGED
from agentreplay.plugin.fixture import AgentReplay
from agentreplay.plugin.guard import Guard, PlaceholderGuard
from agentreplay.plugin.parcels import pack
from agentreplay.plugin.project import Project
from agentreplay.plugin.run import ProbeClock, TestRun, marker_of
from agentreplay.report.findings import failure

Wrapper = Generator[None, Any, Any]


class Runner:
    def __init__(self, config: pytest.Config, project: Project) -> None:
        self.project = project
        self.probe: ProbeClock | None = None
        self.run: TestRun | None = None
        self.patches = Patches()
        self._board = Switchboard()
        self._sockets = Sockets(self._board, self.patches)
        for client in CLIENTS:
            client.install(self._board, self.patches)
        self.guard = (Guard if project.everything else PlaceholderGuard)(project, self._sockets)
        self._board.listener = self.guard
        self._wide_fixtures: list[object] = []
        self._first_to_use: dict[Path, pytest.Item] = {}

        session, self._collection = ExitStack(), ExitStack()
        session.callback(self.patches.undo)
        session.callback(setattr, self._board, "listener", None)
        config.add_cleanup(session.close)
        config.add_cleanup(lambda: self.run.resources.close() if self.run else None)  # an interrupt skips teardown
        if project.everything and not project.record:
            session.enter_context(credentials.placeholders(credentials.MODEL_KEYS))
            # Cloud credentials serve more than models, so tests that are not replayed get theirs back.
            session.enter_context(self._collection).enter_context(signin.stand_ins())

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Around the import of a module that has cassettes, which may make its client at once."""
        with ExitStack() as stack:
            if not self.project.record:
                stack.enter_context(credentials.placeholders(credentials.MODEL_KEYS, replace=False))
                stack.enter_context(credentials.without_clouds())
            yield

    def fixture(self) -> AgentReplay:
        if self.run is None:
            pytest.fail("name `agent_replay` as an argument, or mark the test with it", pytrace=False)
        return AgentReplay(self.run)

    def pytest_collection_finish(self) -> None:
        self._collection.close()

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Wrapper:
        self.run = None
        try:
            marker = marker_of(item)
        except InputError as error:
            pytest.fail(f"agentreplay: {error}", pytrace=False)
        locations = self.project.locations
        cassette = CassetteFile(item, locations.cassette(item, marker.cassette), locations)
        if self.project.everything or wants_replay(item) or cassette.path.exists():
            self.run = TestRun(item, self.project, marker, cassette)
            self.run.start(self._sockets, self.probe, record=self._due_for_recording(cassette, item))
            self._board.listener = self.run.traffic
        with self._explaining_blocks():
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Wrapper:
        if (run := self.run) is None:
            return (yield)
        try:
            result = yield
        except BaseException as error:
            run.completed = False
            if isinstance(error, KeyboardInterrupt | pytest.exit.Exception) or not run.traffic.obstacles:
                raise
            result = None  # whatever the agent made of the blocked call, the block is the news
        if getattr(item, "_excinfo", None):  # a unittest case keeps its failure aside
            run.completed = False
            if run.traffic.obstacles:
                del item._excinfo[:]  # type: ignore[attr-defined]
        if run.relevant and (run.completed or run.traffic.obstacles) and (outcome := run.outcome()).run.errors:
            run.judged = True
            pytest.fail(failure(outcome.run), pytrace=False)
        return result

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self) -> Wrapper:
        if (run := self.run) is None:
            return (yield)
        run.traffic.tearing_down = True
        try:
            with self._explaining_blocks():
                return (yield)
        finally:
            self._wide_fixtures.clear()
            self._board.listener = self.guard
            run.resources.close()
            if isinstance(self.guard, PlaceholderGuard):
                self.guard.strays |= set(threading.enumerate()) - run.threads_before

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Wrapper:
        """The outcome rides on the teardown report, which crosses from an xdist worker to the controller."""
        report = yield
        if (run := self.run) is None:
            return report
        gave_up = report.skipped and call.when == "setup"
        if (gave_up or report.failed) and call.when != "teardown" and not run.judged:
            run.completed = False
        if run.relevant and call.when == "teardown":
            report.agentreplay = pack(run.finish())
        elif run.relevant:
            report.agentreplay = JUDGED if run.judged else ""
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Wrapper:
        """A wider fixture belongs to no one test, so it runs off the cassette and off the test's clock."""
        if fixturedef.scope == "function":
            return (yield)
        self._leave_test(fixturedef)
        try:
            return (yield)
        finally:
            self._return_to_test(fixturedef)
            fixturedef.addfinalizer(lambda: self._leave_test(fixturedef))  # the last one added is the first to run

    def pytest_fixture_post_finalizer(self, fixturedef: pytest.FixtureDef[Any]) -> None:
        self._return_to_test(fixturedef)

    def _due_for_recording(self, cassette: CassetteFile, item: pytest.Item) -> bool:
        """Of the tests that share a cassette, the first records it and the others replay it."""
        if not self.project.record:
            return False
        first = self._first_to_use.setdefault(cassette.path, item) is item
        return not cassette.path.exists() or (
            self.project.record == "all" and first and not cassette.from_newer_release
        )

    def _leave_test(self, fixture: object) -> None:
        if self.run and (self._wide_fixtures or self._board.listener is self.run.traffic):
            self._wide_fixtures.append(fixture)
            guard = Guard(self.project, self._sockets)
            guard.obstacles = self.run.traffic.obstacles
            self._board.listener = guard
            self.run.traffic.clock.stop()

    def _return_to_test(self, fixture: object) -> None:
        if self.run and fixture in self._wide_fixtures:
            self._wide_fixtures.remove(fixture)
            if not self._wide_fixtures:
                self._board.listener = self.run.traffic
                self.run.traffic.clock.start()

    @contextmanager
    def _explaining_blocks(self) -> Iterator[None]:
        try:
            yield
        except Blocked:
            if self.run is None or not self.run.traffic.obstacles:
                raise
            self.run.completed, self.run.judged = False, True
            raise pytest.fail.Exception(failure(self.run.outcome().run), pytrace=False) from None
