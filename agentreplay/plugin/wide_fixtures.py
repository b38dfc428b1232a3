"""The set-up of fixtures that are wider than a function, and so belong to no one test."""

from __future__ import annotations

import inspect
import os
import zlib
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
from agentreplay.session.snapshot_check import SnapshotCheck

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
        """Those that have read the clock and given a value or set a variable, such as a token."""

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
                environment = os.environ.copy()
                value = yield from self._checked(fixturedef, request)
                if clock.take_reads() and (value is not None or environment != os.environ):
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
        home = _home(fixturedef, request, self._root)
        cassette = FixtureCassette(home, _name(fixturedef, request, home), invocation.paths)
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
        invocation, paths = self._invocation, self._invocation.paths
        run, assessment = session.assess(cassette.run_name, MarkOptions.parse({}, ""), completed=True, final=True)
        result = self.results[cassette.run_name] = PendingResult(test=cassette.run_name, run=run)
        result.recorded = session.has_news and not session.stopped and cassette.save(session)
        invocation.give_acceptance(result, cassette.module, [cassette.title])
        check = SnapshotCheck(
            header=cassette.title,
            path=paths.fixture_snapshot(cassette.module, cassette.path),
            layers=invocation.layers_in(paths.layer_folder(cassette.module)),
            max_drop=session.settings.max_drop,
            update=invocation.update,
            recording=bool(invocation.record),
            probe="never",
        )
        if not self._probe:  # whose shifted clock would fail the fixture, and so hide its tests
            check.compare(result, assessment.layouts([paths.base(cassette.module), paths.root]), session.secrets.hide)
        result.path, result.layer_folder = str(check.path), str(check.layers.path)
        result.run = session.secrets.in_run(result.run)
        if result.run.errors and not self._probe:
            pytest.fail(failure(result.run), pytrace=False)


def _home(fixturedef: pytest.FixtureDef[Any], request: Any, root: Path) -> Path:
    """The module that the cassette goes with. A module's fixture may send something else in each module."""
    if fixturedef.scope in ("module", "class"):
        return Path(request.node.path)
    file = _defined_in(fixturedef)
    own = file.suffix == ".py" and user_file(str(file), root) and file.is_relative_to(root)
    return file if own else root / "conftest.py"


def _name(fixturedef: pytest.FixtureDef[Any], request: Any, home: Path) -> str:
    """It tells apart a fixture and one that it overrides, and each value of a parameter."""
    parts = [request.node.name] if fixturedef.scope == "class" else []
    parts += [file.stem] if (file := _defined_in(fixturedef)) != home else []
    name = ".".join([*parts, fixturedef.argname])
    if not hasattr(request, "param"):
        return name
    value = request.param_index if " at 0x" in repr(request.param) else request.param
    return f"{name}[{zlib.crc32(repr(value).encode()):08x}]"  # the value itself may be a secret


def _defined_in(fixturedef: pytest.FixtureDef[Any]) -> Path:
    code = getattr(inspect.unwrap(fixturedef.func), "__code__", None)
    return Path(code.co_filename if code else "")
