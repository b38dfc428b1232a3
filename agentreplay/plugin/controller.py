"""The end of the run, in the one process that hears of every test: probe, snapshots, verdict and reports."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import pytest
from msgspec import Struct

from agentreplay.app import gate
from agentreplay.app.secrets import Secrets
from agentreplay.app.settings import percentage
from agentreplay.core.errors import InputError
from agentreplay.core.rules.unchecked import FILE_UNUSABLE, NOTHING_CHECKED
from agentreplay.core.text import count
from agentreplay.core.verdict import Finding, Verdict
from agentreplay.intercept.clock.real import monotonic
from agentreplay.intercept.credentials import environment
from agentreplay.plugin.census import Census
from agentreplay.plugin.failures import tell_pytest
from agentreplay.plugin.junit import JUnit
from agentreplay.plugin.orphans import Inventory, take_inventory, tidy
from agentreplay.plugin.outcome import Outcome
from agentreplay.plugin.parcels import pack, unpack
from agentreplay.plugin.project import Project
from agentreplay.plugin.results import Result, final_results
from agentreplay.report import terminal
from agentreplay.storage import snapshots


class _LastWord(Struct):
    """What an xdist worker sends when it ends."""

    inventory: Inventory
    findings: list[Finding]
    """About model calls that belong to no test."""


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
        self._census = Census(config, project.locations.root)
        config.pluginmanager.register(self._census, "agentreplay-census")
        self.junit = JUnit(config)
        self._secrets = Secrets(project.settings.redact)
        self._secrets.redactor.learn_environment(dict(os.environ) | environment.replaced)
        self._inventory: Inventory | None = None
        self._verdict = Verdict()
        self._started, self._workers = monotonic(), 0
        self._concluded = False
        self._annotations: list[str] = []

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        self._workers += 1
        if packed := getattr(node, "workeroutput", {}).get("agentreplay"):
            word = unpack(packed, _LastWord)
            self._inventory = word.inventory
            self._verdict.findings += [finding for finding in word.findings if finding not in self._verdict.findings]
        if error:
            message = f"worker {node.gateway.id} died, so results may be missing"
            self._verdict.findings.append(NOTHING_CHECKED.finding(message, help="find out why it died, and run again"))

    def conclude(self, session: pytest.Session, reports: list[pytest.TestReport], stop: BaseException | None) -> None:
        config = self._config
        outside_tests = config.pluginmanager.get_plugin("agentreplay-runner").findings()  # type: ignore[union-attr]
        if hasattr(config, "workeroutput"):
            config.workeroutput["agentreplay"] = pack(_LastWord(self._take_inventory(session), outside_tests))
            return
        results = final_results(reports)
        self._verdict.findings += outside_tests
        runs_tests = not (config.option.collectonly or config.option.setuponly)
        self.junit.stop_listening()
        try:
            if runs_tests and (results or self._verdict.findings or self._project.everything):
                self._judge(session, results, stop)
        finally:
            self.junit.release(self._verdict, results)

    def _judge(self, session: pytest.Session, results: list[Result], stop: BaseException | None) -> None:
        config, verdict, everything = self._config, self._verdict, self._project.everything
        inventory = self._inventory or self._take_inventory(session)
        outcomes = [result.outcome for result in results]
        verdict.runs = [outcome.run for outcome in outcomes]
        verdict.partial = config.option.agent_replay_shard or stop is not None or not (everything or inventory.whole)
        interrupted = isinstance(stop, KeyboardInterrupt) and not (session.shouldstop or session.testsfailed)
        if stop is not None and all(run.passed for run in verdict.runs):
            verdict.findings.append(NOTHING_CHECKED.finding("the run stopped early", help="run it again to the end"))
        if not interrupted:
            self._probe(outcomes)
            self._write_snapshots(outcomes)
        verdict.notices += [outcome.notice for outcome in outcomes if outcome.notice]
        if stop is None and everything:
            verdict.notices += tidy(
                inventory, self._census.outcomes, self._project.locations, prune=config.option.agent_replay_prune
            )
        if config.option.agent_replay_shard:
            verdict.notices.append("a shard: the suite's floors and `nothing-checked` are left to `agentreplay report`")

        gate.apply_gates(verdict, self._project.settings, self._fail_under)
        # Suite findings and notices name tests and files, whose ids may hold a secret.
        verdict.findings = list(map(self._secrets.in_finding, verdict.findings))
        verdict.notices = list(map(self._secrets.hide, verdict.notices))
        tell_pytest(config, results)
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

    def _take_inventory(self, session: pytest.Session) -> Inventory:
        return take_inventory(self._census, session, self._project.locations)

    def _probe(self, outcomes: list[Outcome]) -> None:
        unsure = any(len(finding.clock_reads) > 1 for outcome in outcomes for finding in outcome.run.errors)
        if self._project.probe != "never" and (unsure or any(outcome.layouts for outcome in outcomes)):
            from agentreplay.plugin.probe import Probe

            # Not the tests' own durations, which are years long under freezegun.
            seconds = (monotonic() - self._started) * max(self._workers, 1)
            Probe(self._config, seconds).examine(outcomes)

    def _write_snapshots(self, outcomes: list[Outcome]) -> None:
        written, refused = 0, {outcome.test for outcome in outcomes if not outcome.run.passed}
        for outcome in outcomes:
            if outcome.snapshot and outcome.test not in refused:
                try:
                    snapshots.save(Path(outcome.path), outcome.snapshot)
                    written += 1
                except InputError as error:
                    outcome.run.findings.insert(0, FILE_UNUSABLE.finding(str(error), help=""))
        recorded = sum(outcome.recorded for outcome in outcomes)
        if files := [count(n, noun) for n, noun in ((recorded, "cassette"), (written, "snapshot")) if n]:
            self._verdict.notices.append(f"wrote {' and '.join(files)}")
