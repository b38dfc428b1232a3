"""Where a test's responses come from. The responder that replays a cassette is in `replay`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from agentreplay import providers
from agentreplay.core.model.call import Reply
from agentreplay.core.model.finding import Finding
from agentreplay.core.model.prompt import Prompt
from agentreplay.core.model.verdict import Mode
from agentreplay.core.rules.unchecked import CASSETTE_MISSING, CASSETTE_STALE
from agentreplay.http.exchange import Exchange, Request
from agentreplay.intercept.clock.stepping import Clock
from agentreplay.intercept.credentials import environment, libraries
from agentreplay.intercept.raw import RawRequest, address
from agentreplay.intercept.sockets import is_loopback
from agentreplay.session.hosts import Hosts, shown
from agentreplay.session.recognition import is_model_call, on_model_path


class Advice(Protocol):
    """Gives the help text that says how to record the test."""

    def __call__(self, *, whole: bool = False) -> str: ...


class Answer(Struct, frozen=True, kw_only=True):
    """A responder's decision about one request. With neither `exchange` nor `refusal`, the request goes ahead."""

    mode: Mode | None = None
    """How the request is logged. None leaves it out of the test's run."""
    exchange: Exchange | None = None
    """Holds the response, or the failure, to give to the client."""
    refusal: Finding | None = None
    """Why the request is blocked."""
    prompt: Prompt | None = None
    """The request's prompt, if the responder has read it already."""
    reply: Reply | None = None
    """The response's content, likewise."""
    recorded_prompt: Prompt | None = None
    """The prompt that the response was really given to."""
    position: int | None = None
    """Of the exchange in its cassette."""
    misfit: str | None = None
    """Why the response does not suit this request, though it is the best match."""


class Responder(ABC):
    """Decides how each of a test's requests is answered. The session logs the decision and carries it out."""

    mode: Mode = "watched"
    """The run's mode, unless a model call is recorded."""
    goes_live = False
    """Whether it may let a model call reach a real API."""
    instant: float | None = None
    """Where the test's clock is frozen at first. None leaves it the real clock."""
    failure: Finding | None = None
    """Why it cannot do its job, if that is known before the test starts."""
    began: float | None = None
    """When the recording that it adds to began."""
    obstacle: str | None = None
    """Why it cannot add to that recording."""
    variables: frozenset[str] = frozenset()
    """The environment variables that a replay of its live calls will need."""

    def __init__(self, advice: Advice) -> None:
        self.advice = cache(advice)  # the fake model may take over thousands of refused calls

    @property
    def drops_calls(self) -> bool:
        """Whether saving would leave out recorded model calls that are no longer made."""
        return False

    def wants(self, raw: RawRequest) -> bool:
        """Whether to parse the request and `respond` to it. Otherwise it goes ahead unseen."""
        return True

    @abstractmethod
    def respond(self, request: Request) -> Answer:
        """Called for one request at a time."""

    def refuse_connection(self, host: str, port: int) -> Finding | None:
        """Why a client that is not hooked may not connect to that machine, if so."""
        return None

    def expects_teardown_calls(self) -> bool:
        """Whether a fixture is known to call the model when it is torn down."""
        return False

    def gave_a_placeholder(self) -> bool:
        """Whether a response that it gave had a secret redacted."""
        return False

    def review(self, clock: Clock, *, completed: bool, broken: bool) -> Iterable[Finding]:
        """Its own findings once the test is over. `completed` if the body passed; `broken` if the run has errors."""
        return ()

    def kept(self, position: int) -> Exchange | None:
        """The exchange at that place in its cassette, if it is to be saved again."""
        return None

    def explain(self, error: BaseException) -> Finding | None:
        """Why the test raised this before it could send a request, if the responder knows."""
        return None

    def stale(self, message: str) -> Finding:
        return CASSETTE_STALE.finding(message, help=self.advice())


class Watch(Responder):
    """For a test with no cassette. Model calls may go to a fake server, and the others are blocked."""

    def __init__(self, advice: Advice, hosts: Hosts) -> None:
        super().__init__(advice)
        self._hosts = hosts

    def wants(self, raw: RawRequest) -> bool:
        return on_model_path(raw)

    def respond(self, request: Request) -> Answer:
        if not providers.calls_model(request):
            return Answer()
        if self._hosts.may_reach(*address(request.url)):
            return Answer(mode="watched")
        message = f"a model call to {shown(request.url)} was blocked: the test has no cassette"
        return Answer(refusal=CASSETTE_MISSING.finding(message, help=self.advice()))

    def explain(self, error: BaseException) -> Finding | None:
        if not environment.asks_for_key(error):
            return None
        notes = [f"{type(error).__name__}: {line}" for line in str(error).splitlines()[:1]]
        return CASSETTE_MISSING.finding("the test needs a key, and has no cassette", notes=notes, help=self.advice())


class Live(Responder):
    """Lets every call out and records it, except requests for credentials and calls to other local services."""

    goes_live = True

    def __init__(self, advice: Advice, root: Path) -> None:
        super().__init__(advice)
        self._root = root

    def wants(self, raw: RawRequest) -> bool:
        if is_model_call(raw):
            self.variables |= environment.needed_for(raw)
            return True
        return not (is_loopback(address(raw.url)[0]) or libraries.being_fetched(self._root))

    def respond(self, request: Request) -> Answer:
        return Answer(mode="recorded")
