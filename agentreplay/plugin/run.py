"""One test from set-up to teardown: its cassette, clock and credentials, and its result."""

from __future__ import annotations

from contextlib import ExitStack

import pytest
from msgspec import Struct, structs

from agentreplay.app.settings import Marker
from agentreplay.core.errors import InputError
from agentreplay.core.rules import RULES, unchecked
from agentreplay.core.snapshot import without_secrets
from agentreplay.intercept.clock.stepping import Clock, Shift
from agentreplay.intercept.credentials import environment
from agentreplay.intercept.sockets import Sockets
from agentreplay.intercept.threads import Owner
from agentreplay.plugin import wants_replay
from agentreplay.plugin.assessment import Assessment
from agentreplay.plugin.cassette_file import CassetteFile
from agentreplay.plugin.outcome import Outcome, compare_with_snapshot
from agentreplay.plugin.project import Project
from agentreplay.plugin.traffic import Recording, Replay, Traffic

SECRET_WAS_REPLACED = "a replayed response holds a placeholder such as `<secret-1>` where the real one held a secret"


class ProbeClock(Struct, frozen=True):
    """In the probe, every test's clock is frozen and shifted."""

    instant: float
    shift: Shift


def marker_of(item: pytest.Item) -> Marker:
    """Markers nearer the test override those on its class or module."""
    markers = list(item.iter_markers("agent_replay"))
    if any(marker.args for marker in markers):
        raise InputError(f"the agent_replay marker takes only keywords: {', '.join(Marker.model_fields)}")
    return Marker.parse(
        {k: v for marker in reversed(markers) for k, v in marker.kwargs.items()}, "the agent_replay marker"
    )


class TestRun:
    __test__ = False

    def __init__(
        self, item: pytest.Item, project: Project, marker: Marker, cassette: CassetteFile, last_attempt: TestRun | None
    ) -> None:
        self.item, self.project, self.marker, self.cassette = item, project, marker, cassette
        self.completed = True
        self.judged = False
        """The failure that pytest is about to report is ours."""
        self.resources = ExitStack()
        self.name = project.locations.test_name(item)
        self.owner = Owner(self.name)
        self._broken = last_attempt.broken_outcome() if last_attempt else None
        self._outcome: tuple[object, Outcome] | None = None

    def start(self, sockets: Sockets, probe: ProbeClock | None, *, record: bool) -> None:
        project, settings, root = self.project, self.project.settings, self.project.locations.root
        self._probed = bool(probe)
        kind = Recording if record else Replay if self.cassette.path.exists() else Traffic
        clock = Clock(root, "time-machine" if probe else settings.clock, None, shift=probe.shift if probe else None)
        self.traffic = traffic = kind(project, sockets, clock, self.cassette.advice)
        if isinstance(traffic, Recording):
            traffic.begin()
        elif isinstance(traffic, Replay) or wants_replay(self.item):
            # While others are being recorded, a client made here may be theirs too, so real keys stay.
            self.resources.enter_context(environment.placeholders(environment.all_keys(), replace=not project.record))
            self.resources.enter_context(environment.without_clouds())
        if isinstance(traffic, Replay):
            self.cassette.load(traffic)
        if probe and clock.instant is None:
            clock.instant = probe.instant
        if clock.instant is not None:
            traffic.step = settings.clock_step if self.marker.clock_step is None else self.marker.clock_step
        clock.start()
        self.resources.callback(clock.stop)

    @property
    def relevant(self) -> bool:
        """Otherwise the test runs and is reported as if the plugin were absent."""
        traffic = self.traffic
        declared = traffic.declarations.forks or traffic.declarations.allowances or self.marker.gates
        troubled = traffic.obstacles or traffic.unjudged or self._broken
        return bool(isinstance(traffic, Replay) or troubled or declared or traffic.model_calls())

    def assess(self) -> Assessment:
        # A node id lacks the folder of a module outside the rootdir, so it would not tell two tests apart.
        name = self.item.nodeid if self.item.path.is_relative_to(self.item.config.rootpath) else self.name
        return Assessment(name, self.traffic, self.marker)

    def broken_outcome(self) -> Outcome | None:
        """What the next attempt inherits. A break that shows only while something is cold is a break all the same."""
        outcome = self.outcome() if self.relevant else None
        broken = outcome and any(RULES[error.rule] not in unchecked.RULES for error in outcome.run.errors)
        return outcome if broken else self._broken

    def outcome(self) -> Outcome:
        """Asked for when the body ends and again after teardown, which seldom changes it."""
        traffic = self.traffic
        final = traffic.tearing_down or not traffic.expects_more()
        state = len(traffic.sent), len(traffic.obstacles), len(traffic.unjudged), self.completed, final
        if self._outcome is None or self._outcome[0] != state:
            self._outcome = state, self._judge(final)
        return self._outcome[1]

    def may_miss_a_secret(self) -> bool:
        """The test failed by itself, on responses that are not quite the ones that it was recorded with."""
        traffic = self.traffic
        return (
            not (self.completed or traffic.obstacles) and isinstance(traffic, Replay) and traffic.played_a_placeholder()
        )

    def finish(self) -> Outcome:
        name = self.outcome().run.name  # judging settles each call's fork, for the cassette
        traffic, notice, recorded = self.traffic, None, False
        if isinstance(traffic, Recording) and traffic.mode == "recorded":
            if self.completed and not traffic.obstacles:
                recorded = self.cassette.save(traffic)
            else:
                notice = f"{name} was not recorded: the test did not pass"
        elif self.may_miss_a_secret():
            notice = f"{name} failed, and {SECRET_WAS_REPLACED}"
        return structs.replace(self.outcome(), notice=notice, recorded=recorded)

    def _judge(self, final: bool) -> Outcome:
        assessment = self.assess()
        run = assessment.result(completed=self.completed, final=final)
        run.location = f"{self.project.locations.show(self.item.path)}:{(self.item.location[1] or 0) + 1}"
        if self._broken and not run.errors:
            return Outcome(test=self.name, run=structs.replace(self._broken.run, completed=run.completed))
        secrets, outcome = self.traffic.secrets, Outcome(test=self.name, run=run)
        layouts = assessment.layouts(self.project.locations.base(self.item.path), self.project.locations.root)
        if self._probed:
            outcome.layouts, marks = without_secrets(layouts, secrets.hide)
            outcome.secrets = {marks[old]: sum_ for old, sum_ in secrets.redactor.checksums().items() if old in marks}
        elif final:
            project = self.project if self.marker.probe else structs.replace(self.project, probe="never")
            outcome = compare_with_snapshot(run, layouts, self.item, project, secrets.hide)
        outcome.run = secrets.in_run(run)
        return outcome
