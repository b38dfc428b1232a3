"""Judging one test's traffic: the analysis of its requests, and what only a test can get wrong."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from msgspec import structs

from agentreplay.app.analysis import Analysis
from agentreplay.app.settings import Marker
from agentreplay.core.errors import InputError
from agentreplay.core.judge import relevel
from agentreplay.core.rules.gates import against_floors
from agentreplay.core.rules.unchecked import CASSETTE_STALE, NOTHING_CHECKED, UNUSED_DECLARATION
from agentreplay.core.snapshot import Layout, layouts
from agentreplay.core.text import count
from agentreplay.core.verdict import Finding, Run
from agentreplay.plugin.traffic import Replay, Sent, Traffic


class Assessment:
    """Of the requests that a test has sent so far."""

    def __init__(self, name: str, traffic: Traffic, marker: Marker) -> None:
        self._traffic, self._marker = traffic, marker
        settings = traffic.project.settings
        analysis = Analysis(settings, traffic.readers)
        traffic.secrets.more_traffic()
        time = 0.0
        for sent in _in_order(traffic.sent):
            exchange = sent.capture.so_far() if sent.capture else sent.exchange
            if not (sent.live or sent.take):  # a mock answers at once, however slow this machine is
                exchange.time, exchange.latency = time, 0
            time = exchange.time or 0
            try:
                self._add(analysis, sent)
            except InputError as error:
                traffic.block(NOTHING_CHECKED, f"a request cannot be checked: {error}", help="")
        layers = [layer.spec() for layer in (settings.layers if marker.layers is None else marker.layers)]
        allowances = traffic.declarations.allowances
        self.run, self._trace = analysis.conclude(
            name, layers, allowances, declarable=traffic.mode != "watched", hide=traffic.secrets.hide
        )
        self.run.mode = traffic.mode

    def layouts(self, *folders: Path) -> list[Layout]:
        return layouts(self._trace, [str(folder) for folder in folders])

    def result(self, *, completed: bool, final: bool) -> Run:
        """`completed` if the test's body passed; `final` if no more requests will come."""
        traffic = self._traffic
        whole = completed and final and not traffic.obstacles
        findings = [finding for finding in self.run.findings if whole or finding.rule != UNUSED_DECLARATION.id]
        own = [*traffic.obstacles, *traffic.unjudged, *(self._staleness(completed) if final else ())]
        if whole:
            own += [*traffic.declarations.unused(), *self._unused_layers(), *self._floors()]
        findings = relevel([*findings, *own], traffic.project.settings.rules)
        return structs.replace(self.run, findings=findings, completed=completed or bool(traffic.obstacles))

    def _add(self, analysis: Analysis, sent: Sent) -> None:
        take, origin = sent.take, sent.origin
        if call := analysis.add(sent.exchange, sent.prompt, take.reply if take and sent.prompt else None):
            call.source, call.caller, call.clock_reads = origin.line, origin.caller, sent.clock_reads
            declarations = self._traffic.declarations
            call.fork = sent.exchange.fork = declarations.resolve(sent.declaration, call.prompt, origin.callers)
            if take and take.prompt and take.prompt.key(take.prompt.end) != call.prompt.key(call.prompt.end):
                call.recorded = take.prompt

    def _staleness(self, completed: bool) -> Iterator[Finding]:
        traffic = self._traffic
        if not isinstance(traffic, Replay) or traffic.obstacles:
            return
        # Where a break explains the misfit, fixing the break is the remedy, and recording again is not.
        if (misfit := next((sent for sent in traffic.sent if sent.misfit), None)) and not self.run.errors:
            message = f"a request cannot have its recorded response: {misfit.misfit}"
            yield CASSETTE_STALE.finding(message, sent_from=misfit.origin.line, help=traffic.advice())
        elif unplayed := traffic.playback.unplayed():
            notes = [] if traffic.sent else ["if the test no longer calls a model, delete its cassette"]
            if traffic.step and traffic.sent and traffic.clock.readers:
                reader = next(iter(traffic.clock.readers))
                notes.append(
                    f"the clock steps {traffic.step:g} s after each response and is read at {reader}; "
                    "if that makes the agent stop at a deadline, lower `clock_step`"
                )
            if completed or (notes and traffic.sent):
                message = f"{count(len(unplayed), 'recorded model call')} never came"
                severity = "error" if completed else "warning"
                yield CASSETTE_STALE.finding(message, severity=severity, notes=notes, help=traffic.advice())

    def _unused_layers(self) -> Iterator[Finding]:
        found = {layer.name for step in self._trace.openers() for layer in self._trace.layers(step)}
        for layer in self._marker.layers or ():
            if found and layer.name not in found:
                yield UNUSED_DECLARATION.finding(f"layer `{layer.name}` is declared, but no block belongs to it")

    def _floors(self) -> Iterator[Finding]:
        if self._marker.gates and not self.run.tokens.total:
            yield NOTHING_CHECKED.finding("the test has a floor for its hit rate, but made no model request")
        yield from against_floors(self.run.tokens, self._marker.fail_under, self._marker.min_efficiency)


def _in_order(requests: list[Sent]) -> list[Sent]:
    """Threads reach a cassette in any order, and the verdict must not depend on which."""
    if not all(sent.take for sent in requests):
        return list(requests)
    return sorted(requests, key=lambda sent: (sent.exchange.idle, sent.take.order if sent.take else 0))
