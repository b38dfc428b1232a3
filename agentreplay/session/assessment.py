"""Judging one test's traffic: the analysis of its requests, and what only a test can get wrong."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import structs

from agentreplay.app.analysis import Analysis
from agentreplay.app.settings import MarkOptions
from agentreplay.core.decide import Terms, decide
from agentreplay.core.errors import InputError
from agentreplay.core.model.finding import Finding
from agentreplay.core.model.verdict import Mode, Run
from agentreplay.core.rules.gates import against_floors
from agentreplay.core.rules.unchecked import NOTHING_CHECKED, UNUSED_DECLARATION
from agentreplay.core.snapshot import Layout, layouts
from agentreplay.core.trace import Trace
from agentreplay.session.declarations import Declarations
from agentreplay.session.incidents import Incidents
from agentreplay.session.log import RequestLog, Sent

_RECORDERS = ("vcr", "cassetter")


class Assessment:
    """The analysis of the requests that a test has sent so far."""

    def __init__(
        self, name: str, options: MarkOptions, mode: Mode, log: RequestLog, declarations: Declarations, completed: bool
    ) -> None:
        self._options, self._settings, self._declarations = options, log.settings, declarations
        self.unreadable: Finding | None = None
        """About the first request that the analysis rejected."""
        analysis = Analysis(log.settings, log.readers)
        log.secrets.notice()
        time = 0.0
        for sent in _in_order(log.sent):
            exchange = sent.capture.so_far() if sent.capture else sent.exchange
            # No time passes, however slow this machine is.
            if sent.answer.mode in ("watched", "faked") or sent.answer.refusal:
                exchange.time, exchange.latency = time, 0
            # A provider would have had a request that a recorder refused. A mock may raise to play a failure.
            if sent.refused_by and (sent.refused_by in _RECORDERS or not completed):
                exchange.ended = ""
            time = exchange.time or 0
            try:
                self._add(analysis, sent)
            except InputError as error:
                message = f"a request cannot be checked: {error}"
                self.unreadable = self.unreadable or NOTHING_CHECKED.finding(message, help="")
        layers = [layer.spec() for layer in (log.settings.layers if options.layers is None else options.layers)]
        self._run, self._trace = analysis.conclude(name, mode, layers, declarations.allowances, log.secrets.hide)

    @property
    def broken(self) -> bool:
        """The requests themselves break a rule."""
        return bool(self._run.errors)

    @property
    def trace(self) -> Trace:
        return self._trace

    def layouts(self, folders: Iterable[Path]) -> list[Layout]:
        """Each conversation's, with `folders` made anonymous."""
        return layouts(self._trace, [str(folder) for folder in folders])

    def result(self, incidents: Incidents, review: Iterable[Finding], *, completed: bool, final: bool) -> Run:
        """The run with all of its findings. `review` holds the responder's.

        What is unused or below a floor counts only if the test ran to its end, since an early stop explains both.
        """
        over = final and not incidents.fatal
        whole = over and completed
        findings = [finding for finding in self._run.findings if whole or finding.rule != UNUSED_DECLARATION.id]
        own = [*incidents.fatal, *incidents.unchecked, *(review if over else ())]
        if whole:
            own += [*self._declarations.unused(), *self._unused_layers(), *self._floors()]
        run = structs.replace(self._run, findings=findings, completed=completed or bool(incidents.fatal))
        return decide(run, own, Terms(self._settings.rules))

    def _add(self, analysis: Analysis, sent: Sent) -> None:
        answer, origin = sent.answer, sent.origin
        if call := analysis.add(sent.exchange, answer.prompt, answer.reply):
            call.faked = answer.mode == "faked"
            call.source, call.caller, call.clock_reads = origin.line, origin.caller, sent.clock_reads
            call.fork = sent.exchange.fork = self._declarations.resolve(sent.declaration, call.prompt, origin.callers)
            if sent.may_cut and not sent.may_cut.has_request:
                call.may_cut = sent.exchange.may_cut = self._declarations.use(sent.may_cut)
            if (recorded := answer.recorded_prompt) and recorded.key(recorded.end) != call.prompt.key(call.prompt.end):
                call.recorded = recorded

    def _unused_layers(self) -> Iterator[Finding]:
        found = {layer.name for step in self._trace.openers() for layer in self._trace.layers(step)}
        for layer in self._options.layers or ():
            if found and layer.name not in found:
                yield UNUSED_DECLARATION.finding(f"layer `{layer.name}` is declared, but no block belongs to it")

    def _floors(self) -> Iterator[Finding]:
        if self._options.gates and not self._run.tokens.total:
            yield NOTHING_CHECKED.finding("the test has a floor for its hit rate, but made no model request")
        yield from against_floors(self._run.tokens, self._options.fail_under, self._options.min_efficiency)


def _in_order(requests: list[Sent]) -> list[Sent]:
    """In the cassette's order if it answered them all, so that the verdict does not depend on how threads ran."""
    if any(sent.answer.position is None for sent in requests):
        return list(requests)
    return sorted(requests, key=lambda sent: (sent.exchange.idle, sent.answer.position))
