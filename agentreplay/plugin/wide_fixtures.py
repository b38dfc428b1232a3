"""The set-up of fixtures that are wider than a function, and so belong to no one test."""

from __future__ import annotations

import inspect
from collections.abc import Generator
from contextlib import ExitStack, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from agentreplay.app.settings import MarkOptions
from agentreplay.core.errors import InputError
from agentreplay.intercept.clock import real
from agentreplay.intercept.clock.stepping import Clock
from agentreplay.intercept.frames import user_file
from agentreplay.intercept.router import Blocked
from agentreplay.plugin import credentials
from agentreplay.plugin.cassette_file import FixtureCassette
from agentreplay.plugin.invocation import Invocation
from agentreplay.plugin.recording import Recordings, responder_for
from agentreplay.report.findings import failure
from agentreplay.session.dispatcher import Dispatcher
from agentreplay.session.log import RequestLog
from agentreplay.session.result import PendingResult
from agentreplay.session.session import Session

if TYPE_CHECKING:
    from agentreplay.probe.child import ProbeChild


class WideFixtures:
    """Each has a cassette and a run of its own, so it does not matter which test needs it first. It has the real
    clock, since tests with any recorded time, or none, may use what it makes."""

    def __init__(
        self, invocation: Invocation, dispatcher: Dispatcher, recordings: Recordings, probe: ProbeChild | None
    ) -> None:
        self._invocation, self._dispatcher, self._recordings, self._probe = invocation, dispatcher, recordings, probe
        self.results: dict[str, PendingResult] = {}
        self._dated: set[str] = set()
        """Those that have read the clock and given a value, such as a token."""

    def earliest_time_for(self, item: pytest.Item) -> float | None:
        """A test must not run before what its fixtures have made."""
        if self._dated.isdisjoint(getattr(item, "fixturenames", ())):
            return None
        return self._probe.instant if self._probe else real.now()

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any], request: Any) -> Generator[None, Any, Any]:
        if fixturedef.scope == "function":
            return (yield)
        dispatcher = self._dispatcher
        dispatcher.suspend_test(fixturedef)
        try:
            with ExitStack() as stack:
                clock = self._probe.outer_clock if self._probe else stack.enter_context(Clock.noting(self._root))
                clock.take_reads()
                value = yield from self._checked(fixturedef, request)
                if value is not None and clock.take_reads():
                    self._dated.add(fixturedef.argname)
                    dispatcher.catch_up(self._probe.instant if self._probe else real.now())
            return value
        finally:
            dispatcher.resume_test(fixturedef)
            fixturedef.addfinalizer(lambda: dispatcher.suspend_test(fixturedef))  # the last one added runs first

    def pytest_fixture_post_finalizer(self, fixturedef: pytest.FixtureDef[Any]) -> None:
        self._dispatcher.resume_test(fixturedef)

    @property
    def _root(self) -> Path:
        return self._invocation.paths.root

    def _checked(self, fixturedef: pytest.FixtureDef[Any], request: Any) -> Generator[None, Any, Any]:
        invocation = self._invocation
        cassette = FixtureCassette(_home(fixturedef, request, self._root), _name(request), invocation.paths)
        recorded = cassette.path.exists()
        if not (recorded or invocation.everything or self._dispatcher.in_test):
            return (yield)
        try:
            settings = invocation.settings_for(cassette.module.parent)
        except InputError:  # which each test that uses the fixture reports
            return (yield)
        recording = self._recordings.due(cassette, object())
        log, guard = RequestLog(settings), self._dispatcher.new_guard(settings)
        responder = responder_for(cassette, recording, guard.hosts, log, self._root)
        session = Session(responder, log, guard, Clock(self._root, settings.clock, None), self._root)
        if invocation.fake:
            session.fake()
        replayed = recorded and recording == "nothing"
        try:
            with (
                credentials.offline(invocation, cassette.path) if replayed else nullcontext(),
                self._dispatcher.hearing(session),
            ):
                value = yield
        except (Blocked, Exception) as error:
            session.raised(error)
            if not session.stopped:
                raise
            value = None
        if not session.empty:
            self._conclude(session, cassette)
        return value

    def _conclude(self, session: Session, cassette: FixtureCassette) -> None:
        run, _ = session.assess(cassette.run_name, MarkOptions.parse({}, ""), completed=True, final=True)
        result = self.results[cassette.run_name] = PendingResult(test=cassette.run_name, run=run)
        result.recorded = session.has_news and not session.stopped and cassette.save(session)
        self._invocation.give_acceptance(result, cassette.module, [cassette.title])
        result.run = session.secrets.in_run(result.acceptance.apply(result.run))
        if result.run.errors:
            pytest.fail(failure(result.run), pytrace=False)


def _home(fixturedef: pytest.FixtureDef[Any], request: Any, root: Path) -> Path:
    """The module that the cassette goes with. A module's fixture may send something else in each module."""
    if fixturedef.scope in ("module", "class"):
        return Path(request.node.path)
    code = getattr(inspect.unwrap(fixturedef.func), "__code__", None)
    file = Path(code.co_filename) if code else root
    return (
        file
        if file.suffix == ".py" and user_file(str(file), root) and file.is_relative_to(root)
        else root / "conftest.py"
    )


def _name(request: Any) -> str:
    name = f"{request.node.name}.{request.fixturename}" if request.scope == "class" else request.fixturename
    return f"{name}[{request.param_index}]" if hasattr(request, "param") else str(name)
