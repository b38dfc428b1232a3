"""One test's HTTP traffic: replayed from its cassette, recorded for one, or watched."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import cached_property

from msgspec import Struct, structs

from agentreplay import providers
from agentreplay.app.analysis import Interpreter
from agentreplay.app.playback import Playback, Take, misfit
from agentreplay.app.secrets import Secrets
from agentreplay.core.errors import InputError
from agentreplay.core.prompt import Prompt
from agentreplay.core.rules.unchecked import CASSETTE_MISSING, CASSETTE_STALE
from agentreplay.core.verdict import Mode
from agentreplay.http.body import Pieces
from agentreplay.http.exchange import Exchange, Request
from agentreplay.intercept import frames
from agentreplay.intercept.capture import Capture
from agentreplay.intercept.clock import real
from agentreplay.intercept.clock.real import milliseconds
from agentreplay.intercept.clock.stepping import Clock
from agentreplay.intercept.credentials import environment, libraries
from agentreplay.intercept.raw import RawRequest, address
from agentreplay.intercept.router import Blocked
from agentreplay.intercept.sockets import Sockets, is_loopback
from agentreplay.plugin.declarations import Declaration, Declarations
from agentreplay.plugin.guard import Guard, as_request, is_model_call, on_model_path, shown
from agentreplay.plugin.project import Project
from agentreplay.storage.cassettes import Cassette

_PLACEHOLDER = re.compile(rb"(?:<|&lt;)secret-\d")


class Sent(Struct, kw_only=True, eq=False):
    """A request that the test made, and the circumstances."""

    exchange: Exchange
    origin: frames.Origin
    declaration: Declaration | None
    clock_reads: tuple[str, ...]
    capture: Capture | None = None
    take: Take | None = None
    prompt: Prompt | None = None
    live: bool = False
    misfit: str | None = None


class Traffic(Guard):
    """Watches the model calls that a mock, another recorder or a fake server answers, and blocks the rest."""

    def __init__(self, project: Project, sockets: Sockets, clock: Clock, advice: Callable[[], str]) -> None:
        super().__init__(project, sockets)
        self.clock = clock
        self.step = 0.0
        self.idle = 0.0
        self.tearing_down = False
        self.sent: list[Sent] = []
        self.declarations = Declarations(project.settings.forks)
        self.secrets = Secrets(project.settings.redact, lambda: [sent.exchange for sent in self.sent])
        self.secrets.redactor.learn_environment(environment.replaced)
        self.pieces = Pieces()
        self.advice = advice
        self._lock = threading.RLock()

    @cached_property
    def readers(self) -> providers.Readers:
        return providers.Readers(self.project.settings.overrides)

    @property
    def mode(self) -> Mode:
        return "recorded" if any(sent.live for sent in self.model_calls()) else "watched"

    def model_calls(self) -> list[Sent]:
        return [sent for sent in self.sent if providers.calls_model(sent.exchange.request)]

    def expects_more(self) -> bool:
        """A fixture is known to call the model when it is torn down."""
        return False

    def route(self, raw: RawRequest) -> Exchange | Capture | None:
        if on_model_path(raw) and self.may_reach(*address(raw.url)):
            return self.watch(raw)
        if not is_model_call(raw):
            return None
        message = f"a model call to {shown(raw.url)} was blocked: the test has no cassette"
        raise self.block(CASSETTE_MISSING, message, help=self.advice())

    def watch(self, raw: RawRequest) -> Capture | None:
        if not on_model_path(raw):
            return None
        with self._lock:
            request = self.read(raw)
            if not providers.calls_model(request):
                return None
            sent = self.note(request)
            sent.capture = Capture(sent.exchange)
            self.answered(request)
            return sent.capture

    def signing_in(self) -> bool:
        return libraries.being_fetched(self.project.locations.root)

    def read(self, raw: RawRequest) -> Request:
        self.secrets.redactor.learn_headers(raw.headers)
        self.secrets.redactor.learn_environment(os.environ)  # a test may set a variable for a moment only
        return as_request(raw, self.pieces)

    def note(self, request: Request) -> Sent:
        sent = Sent(
            exchange=Exchange(request=request, idle=self.idle, teardown=self.tearing_down),
            origin=frames.origin(self.project.locations.root),
            declaration=self.declarations.surrounding(),
            clock_reads=self.clock.take_reads() if providers.asks_for_answer(request) else (),
        )
        self.sent.append(sent)
        return sent

    def answered(self, request: Request) -> None:
        if self.step and providers.asks_for_answer(request):
            self.clock.move(self.step)

    def advance(self, seconds: float) -> None:
        self.idle += seconds
        self.clock.move(seconds)


class Recording(Traffic):
    """Lets calls out, and keeps them."""

    def begin(self) -> None:
        self.began = datetime.fromtimestamp(0, UTC) + timedelta(seconds=real.now())
        self._started = milliseconds()

    def route(self, raw: RawRequest) -> Exchange | Capture | None:
        if not is_model_call(raw) and (is_loopback(address(raw.url)[0]) or self.signing_in()):
            return None
        with self._lock:
            sent = self.note(self.read(raw))
            sent.live, sent.capture = True, Capture(sent.exchange)
            sent.exchange.time = (sent.capture.started - self._started) / 1000
            return sent.capture

    def cassette(self, test: str) -> Cassette:
        live = [sent.capture for sent in self.sent if sent.live and sent.capture]
        for capture in live:
            self.secrets.redactor.learn_headers(capture.headers)
        exchanges = [capture.so_far() for capture in live]
        exchanges[0].allowances = tuple(self.declarations.allowances)
        return Cassette(test, self.began, exchanges)


class Replay(Traffic):
    """Answers from a cassette, and lets nothing leave the machine."""

    def begin(self, exchanges: list[Exchange]) -> None:
        self.playback = Playback(exchanges, self.readers)
        self._interpreter = Interpreter(self.readers)

    @property
    def mode(self) -> Mode:
        return "replayed"

    def expects_more(self) -> bool:
        return any(take.exchange.teardown for take in self.playback.unplayed())

    def route(self, raw: RawRequest) -> Exchange | Capture | None:
        host, port = address(raw.url)
        with self._lock:
            request = self.read(raw)
            if providers.calls_model(request):
                return self._answer(request)
            if self.signing_in() and not self.listed(host, port):
                message = f"a request for credentials to {shown(raw.url)} was blocked in replay"
                raise self.block(CASSETTE_MISSING, message, help="give the client a fixed token in tests")
            if is_loopback(host):
                return None
            if take := self.playback.for_other(self._as_stored(request)):
                return take.exchange
        if self.listed(host, port):
            return None
        raise self.refuse(f"the cassette has no response for {raw.method} {shown(raw.url)}")

    def refuse(self, reason: str) -> Blocked:
        return self.block(CASSETTE_STALE, reason, help=self.advice())

    def connecting(self, host: str, port: int) -> None:
        if not self.listed(host, port):
            help_ = "use a supported client, or list the host in `watch_hosts` if it is no model API"
            raise self.block(CASSETTE_MISSING, f"a connection to {host}:{port} was blocked in replay", help=help_)

    def played_a_placeholder(self) -> bool:
        responses = (take.exchange.response for take in self.playback.takes if take.played)
        return any(_PLACEHOLDER.search(chunk) for response in responses if response for chunk in response.chunks())

    def _as_stored(self, request: Request) -> Request:
        """For the requests that are matched by their URL and body, and not by their place in a conversation."""
        return self.secrets.redactor.exchanges([Exchange(request=request)])[0].request

    def _answer(self, request: Request) -> Exchange:
        sent = self.note(request)
        try:
            prompt = self._interpreter.prompt(request) if providers.asks_for_answer(request) else None
        except InputError as error:
            raise self.refuse(f"a request cannot be checked: {error}") from None
        if not isinstance(prompt, Prompt):
            sent.take = self.playback.for_other(self._as_stored(request))
        else:
            sent.prompt, sent.take = prompt, self.playback.for_prompt(prompt)
        if sent.take is None:
            recorded = sum(take.answers for take in self.playback.takes)
            raise self.refuse(f"a model call too many: it matches none that is left of the {recorded} recorded")
        recorded_exchange = sent.take.exchange
        sent.exchange = structs.replace(
            recorded_exchange, request=request, idle=self.idle, teardown=self.tearing_down, fork=None
        )
        sent.misfit = misfit(request, sent.prompt, sent.take) if sent.prompt else None
        if self.playback.uses_threads:
            self._interpreter.reply(sent.exchange)
        self.clock.skip_next_sleep(recorded_exchange.failed or recorded_exchange.ended in ("dropped", "timeout"))
        if not recorded_exchange.failed:
            self.answered(request)
        return recorded_exchange
