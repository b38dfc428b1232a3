"""The end of the run, in the one process that hears of every test: probe, snapshots, verdict and reports."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest
from msgspec import Struct, structs

from agentreplay.app import gate
from agentreplay.app.secrets import Secrets
from agentreplay.app.settings import percentage
from agentreplay.core.decide import decide_for_suite
from agentreplay.core.errors import InputError
from agentreplay.core.model.finding import Finding
from agentreplay.core.model.verdict import Run, Tokens, Verdict
from agentreplay.core.rules.gates import against_floors
from agentreplay.core.rules.unchecked import FILE_UNUSABLE, NOTHING_CHECKED
from agentreplay.core.text import count
from agentreplay.intercept.clock.real import monotonic
from agentreplay.intercept.credentials import environment
from agentreplay.intercept.frames import user_modules
from agentreplay.plugin import PROBE_VARIABLE, accepting
from agentreplay.plugin.invocation import Invocation
from agentreplay.plugin.orphans.collection import Collection
from agentreplay.plugin.orphans.inventory import Inventory, take_inventory
from agentreplay.plugin.orphans.pruning import tidy
from agentreplay.plugin.reporting.failures import tell_pytest
from agentreplay.plugin.reporting.junit import JUnit
from agentreplay.plugin.reporting.tags import ReportedTest, reported_tests
from agentreplay.report import terminal
from agentreplay.session.dispatcher import Dispatcher
from agentreplay.session.ipc import pack, unpack
from agentreplay.session.result import PendingResult

if TYPE_CHECKING:
    from agentreplay.probe.launcher import Launcher


class _WorkerReport(Struct):
    """What an xdist worker sends when it ends."""

    inventory: Inventory
    findings: list[Finding]
    """About model calls that belong to no test."""
    fixtures: dict[str, PendingResult]
    modules: list[str]
    """The user's files that it has imported."""


class Controller:
    """Makes the verdict from every test's result, and from that the summary, the reports and the exit status."""

    def __init__(
        self,
        config: pytest.Config,
        invocation: Invocation,
        dispatcher: Dispatcher,
        fixtures: dict[str, PendingResult],
        options: Any,
    ) -> None:
        """`fixtures` is filled with the results of wider fixtures as they come."""
        self._fixtures = fixtures
        self._config, self._invocation, self._dispatcher = config, invocation, dispatcher
        try:
            floor = options.agent_replay_fail_under
            self._fail_under = None if floor is None else percentage(floor)
            folder = config.invocation_params.dir
            self._destinations = [gate.destination(option, folder) for option in options.agent_replay_report]
        except ValueError as error:
            raise InputError(str(error)) from None
        self._collection = Collection(config, invocation.paths.root)
        config.pluginmanager.register(self._collection, "agentreplay-collection")
        self.junit = JUnit(config)
        self._secrets = Secrets(invocation.settings.redact)
        self._secrets.notice(variables=environment.replaced)
        self._inventory: Inventory | None = None
        self._modules: set[Path] = set()
        self._verdict = Verdict()
        self._started, self._workers = monotonic(), 0
        self._concluded = False
        self._annotations: list[str] = []

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        self._workers += 1
        if packed := getattr(node, "workeroutput", {}).get("agentreplay"):
            worker = unpack(packed, _WorkerReport)
            self._inventory = worker.inventory
            self._fixtures |= worker.fixtures
            self._modules.update(map(Path, worker.modules))
            self._verdict.findings += [finding for finding in worker.findings if finding not in self._verdict.findings]
        if error:
            message = f"worker {node.gateway.id} died, so results may be missing"
            self._verdict.findings.append(NOTHING_CHECKED.finding(message, help="find out why it died, and run again"))

    def conclude(self, session: pytest.Session, reports: list[pytest.TestReport], stop: BaseException | None) -> None:
        """After the last test. `stop` is what ended the run early, if anything did. A worker only reports back."""
        config = self._config
        outside_tests = self._dispatcher.findings()
        if hasattr(config, "workeroutput"):
            modules = list(map(str, user_modules(self._invocation.paths.root)))
            worker = _WorkerReport(self._take_inventory(session), outside_tests, self._fixtures, modules)
            config.workeroutput["agentreplay"] = pack(worker)
            return
        tests = reported_tests(reports)
        self._verdict.findings += outside_tests
        runs_tests = not (config.option.collectonly or config.option.setuponly)
        self.junit.stop_listening()
        try:
            if runs_tests and (tests or self._fixtures or self._verdict.findings or self._invocation.everything):
                self._judge(session, tests, stop)
        finally:
            self.junit.release(self._verdict, tests)

    def _judge(self, session: pytest.Session, tests: list[ReportedTest], stop: BaseException | None) -> None:
        """The run fails if any test does, if it stopped early, or if the suite misses one of its own gates."""
        config, verdict, everything = self._config, self._verdict, self._invocation.everything
        invocation, paths = self._invocation, self._invocation.paths
        inventory = self._inventory or self._take_inventory(session)
        results = [*(test.result for test in tests), *self._fixtures.values()]
        verdict.partial = config.option.agent_replay_shard or stop is not None or not (everything or inventory.whole)
        interrupted = isinstance(stop, KeyboardInterrupt) and not (session.shouldstop or session.testsfailed)
        if stop is not None and all(result.run.passed for result in results):
            verdict.findings.append(NOTHING_CHECKED.finding("the run stopped early", help="run it again to the end"))
        if not interrupted:
            self._probe(results)
            for result in results:
                result.conclude()
            self._stretch(results)
            self._write_snapshots(results)
        verdict.notices += [result.notice for result in results if result.notice]
        if stop is None and everything:
            verdict.notices += tidy(inventory, self._collection.outcomes, paths, prune=invocation.prune)
            for folder in {result.layer_folder for result in results if invocation.prune} - {""}:
                invocation.layers_in(Path(folder)).clear_unused()
        if config.option.agent_replay_shard:
            verdict.notices.append("a shard: the suite's floors and `nothing-checked` are left to `agentreplay report`")

        verdict.runs = [result.run for result in results]
        self._locate(verdict.runs)
        gate.apply_gates(verdict, invocation.settings, self._fail_under)
        for result, priced in zip(results, verdict.runs, strict=True):
            result.run = priced
        findings = [(paths.root, verdict.findings), *(() if verdict.partial else self._against_own_floors(results))]
        try:
            suites = [accepting.for_suite(at, found, invocation, whole=inventory.whole) for at, found in findings]
            verdict.findings = [finding for suite in suites for finding in suite.run.findings]
            if not interrupted:
                idle = inventory.without_requests(results, self._collection.outcomes)
                verdict.notices += accepting.settle([*results, *suites], idle if everything else [], invocation)
                verdict.notices += accepting.offer([*results, *suites])
        except InputError as error:
            verdict.findings.append(FILE_UNUSABLE.finding(str(error), help=""))
        # Suite findings and notices name tests and files, whose ids may hold a secret.
        verdict.findings = list(map(self._secrets.in_finding, verdict.findings))
        verdict.notices = list(map(self._secrets.in_name, verdict.notices))
        tell_pytest(config, tests)
        try:
            self._annotations = gate.publish(verdict, self._destinations, self._invocation.paths.root)
        except InputError as error:
            verdict.findings.append(FILE_UNUSABLE.finding(str(error), help=""))
        self._concluded = True
        if not verdict.passed and not session.testsfailed:
            session.testsfailed = 1

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """`pytest.exit` sets a status of its own, which may be 0."""
        if self._concluded and self._invocation.everything and not (self._verdict.passed or session.exitstatus):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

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

    def _against_own_floors(self, results: list[PendingResult]) -> Iterator[tuple[Path, list[Finding]]]:
        """By project. In a monorepo, a package's floors are for its own tests, wherever pytest starts."""
        for project in map(Path, sorted({result.project for result in results} - {""})):
            own, name = self._invocation.settings_for(project), self._invocation.paths.show(project)
            tokens = Tokens.sum(result.run.tokens for result in results if result.project == str(project))
            floor = own.fail_under if self._fail_under is None else None
            missed = decide_for_suite(against_floors(tokens, floor, own.min_efficiency), own.rules)
            yield project, [structs.replace(each, message=f"{name}: {each.message}") for each in missed]

    def _locate(self, runs: list[Run]) -> None:
        if runs := [run for run in runs if any(each.excerpt and each.severity != "note" for each in run.findings)]:
            from agentreplay.plugin.sources import Sources

            paths = self._invocation.paths
            modules = self._modules.union(user_modules(paths.root))
            sources = Sources((path for path in modules if not self._collection.is_test_file(path.name)), paths)
            for run in runs:
                sources.locate(run)

    def _take_inventory(self, session: pytest.Session) -> Inventory:
        return take_inventory(self._collection, session, self._invocation)

    def _probe(self, results: list[PendingResult]) -> None:
        # The probe is due for new or changed layers, and for a leaked time that may have come from several lines.
        unsure = any(len(finding.clock_reads) > 1 for result in results for finding in result.run.errors)
        if self._invocation.probe != "never" and (unsure or any(result.layouts for result in results)):
            from agentreplay.probe.parent import Probe

            Probe(self._launcher(), results).examine()

    def _stretch(self, results: list[PendingResult]) -> None:
        if turns := self._invocation.stretch:
            from agentreplay.probe.stretching import stretch

            self._verdict.notices += stretch(self._launcher(), results, turns)

    def _launcher(self) -> Launcher:
        from agentreplay.probe.launcher import Launcher

        # Not the tests' own durations, which are years long under freezegun.
        return Launcher(self._config, PROBE_VARIABLE, (monotonic() - self._started) * max(self._workers, 1))

    def _write_snapshots(self, results: list[PendingResult]) -> None:
        """Only for tests that still pass after the probe."""
        written, refused = 0, {result.test for result in results if not result.run.passed}
        due = [result for result in results if result.test not in refused]
        for folder in sorted({result.layer_folder for result in due if result.snapshot}):
            own = [result for result in due if result.layer_folder == folder]
            fresh = {Path(result.path): result.snapshot for result in own if result.snapshot}
            try:
                self._invocation.layers_in(Path(folder)).save(fresh)
                written += len(fresh)
            except InputError as error:
                for result in (result for result in own if result.snapshot):
                    result.add(FILE_UNUSABLE.finding(str(error), help=""))
        recorded = sum(result.recorded for result in results)
        if files := [count(n, noun) for n, noun in ((recorded, "cassette"), (written, "snapshot")) if n]:
            self._verdict.notices.append(f"wrote {' and '.join(files)}")
