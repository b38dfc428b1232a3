"""The hooks around each test, in whichever process runs it."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from warnings import WarningMessage

import pytest
from _pytest.runner import runtestprotocol

from agentreplay.core.errors import InputError
from agentreplay.intercept.router import Blocked
from agentreplay.plugin import wants_replay
from agentreplay.plugin.cassette_file import ItemCassette
from agentreplay.plugin.fixture import AgentReplay
from agentreplay.plugin.invocation import Invocation
from agentreplay.plugin.item import SECRET_WAS_REPLACED, CheckedItem
from agentreplay.plugin.marks import read_marks
from agentreplay.plugin.recording import Recording, Recordings
from agentreplay.plugin.reporting.failures import add_remark, redact_report
from agentreplay.plugin.reporting.tags import Tag
from agentreplay.plugin.wide_fixtures import WideFixtures
from agentreplay.report.findings import failure
from agentreplay.session.dispatcher import Dispatcher

if TYPE_CHECKING:
    from agentreplay.probe.child import ProbeChild

Wrapper = Generator[None, Any, Any]


class Hooks:
    """Opens a session for each test that is checked, and turns what it finds into the test's failure."""

    def __init__(
        self,
        config: pytest.Config,
        invocation: Invocation,
        dispatcher: Dispatcher,
        recordings: Recordings,
        fixtures: WideFixtures,
        probe: ProbeChild | None,
    ) -> None:
        self._invocation, self._dispatcher, self._probe = invocation, dispatcher, probe
        self._test: CheckedItem | None = None
        self._failed_by_us = False
        self._recordings, self._fixtures = recordings, fixtures
        self._again: tuple[Recording, str | None] | None = None
        """What to record in this run of a test that has just run, and why all of it."""
        config.add_cleanup(lambda: self._test.close() if self._test else None)  # an interrupt skips teardown

    def fixture(self) -> AgentReplay:
        if self._test is None:
            pytest.fail("name `agent_replay` as an argument, or mark the test with it", pytrace=False)
        return AgentReplay(self._test)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        """`--agent-replay-record=missing` replays a test first. Only if that shows its cassette to be stale is it run
        again, on the real clock and with the real key, which a live call needs from the start."""
        if self._invocation.record != "missing":
            return None
        cassette = ItemCassette(item, self._invocation.paths.cassette_name(item), self._invocation.paths)
        if self._recordings.due(cassette, item) != "new calls":
            return None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        reports = runtestprotocol(item, log=False, nextitem=nextitem)
        if self._test and self._test.is_stale:
            self._again = "new calls", None
            reports = _run_afresh(item, nextitem)
        if self._test and (obstacle := self._test.session.obstacle):
            self._again = "everything", obstacle
            reports = _run_afresh(item, nextitem)
        self._again = None
        for report in reports:
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Wrapper:
        invocation = self._invocation
        last_attempt = self._test if self._test and self._test.item is item else None  # as a rerun plugin makes them
        last_attempt = None if self._again else last_attempt
        self._test, self._failed_by_us = None, False
        try:
            (options, allowances), settings = read_marks(item), invocation.settings_for(item.path.parent)
        except InputError as error:
            pytest.fail(f"agentreplay: {error}", pytrace=False)
        cassette = ItemCassette(item, options.cassette, invocation.paths)
        due = self._recordings.due(cassette, item)
        recording, obstacle = self._again or ("nothing" if due == "new calls" else due, None)
        if invocation.everything or wants_replay(item) or cassette.path.exists():
            self._test = CheckedItem(
                item,
                options,
                settings,
                cassette,
                invocation,
                self._dispatcher,
                recording=recording,
                obstacle=obstacle,
                probe=self._probe,
                last_attempt=last_attempt,
            )
            if instant := self._fixtures.earliest_time_for(item):
                self._dispatcher.catch_up(instant)
            for allowance in allowances:
                self._test.session.allow(allowance)
        with self._running_fixtures():
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Wrapper:
        """Fails a test that passed but has errors, and one that had a call blocked. Any other failure is its own."""
        if (test := self._test) is None:
            return (yield)
        try:
            with self._dispatcher.children.interrupts.allowed():
                returned = yield
        except BaseException as error:
            if not (test.broke_earlier and isinstance(error, pytest.skip.Exception | pytest.xfail.Exception)):
                test.mark_incomplete()
                if isinstance(error, Exception) and not item.get_closest_marker("xfail"):
                    test.session.raised(error)
                if isinstance(error, KeyboardInterrupt | pytest.exit.Exception) or not test.session.stopped:
                    raise
            returned = None  # the break or the blocked call is reported in its place
        if getattr(item, "_excinfo", None):  # a unittest case keeps its failure aside
            test.mark_incomplete()
            if test.session.stopped:
                del item._excinfo[:]  # type: ignore[attr-defined]
        if test.relevant and (test.completed or test.session.stopped) and (run := test.result().run).errors:
            self._failed_by_us = True
            pytest.fail(failure(run), pytrace=False)
        return returned

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self) -> Wrapper:
        if (test := self._test) is None:
            return (yield)
        test.session.begin_teardown()
        try:
            with self._running_fixtures():
                return (yield)
        finally:
            test.close()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Wrapper:
        """The result is attached to the teardown report, which xdist sends from a worker to the controller."""
        report = yield
        if (test := self._test) is None:
            return report
        last, result = call.when == "teardown", None
        gave_up = report.skipped and call.when == "setup"
        if (gave_up or report.failed) and not last and not self._failed_by_us:
            test.mark_incomplete()
        if test.relevant:
            redact_report(report, test.session.secrets.hide)
            if report.failed and test.may_miss_a_secret():
                add_remark(report, SECRET_WAS_REPLACED)
            result = test.finish() if last else None
            Tag(item=f"{os.getpid()}-{id(test.item)}", ours=self._failed_by_us, result=result).put_on(report)
        if last and self._probe:
            self._probe.end_test(test.name, result)
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_warning_recorded(self, warning_message: WarningMessage, when: str) -> None:
        if when == "runtest" and (test := self._test) and test.relevant:
            text = str(warning_message.message)
            if (hidden := test.session.secrets.hide(text)) != text:
                warning_message.message = hidden

    @contextmanager
    def _running_fixtures(self) -> Iterator[None]:
        """A call that is blocked in a fixture, or that lacks a key there, fails the test with the full finding."""
        try:
            with self._dispatcher.children.interrupts.allowed():
                yield
        except (Blocked, Exception) as error:
            if self._test is None or (self._test.session.stopped and not isinstance(error, Blocked)):
                raise
            self._test.session.raised(error)
            if not self._test.session.stopped:
                raise
            self._test.mark_incomplete()
            self._failed_by_us = True
            raise pytest.fail.Exception(failure(self._test.result().run), pytrace=False) from None


def _run_afresh(item: pytest.Item, nextitem: pytest.Item | None) -> list[pytest.TestReport]:
    """With new wider fixtures too, since what the last attempt left in them would be recorded."""
    pytest.CallInfo.from_call(lambda: item.session._setupstate.teardown_exact(None), "teardown")
    return runtestprotocol(item, log=False, nextitem=nextitem)
