"""Inside a probe process: run the chosen tests on a shifted clock, and write down what they sent."""

from __future__ import annotations

from collections.abc import Generator
from pathlib import Path
from types import FrameType

import msgspec
import pytest
from msgspec import Struct

from agentreplay.core.rules.unstable import TIMESTAMP_LEAK
from agentreplay.core.snapshot import Layout
from agentreplay.core.verdict import Finding
from agentreplay.intercept.clock.libraries import shift_tests_own_clocks
from agentreplay.intercept.clock.stepping import Clock
from agentreplay.plugin.parcels import pack
from agentreplay.plugin.results import Tag
from agentreplay.plugin.run import ProbeClock
from agentreplay.plugin.runner import Runner

# Whatever would write a file, wait for a person or cut the run short.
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


class Job(Struct, frozen=True, kw_only=True):
    tests: list[str]
    instant: float
    """The time at import, and in tests that have no cassette."""
    shift: float
    lines: list[str] | None = None
    """If given, only the reads made by these lines are shifted."""


class Observation(Struct, kw_only=True):
    test: str
    layouts: list[Layout]
    leaks: list[Finding]
    """Between its turns."""
    readers: list[str]
    """Lines that read the clock in the test or before it."""
    secrets: dict[str, int]
    failure: str = ""


class Probed:
    def __init__(self, config: pytest.Config, runner: Runner, job_file: Path) -> None:
        self._runner = runner
        self._job = job = msgspec.json.decode(job_file.read_bytes(), type=Job)
        self._output = job_file.with_suffix(".jsonl")
        self._failure = ""
        self._test_files: set[str] = set()
        runner.probe = ProbeClock(job.instant, lambda line: job.shift if job.lines is None or line in job.lines else 0)
        self._clock = Clock(runner.project.locations.root, "time-machine", job.instant, shift=runner.probe.shift)
        self._clock.start()
        config.add_cleanup(self._clock.stop)
        shift_tests_own_clocks(self._offset, runner.patches)

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        vars(config.option).update({name: value for name, value in _QUIET.items() if hasattr(config.option, name)})

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, None, None]:
        """The choice is made before other plugins make theirs, and holds after: a shard may be cut differently here."""
        wanted = set(self._job.tests)
        chosen = [item for item in items if self._runner.project.locations.test_name(item) in wanted]
        self._test_files = {self._runner.project.locations.show(path) for path in {item.path for item in items}}
        yield
        items[:] = chosen

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not report.passed:
            skipped = isinstance(report.longrepr, tuple) and report.longrepr[2]
            self._failure = self._failure or skipped or report.longreprtext
        tag, run = Tag.on(report), self._runner.run
        if report.when != "teardown" or run is None:
            return
        outcome, own = tag and tag.outcome, run.traffic.clock.readers
        observation = Observation(
            test=run.name,
            layouts=[layout for layout in outcome.layouts if layout.shared] if outcome else [],
            leaks=[f for f in outcome.run.errors if f.rule == TIMESTAMP_LEAK.id] if outcome else [],
            readers=list(self._clock.readers | own),
            secrets=outcome.secrets if outcome else {},
            failure="" if outcome and outcome.run.completed else self._failure or "it made no model call",
        )
        # What the agent's code read for this test, it may have cached for the next.
        self._clock.readers |= {line: None for line in own if line.rpartition(":")[0] not in self._test_files}
        self._failure = ""
        with self._output.open("a") as file:
            print(pack(observation), file=file)

    def _offset(self, frame: FrameType | None) -> float:
        run = self._runner.run
        return (run.traffic.clock if run else self._clock).offset(frame)
