"""One test's HTTP traffic, from its first request to its result."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from msgspec import structs

from agentreplay import providers
from agentreplay.app.secrets import Secrets
from agentreplay.app.settings import MarkOptions, Settings
from agentreplay.core.errors import InputError
from agentreplay.core.model.call import Allowance
from agentreplay.core.model.verdict import Mode, Run
from agentreplay.core.rules.unchecked import FILE_UNUSABLE, NOTHING_CHECKED
from agentreplay.core.snapshot import Layout
from agentreplay.http.exchange import Exchange, Request
from agentreplay.intercept import frames
from agentreplay.intercept.capture import Capture
from agentreplay.intercept.clock import real
from agentreplay.intercept.clock.stepping import Clock
from agentreplay.intercept.raw import RawRequest
from agentreplay.intercept.router import Blocked, Listener
from agentreplay.session.assessment import Assessment
from agentreplay.session.declarations import Declaration, Declarations
from agentreplay.session.guards.guard import Guard
from agentreplay.session.log import RequestLog, Sent
from agentreplay.session.recognition import on_model_path
from agentreplay.session.responder import Answer, Responder
from agentreplay.storage.cassettes import Cassette


class Session(Listener):
    """Hears a test's requests, has its responder answer them, and logs them. Any thread may send one."""

    def __init__(self, responder: Responder, log: RequestLog, guard: Guard, clock: Clock, root: Path) -> None:
        self.guard = guard
        """Takes the calls that the session cannot. The two share their incidents, so those fail the test too."""
        self.clock = clock
        self._responder, self._log, self._incidents, self._root = responder, log, guard.incidents, root
        self._declarations = Declarations(log.settings.forks)
        self._began, self._began_ms = real.now(), real.milliseconds()
        self._idle = 0.0
        self._tearing_down = False
        self._lock = threading.RLock()
        if responder.failure:
            self._incidents.fail(responder.failure)

    # What the router asks.

    def needs_body(self, raw: RawRequest) -> bool:
        return on_model_path(raw)

    def route(self, raw: RawRequest) -> Exchange | Capture | None:
        if not self._responder.wants(raw):
            return None
        with self._lock:
            request = self._log.read(raw)
            answer = self._responder.respond(request)
            capture = self._note(request, answer) if answer.mode else None
            if answer.refusal:
                raise self._incidents.block(answer.refusal)
            return answer.exchange or capture

    def watch(self, raw: RawRequest) -> Capture | None:
        if not on_model_path(raw):
            return None
        with self._lock:
            request = self._log.read(raw)
            return self._note(request, Answer(mode="watched")) if providers.calls_model(request) else None

    def refuse(self, reason: str) -> Blocked:
        return self._incidents.block(self._responder.stale(reason))

    def connecting(self, host: str, port: int) -> None:
        if refusal := self._responder.refuse_connection(host, port):
            raise self._incidents.block(refusal)

    def bypassed(self, method: str, host: str, port: int, path: str, *, watched: bool) -> None:
        self.guard.bypassed(method, host, port, path, watched=watched)

    # What the test does.

    def declare(self, declaration: Declaration) -> None:
        self._declarations.forks.append(declaration)

    def allow(self, allowance: Allowance) -> None:
        self._declarations.allowances.append(allowance)

    def advance(self, seconds: float) -> None:
        """Lets time pass, for the clock and for the simulated cache."""
        self._idle += seconds
        self.clock.move(seconds)

    def raised(self, error: BaseException) -> None:
        if not (self.stopped or self._log.sent) and (finding := self._responder.explain(error)):
            self._incidents.fail(finding)

    def begin_teardown(self) -> None:
        self._tearing_down = True

    # How it went.

    @property
    def settings(self) -> Settings:
        return self._log.settings

    @property
    def secrets(self) -> Secrets:
        return self._log.secrets

    @property
    def goes_live(self) -> bool:
        return self._responder.goes_live

    @property
    def mode(self) -> Mode:
        live = (sent.exchange.request for sent in self._log.sent if sent.answer.mode == "recorded")
        return "recorded" if any(map(providers.calls_model, live)) else self._responder.mode

    @property
    def stopped(self) -> bool:
        """A call was blocked or the cassette is unusable. The test then fails, whatever its own result."""
        return bool(self._incidents.fatal)

    @property
    def refused(self) -> bool:
        """A mock or another recorder raised in place of a response."""
        return any(sent.refused_by for sent in self._log.sent)

    @property
    def allowances(self) -> list[Allowance]:
        return self._declarations.allowances

    @property
    def empty(self) -> bool:
        """There is nothing to check: no cassette, model call, declaration or incident."""
        declared = self._declarations.forks or not all(each.optional for each in self.allowances)
        troubled = self.stopped or self._incidents.unchecked
        return not (self._responder.mode != "watched" or declared or troubled or self._log.model_calls())

    @property
    def final(self) -> bool:
        """Of a test whose body has ended: no more requests are expected before it is judged."""
        return self._tearing_down or not self._responder.expects_teardown_calls()

    @property
    def revision(self) -> int:
        """Grows with each request and incident."""
        return len(self._log.sent) + len(self._incidents.fatal) + len(self._incidents.unchecked)

    def gave_a_placeholder(self) -> bool:
        return self._responder.gave_a_placeholder()

    def assess(
        self, name: str, options: MarkOptions, folders: Iterable[Path] = (), *, completed: bool, final: bool
    ) -> tuple[Run, list[Layout]]:
        """The result so far, not yet redacted, and each conversation's layers with `folders` made anonymous.

        `completed` if the test's body passed; `final` if no more requests will come.
        """
        assessment = Assessment(name, options, self.mode, self._log, self._declarations, completed)
        if assessment.unreadable:
            self._incidents.block(assessment.unreadable)
        review = self._responder.review(self.clock, completed=completed, broken=assessment.broken)
        run = assessment.result(self._incidents, review, completed=completed, final=final)
        return run, assessment.layouts(folders)

    def save(self, test: str, write: Callable[[Cassette], None]) -> bool:
        """Gives the recording to `write`, and says whether that worked. Call `assess` first: it settles the forks."""
        captures = [sent.capture for sent in self._log.sent if sent.answer.mode == "recorded" and sent.capture]
        for capture in captures:
            self.secrets.notice(capture.headers)
        exchanges = [capture.so_far() for capture in captures]
        if all(exchange.failed for exchange in exchanges if providers.calls_model(exchange.request)):
            help_ = "check the key and record again; test the handling of errors alone with a mock transport"
            self._incidents.fail(NOTHING_CHECKED.finding("nothing was recorded: every model call failed", help=help_))
            return False
        exchanges[0].allowances = tuple(self._declarations.allowances)
        began = datetime.fromtimestamp(0, UTC) + timedelta(seconds=self._began)
        try:
            write(Cassette(test, began, exchanges, sorted(self._responder.variables)))
        except InputError as error:
            self._incidents.fail(FILE_UNUSABLE.finding(str(error), help=self._responder.advice()))
            return False
        return True

    def _note(self, request: Request, answer: Answer) -> Capture | None:
        """Logs a request and steps the clock. Returns a capture if the response is still to come."""
        given, is_turn = answer.exchange, providers.asks_for_answer(request)
        exchange = (
            structs.replace(given, request=request, fork=None, may_cut=None) if given else Exchange(request=request)
        )
        exchange.idle, exchange.teardown = self._idle, self._tearing_down
        capture = None if given or answer.refusal else Capture(exchange)
        if capture and answer.mode == "recorded":
            exchange.time = (capture.started - self._began_ms) / 1000
        sent = Sent(
            exchange=exchange,
            answer=answer,
            capture=capture,
            origin=frames.origin(self._root),
            declaration=self._declarations.surrounding(),
            may_cut=self._declarations.without_request(),
            clock_reads=self.clock.take_reads() if is_turn else (),
        )
        self._log.sent.append(sent)
        if is_turn and sent.declaration:
            sent.declaration.has_request = True
        if given:
            self.clock.skip_next_sleep(given.failed or given.ended in ("dropped", "timeout"))
        if is_turn and not (answer.refusal or exchange.failed):
            self.clock.end_turn()
        return capture
