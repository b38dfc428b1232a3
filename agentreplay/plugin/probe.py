"""The probe: rerun tests in fresh processes on other dates and hash seeds, and compare their shared layers.

Each process serves all the tests that are still in question, so their number is bounded whatever the suite's size.
A difference is explained by experiment, not by the look of the text: it is a time if shifting the clock causes it, and
the line that read the clock is found by shifting half of the candidate lines at a time.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path

import msgspec
import pytest

from agentreplay.core.divergence import Change
from agentreplay.core.judge import relevel
from agentreplay.core.rules import unstable
from agentreplay.core.rules.layering import LAYER_CHANGED
from agentreplay.core.rules.unchecked import PROBE_FAILED
from agentreplay.core.snapshot import Difference, first_difference
from agentreplay.core.text import visible
from agentreplay.core.verdict import Finding
from agentreplay.core.volatile import Volatility
from agentreplay.intercept.clock import real
from agentreplay.plugin import PROBE_VARIABLE
from agentreplay.plugin.outcome import Outcome
from agentreplay.plugin.parcels import unpack
from agentreplay.plugin.probed import Job, Observation

# From any start, each of these changes the year, month, weekday, hour, minute and second.
_SHIFTS = [
    timedelta(days=days, hours=hours, minutes=11, seconds=13).total_seconds()
    for days, hours in ((432, 7), (611, 13), (871, 19))
]
_WAYS_OUT = f"{PROBE_FAILED.fix}, or mark this test `agent_replay(probe=False)`"
_HALVINGS = 8
_PATIENCE = 20  # seconds, on top of five times what the tests took
_NOT_INHERITED = ("COV_CORE_", "COVERAGE_PROCESS_", "PYTEST_XDIST_", "PYTEST_CURRENT_TEST", "GITHUB_STEP_SUMMARY")


class Probe:
    def __init__(self, config: pytest.Config, seconds: float) -> None:
        self._config = config
        self._timeout = _PATIENCE + 5 * seconds
        self._instant = real.now()
        self._assertions = True
        self._trouble = ""

    def examine(self, outcomes: list[Outcome]) -> None:
        """Adds what it finds to the outcomes' runs."""
        leaks = {
            outcome.test: finding
            for outcome in outcomes
            for finding in reversed(outcome.run.errors)
            if len(finding.clock_reads) > 1
        }
        unseen = self._compare({outcome.test: outcome for outcome in outcomes if outcome.layouts}, leaks)
        if failed := {test: outcome for test, (outcome, seen) in unseen.items() if seen}:
            self._assertions = False  # a test may assert today's date before it gets to the model
            unseen = {test: item for test, item in unseen.items() if test not in failed} | self._compare(failed, {})
        for outcome, seen in unseen.values():
            reason = seen.failure.strip().splitlines()[-3:] if seen else self._trouble.splitlines()
            message = "the test stopped short in the probe" if seen else "the probe did not finish"
            notes = [visible(line[:200]) for line in reason]
            self._add(outcome, PROBE_FAILED.finding(message, notes=notes, help=_WAYS_OUT))

    def _compare(
        self, pending: dict[str, Outcome], leaks: dict[str, Finding]
    ) -> dict[str, tuple[Outcome, Observation | None]]:
        """Returns the tests whose layers the probe did not get to see."""
        unseen: dict[str, tuple[Outcome, Observation | None]] = {}
        first: dict[str, Observation] = {}
        for seed, shift in enumerate(_SHIFTS, 1):
            seen = self._run(pending, seed, shift)
            suspects = {}
            for test, outcome in list(pending.items()):
                observation = seen.get(test)
                difference = observation and first_difference(outcome.layouts, observation.layouts)
                if observation and observation.leaks:
                    self._add(outcome, leaks.setdefault(test, observation.leaks[0]))
                elif observation and difference:
                    suspects[test] = outcome, observation, difference
                elif observation is None or len(observation.layouts) < len(outcome.layouts):
                    unseen[test] = outcome, observation
                elif hidden := _behind_placeholders(first.setdefault(test, observation), observation):
                    self._add(outcome, unstable.between_runs("value", hidden, []))
                else:
                    continue
                del pending[test]
            self._find_lines(leaks | self._explain(suspects, seed), shift)  # a shift that is known to show them
            leaks = {}
        return unseen

    def _explain(self, suspects: dict[str, tuple[Outcome, Observation, Difference]], seed: int) -> dict[str, Finding]:
        """Reports each difference, and returns those that are times."""
        unclear = [test for test, (*_, difference) in suspects.items() if difference.change.volatility != "order"]
        control = self._run(unclear, seed, 0)
        moved = [test for test, seen in control.items() if first_difference(seen.layouts, suspects[test][0].layouts)]
        repeat = self._run(moved, seed, 0)

        leaks = {}
        for test, (outcome, shifted, difference) in suspects.items():
            cause: Volatility = difference.change.volatility or "value"
            readers: list[str] = []
            if unshifted := control.get(test):
                if test in repeat and (noise := first_difference(unshifted.layouts, repeat[test].layouts)):
                    difference, cause = noise, noise.change.volatility or "value"
                elif by_clock := first_difference(unshifted.layouts, shifted.layouts):
                    difference, cause, readers = by_clock, "time", shifted.readers
            finding = unstable.between_runs(cause, difference, readers)
            self._add(outcome, finding)
            if readers:
                leaks[test] = finding
        return leaks

    def _find_lines(self, leaks: dict[str, Finding], shift: float) -> None:
        control = self._run([test for test, leak in leaks.items() if len(leak.clock_reads) > 1], 1, 0)
        for attempt in range(_HALVINGS):
            open_ = {test: leak for test, leak in leaks.items() if len(leak.clock_reads) > 1 and test in control}
            lines = _half([leak.clock_reads for leak in open_.values()], attempt)
            seen = self._run(open_, 1, shift, lines)
            if not seen:
                return
            for test, observation in seen.items():
                if observation.layouts or observation.leaks:
                    among = _differs(control[test], observation)
                    remaining = [line for line in leaks[test].clock_reads if (line in lines) == among]
                    leaks[test].clock_reads = remaining or leaks[test].clock_reads

    def _add(self, outcome: Outcome, finding: Finding) -> None:
        """A leak is the more specific cause of a changed layer, and `--snapshot-update` is no remedy for it."""
        run = outcome.run
        added = relevel([finding], outcome.levels)
        if finding.rule == PROBE_FAILED.id and outcome.snapshot:
            outcome.snapshot.probed = False
        elif finding.severity == "error" and added:
            run.findings = [other for other in run.findings if other.rule != LAYER_CHANGED.id]
        run.findings = relevel([*added, *run.findings], {})

    def _run(
        self, tests: Iterable[str], seed: int, shift: float, lines: list[str] | None = None
    ) -> dict[str, Observation]:
        job = Job(tests=list(tests), instant=self._instant, shift=shift, lines=lines)
        if not job.tests:
            return {}
        with tempfile.TemporaryDirectory(prefix="agentreplay-", ignore_cleanup_errors=True) as name:
            folder = Path(name)
            job_file, output, log = folder / "job.json", folder / "job.jsonl", folder / "log"
            job_file.write_bytes(msgspec.json.encode(job))
            output.touch()
            (folder / "tmp").mkdir()
            environment = {key: value for key, value in os.environ.items() if not key.startswith(_NOT_INHERITED)}
            environment |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(folder / "tmp"))
            environment |= {PROBE_VARIABLE: str(job_file), "PYTHONHASHSEED": str(1000 + seed)}
            try:
                with log.open("wb") as sink:
                    status = subprocess.run(
                        self._command(folder),
                        cwd=self._config.invocation_params.dir,
                        env=environment,
                        stdin=subprocess.DEVNULL,
                        stdout=sink,
                        stderr=sink,
                        timeout=self._timeout,
                        check=False,
                    ).returncode
                last_lines = log.read_text(errors="replace").strip().splitlines()[-3:]
                self._trouble = "\n".join([f"it exited with status {status} without running this test", *last_lines])
            except subprocess.TimeoutExpired:
                self._trouble = f"it hung, and was stopped after {self._timeout:.0f} s"
            written = output.read_text().split("\n")[:-1]
        return {seen.test: seen for seen in (unpack(line, Observation) for line in written)}

    def _command(self, folder: Path) -> list[str]:
        has = self._config.pluginmanager.has_plugin
        arguments = [argument for argument in map(str, self._config.invocation_params.args) if argument != "--"]
        arguments += [
            f"--basetemp={folder / 'pytest'}",
            *(["-o", f"cache_dir={folder / 'cache'}"] * has("cacheprovider")),
        ]
        arguments += ["-n0"] * hasattr(self._config.option, "numprocesses") + ["--no-cov"] * hasattr(
            self._config.option, "no_cov"
        )
        if self._assertions:
            return [sys.executable, "-m", "pytest", *arguments]
        return [
            sys.executable,
            "-O",
            "-m",
            "pytest",
            *arguments,
            "--assert=plain",
            "-W",
            "default::pytest.PytestConfigWarning",
        ]


def _half(candidates: list[list[str]], attempt: int) -> list[str]:
    """Lines that split every test's candidates as evenly as they can. Each attempt cuts in another place."""
    side: dict[str, bool] = {}
    for lines in candidates:
        turn = attempt % len(lines)
        for line in lines[turn:] + lines[:turn]:
            taken = [side[other] for other in lines if other in side]
            side.setdefault(line, 2 * sum(taken) < max(len(taken), 1))
    return [line for line, shifted in side.items() if shifted]


def _behind_placeholders(one: Observation, other: Observation) -> Difference | None:
    """A fresh token in a shared layer is a leak too, though it reads as `<secret-1>` in every run."""
    varying = [mark for mark, checksum in one.secrets.items() if other.secrets.get(mark) != checksum]
    blocks = ((layout, layer, *block) for layout in one.layouts for layer in layout.shared for block in layer.blocks)
    for layout, layer, path, block in blocks:
        if mark := next((mark for mark in varying if mark in block.content), None):
            return Difference(layout, layer, Change(path=path + block.field, excerpt=[f"  {mark} has another value"]))
    return None


def _differs(control: Observation, other: Observation) -> bool:
    excerpts = [[leak.excerpt for leak in seen.leaks[:1]] for seen in (control, other)]
    if control.leaks and other.leaks:
        return excerpts[0] != excerpts[1]
    return first_difference(control.layouts, other.layouts) is not None
