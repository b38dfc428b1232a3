"""Inside a probe process: run the chosen tests on a shifted clock, and write down what they sent."""

from __future__ import annotations

from collections.abc import Generator
from pathlib import Path
from typing import Protocol

import msgspec
import pytest

from agentreplay.core.rules.unstable import TIMESTAMP_LEAK
from agentreplay.intercept.clock.libraries import shift_tests_own_clocks
from agentreplay.intercept.clock.stepping import Clock
from agentreplay.intercept.patches import Patches
from agentreplay.probe.assertions import disregard_assertions
from agentreplay.probe.job import Job, Observation, observations_file
from agentreplay.session.fake.plan import Progress
from agentreplay.session.ipc import pack
from agentreplay.session.result import PendingResult
from agentreplay.session.session import Session

# Options that would write a file, wait for a person or cut the run short.
_QUIET = {
    "xmlpath": None,
    "htmlpath": None,
    "report_log": None,
    "log_file": None,
    "json_report": False,
    "update_snapshots": False,
    "usepdb": False,
    "trace": False,
    "maxfail": 0,
    "stepwise": False,
    "lf": False,
    "reruns": 0,
    "continue_on_collection_errors": True,
}


class Names(Protocol):
    """How the parent names tests and files."""

    @property
    def root(self) -> Path: ...

    def test_name(self, item: pytest.Item) -> str: ...

    def show(self, path: Path) -> str: ...


class ProbeChild:
    """The pytest plugin of a probe process. It is told when each test begins and ends."""

    def __init__(self, config: pytest.Config, job_file: Path, names: Names, patches: Patches) -> None:
        self._job = job = msgspec.json.decode(job_file.read_bytes(), type=Job)
        self._output, self._names = observations_file(job_file), names
        if not job.assertions:
            disregard_assertions(names.root)
        self._test_files: set[str] = set()
        self._ended: tuple[str, PendingResult | None] | None = None
        self._failure = ""
        self._progress: Progress | None = None
        self.instant = job.instant
        self.outer_clock = self._clock = Clock(names.root, "time-machine", job.instant, shift=job.shift_for)
        self.outer_clock.start()
        config.add_cleanup(self.outer_clock.stop)
        shift_tests_own_clocks(lambda frame: self._clock.offset(frame), patches)

    def begin_test(self, instant: float | None, step: float) -> Clock:
        """Returns the test's clock, which is frozen and shifted whether or not the test has a cassette."""
        instant = self._job.instant if instant is None else instant
        self._clock = Clock(self._names.root, "time-machine", instant, step, self._job.shift_for)
        return self._clock

    def stretch(self, name: str, session: Session) -> None:
        """If that is the job."""
        plan = self._job.plans.get(name)
        self._progress = session.stretch(plan, self._job.turns) if plan else None

    def end_test(self, name: str, result: PendingResult | None) -> None:
        """`result` is None if the test had nothing to check."""
        self._ended = name, result

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        vars(config.option).update({name: value for name, value in _QUIET.items() if hasattr(config.option, name)})

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, None, None]:
        """Overrides other plugins' selection, since a shard may be cut differently in this process."""
        wanted = set(self._job.tests)
        chosen = [item for item in items if self._names.test_name(item) in wanted]
        self._test_files = {self._names.show(path) for path in {item.path for item in items}}
        yield
        items[:] = chosen

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not report.passed:
            skipped = isinstance(report.longrepr, tuple) and report.longrepr[2]
            self._failure = self._failure or skipped or report.longreprtext
        if report.when == "teardown" and self._ended:
            with self._output.open("a") as file:
                print(pack(self._observe(*self._ended)), file=file)
            self._ended, self._failure = None, ""

    def _observe(self, name: str, result: PendingResult | None) -> Observation:
        earlier, own = self.outer_clock.readers, self._clock.readers
        observation = Observation(
            test=name,
            layouts=[layout for layout in result.layouts if layout.shared] if result else [],
            leaks=[error for error in result.run.errors if error.rule == TIMESTAMP_LEAK.id] if result else [],
            readers=list(earlier | own),
            secrets=result.secrets if result else {},
            progress=self._progress if result else None,
            findings=result.run.findings if result and self._progress else [],
            failure="" if result and result.run.completed else self._failure or "it made no model call",
        )
        # The agent's code may have cached what it read for this test, so those lines are suspects in the next too.
        earlier |= {line: None for line in own if line.rpartition(":")[0] not in self._test_files}
        return observation
