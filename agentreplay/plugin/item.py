"""One test from set-up to teardown: putting its session together, and getting its result."""

from __future__ import annotations

import zlib
from contextlib import ExitStack
from typing import TYPE_CHECKING

import pytest
from msgspec import structs

from agentreplay.app.settings import MarkOptions, Settings
from agentreplay.core.decide import Terms
from agentreplay.core.model.verdict import Run
from agentreplay.core.rules import RULES, unchecked, unstable
from agentreplay.core.rules.unchecked import CASSETTE_STALE
from agentreplay.core.snapshot import Layout, without_secrets
from agentreplay.intercept.clock.stepping import Clock
from agentreplay.plugin import credentials, fakes, wants_replay
from agentreplay.plugin.cassette_file import CassetteFile
from agentreplay.plugin.invocation import Invocation
from agentreplay.plugin.recording import Recording, responder_for
from agentreplay.session.dispatcher import Dispatcher
from agentreplay.session.fake.plan import plan_for
from agentreplay.session.log import RequestLog
from agentreplay.session.result import PendingResult
from agentreplay.session.session import Session
from agentreplay.session.snapshot_check import SnapshotCheck

if TYPE_CHECKING:
    from agentreplay.probe.child import ProbeChild
    from agentreplay.session.fake.model import FakeModel

SECRET_WAS_REPLACED = "a replayed response holds a placeholder such as `<secret-1>` where the real one held a secret"


class CheckedItem:
    """One attempt at a test. Its session hears the process's calls from construction until `close`."""

    def __init__(
        self,
        item: pytest.Item,
        options: MarkOptions,
        settings: Settings,
        cassette: CassetteFile,
        invocation: Invocation,
        dispatcher: Dispatcher,
        *,
        recording: Recording,
        obstacle: str | None,
        probe: ProbeChild | None,
        last_attempt: CheckedItem | None,
    ) -> None:
        self.item, self.paths = item, invocation.paths
        self.name = self.paths.test_name(item)
        self.completed = True
        """False once the test has failed or skipped itself."""
        self._options, self._cassette, self._invocation = options, cassette, invocation
        self._dispatcher, self._probe = dispatcher, probe
        self._earlier_break = last_attempt._break_to_inherit() if last_attempt else None
        self._cached: tuple[object, PendingResult] | None = None
        self._resources, self._obstacle = ExitStack(), obstacle
        self.session = self._new_session(settings, recording)
        if probe:
            probe.stretch(self.name, self.session)
        dispatcher.begin_test(self.name, self.session)

    @property
    def relevant(self) -> bool:
        """Otherwise the test runs and is reported as if the plugin were absent."""
        return not self.session.empty or self._options.gates or self.broke_earlier

    @property
    def broke_earlier(self) -> bool:
        """An attempt that a rerun plugin has superseded had a break."""
        return self._earlier_break is not None

    @property
    def is_stale(self) -> bool:
        """Its cassette lacks a call that it makes, or has one that it does not. With no call left, only the user can
        say whether the recording may go."""
        run = self.result().run
        return bool(run.requests) and any(error.rule == CASSETTE_STALE.id for error in run.errors)

    def fake(self) -> FakeModel:
        self._resources.enter_context(credentials.for_fake_model())
        self.session.clock.freeze(self.session.step)
        return self.session.fake()

    def serve(self) -> str:
        """Starts a loopback endpoint that lasts until the test ends, and returns its URL."""
        from agentreplay.session.endpoint import serving

        if not (self.session.goes_live or self._cassette.path.exists()):  # so that the child gets as far as a call
            self._resources.enter_context(credentials.for_fake_model())
        return self._resources.enter_context(serving(self.session, self._dispatcher.router))

    def mark_incomplete(self) -> None:
        self.completed = False

    def close(self) -> None:
        self._dispatcher.end_test()
        self._resources.close()

    def so_far(self) -> Run:
        """The redacted result in the middle of the test."""
        run, _ = self.session.assess(self._run_name(), self._options, completed=True, final=False)
        return self.session.secrets.in_run(run)

    def result(self) -> PendingResult:
        """Asked for when the body ends and again after teardown. It is worked out anew only if something changed."""
        final = self.session.final
        state = self.session.revision, self.completed, final
        if self._cached is None or self._cached[0] != state:
            self._cached = state, self._judge(final)
        return self._cached[1]

    def finish(self) -> PendingResult:
        """The result after teardown. A recording is saved only if the test itself passed."""
        session, name, notice, recorded = self.session, self.result().run.name, None, False
        if session.has_news:
            if self.completed and not session.stopped:
                recorded = self._cassette.save(session)
                notice = (
                    self._obstacle
                    and f"{name} was recorded again whole: a new call cannot be added, since {self._obstacle}"
                )
            else:
                notice = f"{name} was not recorded: the test did not pass"
        elif self.may_miss_a_secret():
            notice = f"{name} failed, and {SECRET_WAS_REPLACED}"
        project = "" if session.settings == self._invocation.settings else str(self.paths.base(self.item.path))
        return structs.replace(self.result(), notice=notice, recorded=recorded, project=project)

    def may_miss_a_secret(self) -> bool:
        """The test failed by itself after a redacted response, so the redaction may be the cause."""
        return not (self.completed or self.session.stopped) and self.session.gave_a_placeholder()

    def _new_session(self, settings: Settings, recording: Recording) -> Session:
        item, cassette, invocation, root = self.item, self._cassette, self._invocation, self.paths.root
        replay = cassette.path.exists()
        if recording == "nothing" and (replay or invocation.fake or wants_replay(item)):
            self._resources.enter_context(credentials.offline(invocation, cassette.path if replay else None))
        if wants_replay(item) and any(map(fakes, [item.path, *(at / "conftest.py" for at in item.path.parents)])):
            self._resources.enter_context(credentials.for_fake_model())
        log, guard = RequestLog(settings), self._dispatcher.new_guard(settings)
        responder = responder_for(cassette, recording, guard.hosts, log, root)
        step = settings.clock_step if self._options.clock_step is None else self._options.clock_step
        if self._probe:
            clock = self._probe.begin_test(responder.instant, step)
        else:
            clock = Clock(root, settings.clock, responder.instant, step)
        session = Session(responder, log, guard, clock, root)
        session.step = step
        if invocation.fake:
            session.fake()
        return session

    def _agent(self, layouts: list[Layout]) -> str:
        """Two agents may have one prompt and differ in the code that keeps their history."""
        module = getattr(getattr(self.item, "module", None), "__name__", "")
        callers = sorted({caller for caller in self.session.callers if not caller.startswith(f"{module}:")})
        return str(zlib.crc32(repr([callers, [layout.stored() for layout in layouts]]).encode(errors="replace")))

    def _run_name(self) -> str:
        """A node id lacks the folder of a module outside the rootdir, so it would not tell two such tests apart."""
        return self.item.nodeid if self.item.path.is_relative_to(self.item.config.rootpath) else self.name

    def _break_to_inherit(self) -> PendingResult | None:
        """A rerun cannot clear a break: one that shows only on a cold start is still real."""
        result = self.result() if self.relevant else None
        broken = result and any(RULES[error.rule] not in unchecked.RULES for error in result.run.errors)
        return result if broken else self._earlier_break

    def _judge(self, final: bool) -> PendingResult:
        item, paths, secrets = self.item, self.paths, self.session.secrets
        folders = paths.base(item.path), paths.root
        run, assessment = self.session.assess(self._run_name(), self._options, completed=self.completed, final=final)
        layouts = assessment.layouts(folders)
        run.location = f"{paths.show(item.path)}:{(item.location[1] or 0) + 1}"
        if self._earlier_break and not run.errors:
            return PendingResult(test=self.name, run=structs.replace(self._earlier_break.run, completed=run.completed))
        result = PendingResult(test=self.name, run=run)
        if self._probe:
            result.layouts, renamed = without_secrets(layouts, secrets.hide)
            result.secrets = {renamed[old]: n for old, n in secrets.redactor.checksums().items() if old in renamed}
        else:
            self._set_terms(result)
            if self._invocation.stretch and self._options.probe and run.mode != "watched":
                result.plan, result.agent = plan_for(assessment.trace), self._agent(layouts)
            if final:
                self._against_snapshot(result, layouts)
            else:
                result.run = result.acceptance.apply(result.run)
        result.run = secrets.in_run(result.run)
        return result

    def _set_terms(self, result: PendingResult) -> None:
        """What the user has allowed or accepted, for the findings so far and for those of the probe."""
        varying = (each for each in self.session.allowances if RULES[each.rule] in unstable.RULES)
        result.terms = Terms(self.session.settings.rules, [structs.replace(each, optional=True) for each in varying])
        usual, plain = self.paths.names_in_project(self.item)
        names = [usual, plain] if self.session.secrets.in_name(usual) == usual else [plain]
        self._invocation.give_acceptance(result, self.item.path, names)

    def _against_snapshot(self, result: PendingResult, layouts: list[Layout]) -> None:
        item, paths, invocation = self.item, self.paths, self._invocation
        # An entry is dropped only once the probe has looked for it again.
        renewing = (invocation.accept or invocation.prune) and result.acceptance.for_the_probe(result.run)
        probe = "always" if renewing and invocation.probe == "auto" else invocation.probe
        check = SnapshotCheck(
            header=paths.test_name(item, paths.base(item.path)),
            path=paths.snapshot(item),
            layers=invocation.layers_in(paths.layer_folder(item.path)),
            max_drop=self.session.settings.max_drop,
            update=invocation.update,
            recording=bool(invocation.record),
            probe=probe if self._options.probe else "never",
            refused=self.session.refused,
        )
        check.compare(result, layouts, self.session.secrets.hide)
        result.layer_folder = str(check.layers.path)
        if result.snapshot:
            result.path = str(paths.snapshot(item, secret=result.snapshot.test != check.header))
