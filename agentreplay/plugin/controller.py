"""The end of the run, in the one process that hears of every test: probe, snapshots, verdict and reports."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import pytest

from agentreplay.app import gate
from agentreplay.app.settings import percentage
from agentreplay.capture.switchboard import monotonic
from agentreplay.cassette import snapshots
from agentreplay.core.errors import InputError
from agentreplay.core.rules.unchecked import FILE_UNUSABLE, NOTHING_CHECKED
from agentreplay.core.text import count
from agentreplay.core.verdict import Verdict
from agentreplay.plugin.failures import Reports, tell_pytest
from agentreplay.plugin.outcome import Outcome
from agentreplay.plugin.parcels import pack, unpack
from agentreplay.plugin.project import Project
from agentreplay.plugin.upkeep import Census, Inventory, tidy
from agentreplay.report import terminal


class Controller:
    def __init__(self, config: pytest.Config, project: Project, options: Any) -> None:
        self._config, self._project = config, project
        try:
            floor = options.agent_replay_fail_under
            self._fail_under = None if floor is None else percentage(floor)
            folder = config.invocation_params.dir
            self._destinations = [gate.destination(option, folder) for option in options.agent_replay_report]
        except ValueError as error:
            raise InputError(str(error)) from None
        self._census = Census(config, project.locations)
        config.pluginmanager.register(self._census, "agentreplay-census")
        self._inventory: Inventory | None = None
        self._verdict = Verdict()
        self._started, self._workers = monotonic(), 0
        self._concluded = False
        self._annotations: list[str] = []

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        self._workers += 1
        if packed := getattr(node, "workeroutput", {}).get("agentreplay"):
            self._inventory = unpack(packed, Inventory)
            self._verdict.findings += [f for f in self._inventory.obstacles if f not in self._verdict.findings]
        if error:
            message = f"worker {node.gateway.id} died, so results may be missing"
            self._verdict.findings.append(NOTHING_CHECKED.finding(message, help="find out why it died, and run again"))

    def conclude(self, session: pytest.Session, reports: list[pytest.TestReport], stop: BaseException | None) -> None:
        config, verdict = self._config, self._verdict
        obstacles = config.pluginmanager.get_plugin("agentreplay-runner").guard.obstacles  # type: ignore[union-attr]
        if hasattr(config, "workeroutput"):
            config.workeroutput["agentreplay"] = pack(self._census.inventory(session, obstacles))
            return
        tests = Reports.by_test(reports)
        outcomes = [test.outcome for test in tests.values() if test.outcome and not test.excused]
        if (
            config.option.collectonly
            or config.option.setuponly
            or not (outcomes or obstacles or self._project.everything)
        ):
            return

        inventory = self._inventory or self._census.inventory(session, [])
        verdict.findings += obstacles
        verdict.runs = sorted((outcome.run for outcome in outcomes), key=lambda run: run.name)
        verdict.partial = inventory.narrowed or stop is not None
        interrupted = isinstance(stop, KeyboardInterrupt) and not (session.shouldstop or session.testsfailed)
        if stop is not None and all(run.passed for run in verdict.runs):
            verdict.findings.append(NOTHING_CHECKED.finding("the run stopped early", help="run it again to the end"))
        if not interrupted:
            self._probe(outcomes)
            self._write_snapshots(outcomes)
        verdict.notices += [test.outcome.notice for test in tests.values() if test.outcome and test.outcome.notice]
        if stop is None and self._project.everything:
            verdict.notices += tidy(inventory, self._project.locations, prune=config.option.agent_replay_prune)
        if verdict.partial:
            verdict.notices.append(
                "a partial run: the suite's own floors and the check that anything ran are left to `agentreplay report`"
            )

        gate.apply_gates(verdict, self._project.settings, self._fail_under)
        tell_pytest(config, verdict, tests)
        try:
            self._annotations = gate.publish(verdict, self._destinations, self._project.locations.root)
        except InputError as error:
            verdict.findings.append(FILE_UNUSABLE.finding(str(error), help=""))
        self._concluded = True
        if not verdict.passed and not session.testsfailed:
            session.testsfailed = 1

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if not self._concluded:
            return
        writer = self._config.get_terminal_writer()
        terminalreporter.section("agentreplay")
        color = writer.hasmarkup and not os.environ.get("NO_COLOR")
        verbosity = self._config.get_verbosity()
        terminalreporter.line(
            terminal.summary(self._verdict, width=writer.fullwidth, verbosity=verbosity, color=color, detail=False)
        )
        for annotation in self._annotations:
            terminalreporter.line(annotation)

    def _probe(self, outcomes: list[Outcome]) -> None:
        unsure = any(len(finding.clock_reads) > 1 for outcome in outcomes for finding in outcome.run.errors)
        if self._project.probe != "never" and (unsure or any(outcome.layouts for outcome in outcomes)):
            from agentreplay.plugin.probe import Probe

            # Not the tests' own durations, which are years long under freezegun.
            seconds = (monotonic() - self._started) * max(self._workers, 1)
            Probe(self._config, self._project, seconds).examine(outcomes)

    def _write_snapshots(self, outcomes: list[Outcome]) -> None:
        written = 0
        for outcome in outcomes:
            if outcome.snapshot and outcome.run.passed:
                try:
                    snapshots.save(Path(outcome.path), outcome.snapshot)
                    written += 1
                except InputError as error:
                    outcome.run.findings.insert(0, FILE_UNUSABLE.finding(str(error), help=""))
        recorded = sum(outcome.recorded for outcome in outcomes)
        if files := [count(n, noun) for n, noun in ((recorded, "cassette"), (written, "snapshot")) if n]:
            self._verdict.notices.append(f"wrote {' and '.join(files)}")
