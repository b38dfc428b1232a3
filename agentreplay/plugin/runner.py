"""The hooks around each test, in whichever process runs it."""

from __future__ import annotations

import os
import threading
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pytest

from agentreplay.core.errors import InputError
from agentreplay.core.judge import relevel
from agentreplay.core.rules.unchecked import CASSETTE_MISSING, UNREADABLE_REQUEST
from agentreplay.core.verdict import Finding
from agentreplay.intercept.clients import CLIENTS
from agentreplay.intercept.credentials import environment, libraries
from agentreplay.intercept.patches import Patches
from agentreplay.intercept.router import Blocked, Router
from agentreplay.intercept.sockets import Sockets
from agentreplay.intercept.threads import Threads
from agentreplay.plugin import wants_replay
from agentreplay.plugin.cassette_file import CassetteFile
from agentreplay.plugin.children import IN_A_CHILD, WAY_OUT, Children
from agentreplay.plugin.failures import add_remark, redact_report
from agentreplay.plugin.fixture import AgentReplay
from agentreplay.plugin.guard import Guard, LateGuard, PlaceholderGuard
from agentreplay.plugin.project import Project
from agentreplay.plugin.results import Tag
from agentreplay.plugin.run import SECRET_WAS_REPLACED, ProbeClock, TestRun, marker_of
from agentreplay.report.findings import failure

Wrapper = Generator[None, Any, Any]


class Runner:
    def __init__(self, config: pytest.Config, project: Project) -> None:
        self.project = project
        self.probe: ProbeClock | None = None
        self.run: TestRun | None = None
        self.patches = Patches()  # never undone, since a thread or an exit hook may call a model after the run
        self._router = Router()
        self._sockets = Sockets(self._router, self.patches)
        self._threads = Threads(self.patches)
        self._children = Children(self._router, self.patches, self._terms_for_children, self._on_child_signal)
        for client in CLIENTS:
            client.install(self._router, self.patches)
        self.guard = (Guard if project.everything else PlaceholderGuard)(project, self._sockets)
        self._router.divert = self._guard_for_late_call
        self._between_tests()
        self._wide_fixtures: list[object] = []
        self._first_to_use: dict[Path, pytest.Item] = {}
        self._failed_by_children: set[str] = set()
        self._in_user_code = self._exiting = False

        session, self._collection = ExitStack(), ExitStack()
        session.callback(self._after_the_run)
        config.add_cleanup(session.close)
        config.add_cleanup(lambda: self.run.resources.close() if self.run else None)  # an interrupt skips teardown
        if project.everything and not project.record:
            session.enter_context(environment.placeholders(environment.model_keys()))
            # Cloud credentials serve more than models, so tests that are not replayed get theirs back.
            session.enter_context(self._collection).enter_context(libraries.stand_ins())

    def findings(self) -> list[Finding]:
        """About model calls that belong to no test."""
        self._read_childrens_notes()
        return relevel([*self.guard.obstacles, *self.guard.unjudged], self.project.settings.rules)

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Around the import of a module that has cassettes, which may make its client at once."""
        with ExitStack() as stack:
            if not self.project.record:
                stack.enter_context(environment.placeholders(environment.model_keys(), replace=False))
                stack.enter_context(environment.without_clouds())
            yield

    def fixture(self) -> AgentReplay:
        if self.run is None:
            pytest.fail("name `agent_replay` as an argument, or mark the test with it", pytrace=False)
        return AgentReplay(self.run)

    def pytest_collection_finish(self) -> None:
        self._collection.close()

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Wrapper:
        last_attempt = self.run if self.run and self.run.item is item else None  # as a rerun plugin makes them
        self.run = None
        try:
            marker, project = marker_of(item), self.project.of(item.path.parent)
        except InputError as error:
            pytest.fail(f"agentreplay: {error}", pytrace=False)
        cassette = CassetteFile(item, marker.cassette, project.locations)
        if project.everything or wants_replay(item) or cassette.path.exists():
            self.run = TestRun(item, project, marker, cassette, last_attempt)
            self.run.start(self._sockets, self.probe, record=self._due_for_recording(cassette, item))
            self._enter_test(self.run)
        with self._explaining_blocks(), self._interruptible():
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Wrapper:
        if (run := self.run) is None:
            return (yield)
        try:
            with self._interruptible():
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
            with self._explaining_blocks(), self._interruptible():
                return (yield)
        finally:
            self._wide_fixtures.clear()
            self._between_tests()
            run.owner.ended = True
            run.resources.close()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Wrapper:
        """The outcome rides on the teardown report, which crosses from an xdist worker to the controller."""
        report = yield
        if (run := self.run) is None:
            return report
        gave_up = report.skipped and call.when == "setup"
        if (gave_up or report.failed) and call.when != "teardown" and not run.judged:
            run.completed = False
        if run.relevant:
            redact_report(report, run.traffic.secrets.hide)
            if report.failed and run.may_miss_a_secret():
                add_remark(report, SECRET_WAS_REPLACED)
            outcome = run.finish() if call.when == "teardown" else None
            Tag(item=f"{os.getpid()}-{id(run.item)}", ours=run.judged, outcome=outcome).put_on(report)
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
        if self.run and (self._wide_fixtures or self._router.listener is self.run.traffic):
            self._wide_fixtures.append(fixture)
            self._router.listener = Guard(self.run.project, self._sockets, reports_to=self.run.traffic)
            self._threads.current = self._threads.run
            self.run.traffic.clock.stop()

    def _return_to_test(self, fixture: object) -> None:
        if self.run and fixture in self._wide_fixtures:
            self._wide_fixtures.remove(fixture)
            if not self._wide_fixtures:
                self._enter_test(self.run)
                self.run.traffic.clock.start()

    def _enter_test(self, run: TestRun) -> None:
        self._router.listener, self._threads.current = run.traffic, run.owner

    def _between_tests(self) -> None:
        self._router.listener = self.guard
        self._threads.current = self._threads.run if self.project.everything else None

    def _after_the_run(self) -> None:
        """A program that called `pytest.main` may go on to call a model. Nothing that the run left behind may."""
        self._router.listener = self._threads.current = None
        self._threads.run.ended = True
        if self.run:
            self.run.owner.ended = True
        self._children.close()
        # Unlike an `atexit` hook, this is called before Python waits for the threads that are left.
        threading._register_atexit(self._at_exit)  # type: ignore[attr-defined]

    def _at_exit(self) -> None:
        self._exiting = True
        os.environ.update(environment.model_keys())

    def _guard_for_late_call(self) -> Guard | None:
        owner = self._threads.run if self._exiting else self._threads.owner()
        return LateGuard(self.guard, owner.name) if owner and owner.ended else None

    def _terms_for_children(self) -> tuple[str, tuple[str, ...]] | None:
        guard = self._router.listener
        if not isinstance(guard, Guard) or isinstance(guard, PlaceholderGuard):
            return None
        served = (f"{host}:{port}" for port in self._sockets.served_ports() for host in ("127.0.0.1", "localhost"))
        return (self._threads.current or self._threads.run).name, (*guard.project.settings.watch_hosts, *served)

    def _on_child_signal(self) -> None:
        if self._in_user_code and (blocked := self._read_childrens_notes()):
            raise blocked

    def _read_childrens_notes(self) -> Blocked | None:
        guard, blocked = self._router.listener if isinstance(self._router.listener, Guard) else self.guard, None
        for note in self._children.notes():
            message = f"a model call to {note.url} was {'blocked' if note.blocked else 'not checked'}: {IN_A_CHILD}"
            if not note.blocked:
                guard.pass_over(UNREADABLE_REQUEST, message, WAY_OUT)
            elif note.starter not in self._failed_by_children:  # the other workers of one pool say the same
                blocked = guard.block(CASSETTE_MISSING, message, help=WAY_OUT)
                self._failed_by_children |= {note.starter} - {self._threads.run.name}
        return blocked

    @contextmanager
    def _interruptible(self) -> Iterator[None]:
        self._in_user_code = True
        try:
            yield
        finally:
            self._in_user_code = False
            self._read_childrens_notes()

    @contextmanager
    def _explaining_blocks(self) -> Iterator[None]:
        try:
            yield
        except Blocked:
            if self.run is None or not self.run.traffic.obstacles:
                raise
            self.run.completed, self.run.judged = False, True
            raise pytest.fail.Exception(failure(self.run.outcome().run), pytrace=False) from None
