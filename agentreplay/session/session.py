"""One test's HTTP traffic, from its first request to its result."""

from __future__ import annotations

import threading
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from agentreplay import providers
from agentreplay.app.secrets import Secrets
from agentreplay.app.settings import MarkOptions, Settings
from agentreplay.core.errors import InputError
from agentreplay.core.model.call import Allowance
from agentreplay.core.model.prompt import Prompt
from agentreplay.core.model.verdict import Mode, Run
from agentreplay.core.rules.unchecked import FILE_UNUSABLE, NOTHING_CHECKED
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

if TYPE_CHECKING:  # a suite that fakes nothing should not wait for these
    from agentreplay.session.fake.model import FakeModel
    from agentreplay.session.fake.plan import Plan, Progress
    from agentreplay.session.fake.speaker import Speaker
    from agentreplay.session.fake.stretch import Stretch


class Session(Listener):
    """Hears a test's requests, has its responder answer them, and logs them. Any thread may send one."""

    def __init__(self, responder: Responder, log: RequestLog, guard: Guard, clock: Clock, root: Path) -> None:
        self.guard = guard
        """Takes the calls that the session cannot. The two share their incidents, so those fail the test too."""
        self.clock = clock
        self.step = log.settings.clock_step
        """For the clock, once the fake model answers."""
        self._responder, self._log, self._incidents, self._root = responder, log, guard.incidents, root
        self._declarations = Declarations(log.settings.forks)
        self._began, self._began_ms = real.now(), real.milliseconds()
        self._fake: FakeModel | None = None
        self._stretch: Stretch | None = None
        self._recorded_until = 0.0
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
            stretch = self._stretch if providers.calls_model(request) else None
            answer = stretch.answer(request, self._respond, self._is_aside) if stretch else self._respond(request)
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

    def fake(self) -> FakeModel:
        """From now on the fake model answers what the responder cannot."""
        from agentreplay.session.fake.model import FakeModel

        self._fake = self._fake or FakeModel(self._speaker)
        return self._fake

    def stretch(self, plan: Plan, turns: int) -> Progress:
        from agentreplay.session.fake.stretch import Stretch

        self._stretch = Stretch(plan, turns, self._speaker)
        return self._stretch.progress

    def advance(self, seconds: float) -> None:
        """Lets time pass, for the clock and for the simulated cache."""
        self._log.idle += seconds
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
        if self._stretch:
            return "stretched"
        modes = {sent.answer.mode for sent in self._log.model_calls()}
        for mode in ("recorded", "replayed", "faked"):
            if mode in modes or mode == self._responder.mode:
                return mode
        return "watched"

    @property
    def has_news(self) -> bool:
        """There is a recording to save, or one to add to or take from."""
        if self._responder.began is None:
            return self.mode == "recorded"
        return self._responder.drops_calls or any(sent.answer.mode == "recorded" for sent in self._log.sent)

    @property
    def callers(self) -> set[str]:
        """Every function that a model call has come through."""
        return {caller for sent in self._log.model_calls() for caller in sent.origin.callers}

    @property
    def obstacle(self) -> str | None:
        return self._responder.obstacle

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
        told = self._fake and self._fake.told
        return not (self._responder.mode != "watched" or declared or told or troubled or self._log.model_calls())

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

    def assess(self, name: str, options: MarkOptions, *, completed: bool, final: bool) -> tuple[Run, Assessment]:
        """The result so far, not yet redacted, and the analysis behind it.

        `completed` if the test's body passed; `final` if no more requests will come.
        """
        assessment = Assessment(name, options, self.mode, self._log, self._declarations, completed)
        if assessment.unreadable:
            self._incidents.block(assessment.unreadable)
        review = [*self._responder.review(self.clock, completed=completed, broken=assessment.broken)]
        review += self._fake.review() if self._fake and completed else ()
        run = assessment.result(self._incidents, review, completed=completed, final=final)
        return run, assessment

    def save(self, test: str, write: Callable[[Cassette], None]) -> bool:
        """Gives the recording to `write`, and says whether that worked. Call `assess` first: it settles the forks."""
        exchanges = list(filter(None, map(self._to_save, self._log.sent)))
        live = [sent.exchange for sent in self._log.model_calls() if sent.answer.mode == "recorded"]
        if all(each.failed for each in live or (each for each in exchanges if providers.calls_model(each.request))):
            help_ = "check the key and record again; test the handling of errors alone with a mock transport"
            self._incidents.fail(NOTHING_CHECKED.finding("nothing was recorded: every model call failed", help=help_))
            return False
        exchanges[0].allowances = tuple(self._declarations.allowances)
        began = datetime.fromtimestamp(0, UTC) + timedelta(seconds=self._responder.began or self._began)
        try:
            write(Cassette(test, began, exchanges, sorted(self._responder.variables)))
        except InputError as error:
            self._incidents.fail(FILE_UNUSABLE.finding(str(error), help=self._responder.advice()))
            return False
        return True

    def _to_save(self, sent: Sent) -> Exchange | None:
        """A response that is kept stays with the request that it was really given to."""
        if sent.answer.mode == "recorded" and sent.capture:
            self.secrets.notice(sent.capture.headers)
            return sent.capture.so_far()
        if sent.answer.position is None or not (kept := self._responder.kept(sent.answer.position)):
            return None
        return structs.replace(sent.exchange, request=kept.request, response=kept.response, allowances=())

    def _respond(self, request: Request) -> Answer:
        answer = self._responder.respond(request)
        if self._fake and providers.calls_model(request):
            answer = self._fake.answer(request, answer, self._is_aside)
        return answer

    def _is_aside(self, prompt: Prompt) -> bool:
        declarations = self._declarations
        callers = frames.origin(self._root).callers if declarations.forks or self.settings.forks else ()
        return declarations.resolve(declarations.surrounding(), prompt, callers) is not None

    @cached_property
    def _speaker(self) -> Speaker:
        from agentreplay.session.fake.speaker import Speaker

        return Speaker(self._log)

    def _note(self, request: Request, answer: Answer) -> Capture | None:
        """Logs a request and steps the clock. Returns a capture if the response is still to come."""
        given, is_turn = answer.exchange, providers.asks_for_answer(request)
        exchange = (
            structs.replace(given, request=request, fork=None, may_cut=None) if given else Exchange(request=request)
        )
        exchange.idle, exchange.teardown = self._log.idle, self._tearing_down
        capture = None if given or answer.refusal else Capture(exchange)
        if capture and answer.mode == "recorded":
            exchange.time = round(self._recorded_until + (capture.started - self._began_ms) / 1000, 3)
        elif answer.mode == "replayed" and self.goes_live:
            self._place_among_live_calls(exchange)
        elif answer.mode == "faked":
            self.clock.freeze(self.step)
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

    def _place_among_live_calls(self, exchange: Exchange) -> None:
        """A kept exchange takes no time now, so a later live one is dated after it, and it after the earlier ones."""
        self._recorded_until = max(self._recorded_until, (exchange.time or 0) + exchange.latency)
        if any(sent.answer.mode == "recorded" for sent in self._log.sent):
            exchange.time = round((exchange.time or 0) + (real.milliseconds() - self._began_ms) / 1000, 3)
