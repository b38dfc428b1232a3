"""One test from set-up to teardown: its cassette, clock and credentials, and its result."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

import pytest
from msgspec import Struct

from agentreplay import providers
from agentreplay.app.analysis import Analysis
from agentreplay.app.gate import redacted
from agentreplay.app.settings import Marker
from agentreplay.capture import credentials
from agentreplay.capture.clock import Clock, Shift
from agentreplay.capture.sockets import Sockets
from agentreplay.cassette import files
from agentreplay.cassette import format as cassettes
from agentreplay.core.errors import InputError
from agentreplay.core.judge import relevel
from agentreplay.core.layers import LayerSpec
from agentreplay.core.rules.gates import against_floors
from agentreplay.core.rules.unchecked import CASSETTE_STALE, FILE_UNUSABLE, NOTHING_CHECKED, UNUSED_DECLARATION
from agentreplay.core.snapshot import Layout, layouts
from agentreplay.core.text import count
from agentreplay.core.trace import Trace
from agentreplay.core.verdict import Finding, Mode, Run
from agentreplay.plugin import upkeep
from agentreplay.plugin.locations import names_within_module
from agentreplay.plugin.project import Project
from agentreplay.plugin.traffic import Recording, Replay, Sent, Traffic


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

    def __init__(self, item: pytest.Item, project: Project, marker: Marker, path: Path) -> None:
        self.item, self.project, self.marker, self.path = item, project, marker, path
        self.completed = True
        self.judged = False
        """The failure that pytest is about to report is ours."""
        self.resources = ExitStack()
        self._assessed: tuple[object, Run, Trace] | None = None

    def start(self, sockets: Sockets, probe: ProbeClock | None) -> None:
        project, settings, root = self.project, self.project.settings, self.project.locations.root
        exists = self.path.exists()
        kind = (
            Recording if project.record == "all" or (project.record and not exists) else Replay if exists else Traffic
        )
        clock = Clock(root, "time-machine" if probe else settings.clock, probe.shift if probe else None)
        self.traffic = traffic = kind(project, sockets, clock, self._advice)
        if isinstance(traffic, Replay):
            self._load(traffic)
            # While others are being recorded, a client made here may be theirs too, so real keys stay.
            keys = credentials.MODEL_KEYS | credentials.CLOUD_KEYS
            self.resources.enter_context(credentials.placeholders(keys, replace=not project.record))
        elif isinstance(traffic, Recording):
            traffic.begin()
        elif not project.everything:
            self.resources.enter_context(credentials.placeholders(credentials.MODEL_KEYS))
        if probe and clock.instant is None:
            clock.instant = probe.instant
        if clock.instant is not None:
            traffic.step = settings.clock_step if self.marker.clock_step is None else self.marker.clock_step
        clock.start()
        self.resources.callback(clock.stop)

    @property
    def relevant(self) -> bool:
        """Otherwise the test runs and is reported as if the plugin were absent."""
        traffic, marker = self.traffic, self.marker
        declared = traffic.declarations.forks or traffic.declarations.allowances
        gated = marker.fail_under is not None or marker.min_efficiency is not None
        return bool(isinstance(traffic, Replay) or traffic.obstacles or declared or gated or self._model_calls())

    @property
    def mode(self) -> Mode:
        if isinstance(self.traffic, Replay):
            return "replayed"
        return "recorded" if any(sent.live for sent in self._model_calls()) else "watched"

    def so_far(self) -> Run:
        return self._assess()[0]

    def result(self) -> tuple[Run, list[Layout]]:
        """Once the test's body has ended."""
        analysed, trace = self._assess()
        traffic, rules = self.traffic, self.project.settings.rules
        cut_short = not self.completed or bool(traffic.obstacles)
        findings = [f for f in analysed.findings if not (cut_short and f.rule == UNUSED_DECLARATION.id)]
        own = [*traffic.obstacles, *self._staleness(analysed)]
        if not cut_short:
            own += [*traffic.declarations.unused(), *self._unused_layers(trace), *self._floors(analysed)]
        run = Run(
            name=self.item.nodeid,
            mode=self.mode,
            requests=analysed.requests,
            findings=redacted(relevel([*findings, *relevel(own, rules)], {}), traffic.redactor),
            skipped=analysed.skipped,
            best_effort=analysed.best_effort,
            completed=self.completed or bool(traffic.obstacles),
            location=f"{self.item.location[0]}:{(self.item.location[1] or 0) + 1}",
        )
        return run, layouts(trace, str(self.project.locations.root), traffic.redactor.without_known)

    def save_recording(self) -> str | None:
        """Returns what the user should be told."""
        if not isinstance(self.traffic, Recording) or not (cassette := self.traffic.cassette(self.item.nodeid)):
            return None
        answered = any(providers.calls_model(e.request) and not e.failed for e in cassette.exchanges)
        if not self.completed or not answered or self.traffic.obstacles:
            reason = "the test did not pass" if answered else "every model call failed"
            if self.completed and not self.traffic.obstacles:
                self.traffic.obstacles.append(
                    NOTHING_CHECKED.finding(f"nothing was recorded: {reason}", help=self._advice())
                )
            return f"{self.item.nodeid} was not recorded: {reason}"
        try:
            files.replace(self.path, cassettes.dumps(cassette, self.traffic.redactor))
        except InputError as error:
            self.traffic.obstacles.append(FILE_UNUSABLE.finding(str(error), help=self._advice()))
        return None

    def _load(self, traffic: Replay) -> None:
        try:
            cassette = cassettes.load(self.path, self.project.locations.show(self.path), traffic.pieces)
            traffic.begin(cassette.exchanges)
            traffic.clock.instant = cassette.recorded_at.timestamp()
        except InputError as error:
            help_ = f"restore it from version control, or {self._advice()}"
            traffic.obstacles.append(FILE_UNUSABLE.finding(str(error), help=help_))
            traffic.begin([])

    def _advice(self) -> str:
        exists = self.path.exists()
        module = os.path.relpath(self.item.path, self.item.config.invocation_params.dir)
        test = shlex.quote("::".join([module, *names_within_module(self.item)]))
        command = f"record it{' again' * exists}:\npytest --agent-replay-record={'all' if exists else 'missing'} {test}"
        if not exists and (old := upkeep.likely_old_cassette(self.item, self.path, self.project.locations)):
            move = shlex.join(["git", "mv", *map(self.project.locations.show, (old, self.path))])
            return f"if the test was renamed, move its old cassette:\n{move}\notherwise {command}"
        return command

    def _model_calls(self) -> list[Sent]:
        return [sent for sent in self.traffic.sent if providers.calls_model(sent.exchange.request)]

    def _assess(self) -> tuple[Run, Trace]:
        traffic = self.traffic
        state = len(traffic.sent), len(traffic.declarations.forks), len(traffic.declarations.allowances)
        if self._assessed is None or self._assessed[0] != state:
            self._assessed = state, *self._analyse()
        return self._assessed[1:]

    def _analyse(self) -> tuple[Run, Trace]:
        traffic, settings = self.traffic, self.project.settings
        analysis = Analysis(settings, traffic.readers)
        sent_in_order = list(traffic.sent)
        if all(sent.take for sent in sent_in_order):  # threads reach the cassette in any order; the verdict is one
            sent_in_order.sort(key=lambda sent: (sent.exchange.idle, sent.take and sent.take.order))
        time = 0.0
        for sent in sent_in_order:
            exchange = sent.tap.settle() if sent.tap else sent.exchange
            if exchange.time is None or not (
                sent.live or sent.take
            ):  # a mock answers at once, however slow this machine is
                exchange.time, exchange.latency = time, 0
            time = exchange.time
            take = sent.take
            call = analysis.add(exchange, sent.prompt, take.reply if take and sent.prompt else None)
            if call is None:
                continue
            call.source, call.caller, call.clock_reads = sent.origin.line, sent.origin.caller, sent.clock_reads
            call.fork = exchange.fork = traffic.declarations.resolve(sent.declaration, call.prompt, sent.origin.callers)
            if take and take.prompt and take.prompt.key(take.prompt.end) != call.prompt.key(call.prompt.end):
                call.recorded = take.prompt
        declarable = self.mode != "watched"
        return analysis.conclude(self.item.nodeid, self._layers, traffic.declarations.allowances, declarable=declarable)

    @cached_property
    def _layers(self) -> list[LayerSpec]:
        layers = self.project.settings.layers if self.marker.layers is None else self.marker.layers
        return [layer.spec() for layer in layers]

    def _staleness(self, analysed: Run) -> Iterator[Finding]:
        traffic = self.traffic
        if not isinstance(traffic, Replay) or traffic.obstacles:
            return
        # Where a break explains the misfit, fixing the break is the remedy, and recording again is not.
        if (misfit := next((sent for sent in traffic.sent if sent.misfit), None)) and not analysed.errors:
            message = f"a request cannot have its recorded response: {misfit.misfit}"
            yield CASSETTE_STALE.finding(message, sent_from=misfit.origin.line, help=self._advice())
        elif unplayed := traffic.playback.unplayed(teardown=traffic.tearing_down):
            notes = []
            if traffic.step and traffic.sent and traffic.clock.readers:
                notes.append(
                    f"the clock steps {traffic.step:g} s after each response and was read at "
                    f"{next(iter(traffic.clock.readers))}; if that ends a deadline, lower `clock_step`"
                )
            if self.completed or notes:
                message = f"{count(len(unplayed), 'recorded model call')} never came"
                severity = "error" if self.completed else "warning"
                yield CASSETTE_STALE.finding(message, severity=severity, notes=notes, help=self._advice())

    def _unused_layers(self, trace: Trace) -> Iterator[Finding]:
        found = {layer.name for step in trace.openers() for layer in trace.layers(step)}
        for layer in self.marker.layers or ():
            if found and layer.name not in found:
                yield UNUSED_DECLARATION.finding(f"layer `{layer.name}` is declared, but no block belongs to it")

    def _floors(self, analysed: Run) -> Iterator[Finding]:
        marker = self.marker
        if not analysed.tokens.total and (marker.fail_under is not None or marker.min_efficiency is not None):
            yield NOTHING_CHECKED.finding("the test has a floor for its hit rate, but made no model request")
        yield from against_floors(analysed.tokens, marker.fail_under, marker.min_efficiency)
