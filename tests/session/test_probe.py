"""The probe's experiments, on a function that stands in for its child processes."""

from datetime import UTC, datetime, timedelta

import pytest

from agentreplay.core.model.prompt import Block, Kind, Tier
from agentreplay.core.model.verdict import Run
from agentreplay.core.snapshot import Layout, SentLayer
from agentreplay.probe.job import Observation
from agentreplay.probe.launcher import Launcher
from agentreplay.probe.parent import Probe
from agentreplay.session.result import PendingResult


def layouts(prompt):
    block = Block(Tier.SYSTEM, Kind.TEXT, prompt, ".text")
    return [Layout("main", 1, None, [SentLayer("system", "global", [("system[0]", block)], 0, 2000)])]


def probe(prompt_in, readers=()):
    """Of a test that first sent `usual`, and sends `prompt_in(job)` in a child. Gives its errors and the jobs."""
    jobs = []

    class Children:
        def run(self, job):
            jobs.append(job)
            return {"test": Observation(test="test", layouts=layouts(prompt_in(job)), readers=list(readers))}

    result = PendingResult(test="test", run=Run(name="test"), layouts=layouts("usual"))
    Probe(Children(), [result]).examine()
    return result.run.errors, jobs


def test_a_steady_prompt_passes_after_three_dates_and_seeds():
    errors, jobs = probe(lambda job: "usual")
    assert (errors, len(jobs), len({job.seed for job in jobs}), len({job.shift for job in jobs})) == ([], 3, 3, 3)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_difference_under_any_one_seed_fails(seed):
    errors, _ = probe(lambda job: "other" if job.seed == seed else "usual")
    assert [error.rule for error in errors] == ["unstable-value"]


def test_each_shift_changes_every_part_of_any_date():
    starts = [datetime(2027, 1, 1, tzinfo=UTC) + timedelta(hours=7 * n, seconds=61 * n) for n in range(5000)]
    for job in probe(lambda job: "usual")[1]:
        for start in starts:
            before, after = (f"{at:%Y %m %a %H %M %S}".split() for at in (start, start + timedelta(seconds=job.shift)))
            assert all(map(str.__ne__, before, after))


@pytest.mark.parametrize(("lines", "left"), [(256, 1), (512, 2)])
def test_eight_halvings_look_for_the_line_that_leaks_the_time(lines, left):
    readers = [f"agent.py:{n}" for n in range(lines)]
    (leak,), _ = probe(lambda job: "other" if job.shift_for("agent.py:77") else "usual", readers)
    assert (leak.rule, len(leak.clock_reads), "agent.py:77" in leak.clock_reads) == ("timestamp-leak", left, True)


@pytest.mark.parametrize(("seconds", "timeout"), [(0, 20), (10, 70)])
def test_a_child_may_take_20_seconds_more_than_five_times_the_run(pytestconfig, seconds, timeout):
    assert Launcher(pytestconfig, "JOB", seconds).timeout == timeout
