"""Running tests again as long sessions, in one other process."""

from __future__ import annotations

from msgspec import structs

from agentreplay.core.model.finding import Finding
from agentreplay.core.places import STRETCHED
from agentreplay.core.rules import can_be_allowed
from agentreplay.core.rules.unchecked import PROBE_FAILED, STRETCH_INCOMPLETE
from agentreplay.core.text import count, visible
from agentreplay.intercept.clock import real
from agentreplay.probe.job import Job, Observation
from agentreplay.probe.launcher import Launcher
from agentreplay.session.result import PendingResult

_SECONDS_A_TURN = 2  # that the process may take on top of the usual


def stretch(launcher: Launcher, results: list[PendingResult], turns: int) -> list[str]:
    """Adds the findings to the tests, and returns what to tell the user of how far each got."""
    chosen: dict[str, PendingResult] = {}
    for result in sorted(results, key=lambda result: -len(result.plan.ends if result.plan else ())):
        if result.plan and result.run.passed:
            chosen.setdefault(result.agent, result)
    if not chosen:
        return ["nothing was stretched: no replayed or faked test that passed has a tool loop"]
    plans = {result.test: result.plan for result in chosen.values() if result.plan}
    launcher.timeout += _SECONDS_A_TURN * turns * len(plans)
    job = Job(tests=list(plans), instant=real.now(), seed=0, shift=0, assertions=False, plans=plans, turns=turns)
    seen = launcher.run(job)
    lines = [_conclude(result, seen.get(result.test), turns, launcher.trouble) for result in chosen.values()]
    others = sum(bool(result.plan) for result in results) - len(chosen)
    headline = f"stretched {count(len(chosen), 'test')}" + (
        f", one for each agent of {others + len(chosen):,}" if others else ""
    )
    return ["\n  ".join([f"{headline}:", *sorted(lines)])]


def _conclude(result: PendingResult, seen: Observation | None, turns: int, trouble: str) -> str:
    if seen is None or seen.progress is None:
        notes = _last_lines(seen.failure if seen else trouble)
        help_ = "make the test run in a fresh process, or mark it `agent_replay(probe=False)`"
        result.add(PROBE_FAILED.finding("the test could not be stretched", notes=notes, help=help_))
        return f"{result.run.name}: did not run"
    result.stretched, progress = True, seen.progress
    known = {(finding.rule, finding.place) for finding in result.run.findings}
    new = (each for each in seen.findings if can_be_allowed(each.rule) and (each.rule, each.place) not in known)
    result.run.findings += [_in_long_session(finding) for finding in new if finding.severity != "note"]
    how_far = f"{progress.turns:,} of {count(turns, 'more turn')}, up to {progress.largest:,} tokens"
    ending = "never ends" if progress.endless else "stopped early" if progress.turns < turns else ""
    incomplete = STRETCH_INCOMPLETE.finding(f"the agent {ending}: {how_far}", notes=_last_lines(seen.failure))
    result.add(*[incomplete] if ending else [])
    return f"{result.run.name}: {how_far}" + (f"; the agent {ending}" if ending else "")


def _in_long_session(finding: Finding) -> Finding:
    """Its requests are none of those that the report lists for the test."""
    since = f"{count(len(finding.requests), 'request')} of the stretched run, from request {finding.request} on"
    return structs.replace(
        finding,
        message=f"in a long session, {finding.message}",
        place=finding.place + STRETCHED,
        request=None,
        requests=[],
        notes=[f"it hit {since}", *(note for note in finding.notes if not note.startswith("request "))],
    )


def _last_lines(text: str) -> list[str]:
    return [visible(line[:200]) for line in text.strip().splitlines()[-3:]]
