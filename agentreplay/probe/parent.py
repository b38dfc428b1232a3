"""Finding and explaining what differs when tests run again.

Each process serves all the tests that are still in question, so their number is bounded whatever the suite's size.
A difference is explained by experiment, not by the look of the text: it is a time if shifting the clock causes it, and
the line that read the clock is found by shifting half of the candidate lines at a time.
"""

from __future__ import annotations

from collections.abc import Iterable
from datetime import timedelta

from msgspec import structs

from agentreplay.core.change import Change
from agentreplay.core.model.finding import Finding
from agentreplay.core.rules import unstable
from agentreplay.core.rules.unchecked import PROBE_FAILED
from agentreplay.core.snapshot import Difference, first_difference
from agentreplay.core.text import visible
from agentreplay.core.volatile import Volatility
from agentreplay.intercept.clock import real
from agentreplay.probe.job import Job, Observation
from agentreplay.probe.launcher import Launcher
from agentreplay.session.result import PendingResult

# From any start, each of these changes the year, month, weekday, hour, minute and second.
_SHIFTS = [
    timedelta(days=days, hours=hours, minutes=11, seconds=13).total_seconds()
    for days, hours in ((432, 7), (611, 13), (871, 19))
]
_WAYS_OUT = f"{PROBE_FAILED.fix}, or mark this test `agent_replay(probe=False)`"
_HALVINGS = 8  # the most processes that one search for a clock read may take


class Probe:
    """Fails a test whose shared layers differ between processes, and one whose layers it could not get to see."""

    def __init__(self, launcher: Launcher, results: list[PendingResult]) -> None:
        self._launcher = launcher
        self._results = {result.test: result for result in results}
        self._instant = real.now()
        self._assertions = True

    def examine(self) -> None:
        """Adds what it finds to the results' runs."""
        results = self._results.values()
        leaks = {
            result.test: finding
            for result in results
            for finding in reversed(result.run.errors)
            if len(finding.clock_reads) > 1
        }
        unseen = self._compare({result.test: result for result in results if result.layouts}, leaks)
        if failed := {test: result for test, (result, seen) in unseen.items() if seen}:
            self._assertions = False  # a test may assert today's date before it gets to the model
            unseen = {test: item for test, item in unseen.items() if test not in failed} | self._compare(failed, {})
        for result, seen in unseen.values():
            reason = seen.failure.strip().splitlines()[-3:] if seen else self._launcher.trouble.splitlines()
            message = "the test stopped short in the probe" if seen else "the probe did not finish"
            notes = [visible(line[:200]) for line in reason]
            result.add(PROBE_FAILED.finding(message, notes=notes, help=_WAYS_OUT))
            if result.snapshot:
                result.snapshot.probed = False

    def _compare(
        self, pending: dict[str, PendingResult], leaks: dict[str, Finding]
    ) -> dict[str, tuple[PendingResult, Observation | None]]:
        """Runs the tests under each shift until they differ. Returns those whose layers it did not get to see."""
        unseen: dict[str, tuple[PendingResult, Observation | None]] = {}
        first: dict[str, Observation] = {}
        for seed, shift in enumerate(_SHIFTS, 1):
            seen = self._run(pending, seed, shift)
            suspects = {}
            for test, result in list(pending.items()):
                observation = seen.get(test)
                difference = observation and first_difference(result.layouts, observation.layouts)
                if difference:
                    result.varying_lines += difference.change.lines_gone()
                if observation and observation.leaks:
                    result.add(leaks.setdefault(test, observation.leaks[0]))
                elif observation and difference:
                    suspects[test] = result, observation, difference
                elif observation is None or len(observation.layouts) < len(result.layouts):
                    unseen[test] = result, observation
                elif hidden := _behind_placeholders(first.setdefault(test, observation), observation):
                    result.add(unstable.between_runs("value", hidden, []))
                else:
                    continue
                del pending[test]
            self._find_lines(leaks | self._explain(suspects, seed), shift)  # a shift that is known to show them
            leaks = {}
        return unseen

    def _explain(
        self, suspects: dict[str, tuple[PendingResult, Observation, Difference]], seed: int
    ) -> dict[str, Finding]:
        """Reports each difference with its cause, and returns those that are times.

        A control run has the same seed and no shift. If it differs from its own repeat, the value is random.
        """
        unclear = [test for test, (*_, difference) in suspects.items() if difference.change.volatility != "order"]
        control = self._run(unclear, seed, 0)
        moved = [test for test, seen in control.items() if first_difference(seen.layouts, suspects[test][0].layouts)]
        repeat = self._run(moved, seed, 0)

        leaks = {}
        for test, (result, shifted, difference) in suspects.items():
            cause: Volatility = difference.change.volatility or "value"
            readers: list[str] = []
            if unshifted := control.get(test):
                if test in repeat and (noise := first_difference(unshifted.layouts, repeat[test].layouts)):
                    difference, cause = noise, noise.change.volatility or "value"
                elif by_clock := first_difference(unshifted.layouts, shifted.layouts):
                    difference, cause, readers = by_clock, "time", shifted.readers
            finding = unstable.between_runs(cause, difference, readers)
            result.add(finding)
            if readers:
                leaks[test] = finding
        return leaks

    def _find_lines(self, leaks: dict[str, Finding], shift: float) -> None:
        """Narrows each leak's `clock_reads` down to the line whose shift changes the prompt."""
        reads = {test: leak.clock_reads for test, leak in leaks.items() if len(leak.clock_reads) > 1}
        control = self._run(reads, 1, 0)
        for attempt in range(_HALVINGS):
            open_ = {test: lines for test, lines in reads.items() if len(lines) > 1 and test in control}
            shifted = _half(list(open_.values()), attempt)
            if not (seen := self._run(open_, 1, shift, shifted)):
                break
            for test, observation in seen.items():
                if observation.layouts or observation.leaks:
                    among = _differs(control[test], observation)
                    reads[test] = [line for line in reads[test] if (line in shifted) == among] or reads[test]
        for test, lines in reads.items():
            run, leak = self._results[test].run, leaks[test]
            run.findings = [
                structs.replace(finding, clock_reads=lines) if finding.excerpt == leak.excerpt else finding
                for finding in run.findings
            ]

    def _run(
        self, tests: Iterable[str], seed: int, shift: float, lines: list[str] | None = None
    ) -> dict[str, Observation]:
        job = Job(
            tests=list(tests), instant=self._instant, seed=seed, shift=shift, lines=lines, assertions=self._assertions
        )
        return self._launcher.run(job) if job.tests else {}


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
    """A secret that changes between runs is a leak too, though it reads as `<secret-1>` in each."""
    varying = [name for name, checksum in one.secrets.items() if other.secrets.get(name) != checksum]
    blocks = ((layout, layer, *block) for layout in one.layouts for layer in layout.shared for block in layer.blocks)
    for layout, layer, path, block in blocks:
        if name := next((name for name in varying if name in block.content), None):
            change = Change(path=path + block.field, old=f"{name}, one value", new=f"{name}, another value")
            return Difference(layout, layer, change)
    return None


def _differs(control: Observation, other: Observation) -> bool:
    excerpts = [[leak.excerpt for leak in seen.leaks[:1]] for seen in (control, other)]
    if control.leaks and other.leaks:
        return excerpts[0] != excerpts[1]
    return first_difference(control.layouts, other.layouts) is not None
