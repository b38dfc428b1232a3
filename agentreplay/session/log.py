"""The requests that a test has sent."""

from __future__ import annotations

from functools import cached_property

from msgspec import Struct

from agentreplay import providers
from agentreplay.app.analysis import Interpreter
from agentreplay.app.secrets import Secrets
from agentreplay.app.settings import Settings
from agentreplay.http.body import Pieces
from agentreplay.http.exchange import Exchange, Request
from agentreplay.intercept.capture import Capture
from agentreplay.intercept.credentials import environment
from agentreplay.intercept.frames import Origin
from agentreplay.intercept.raw import RawRequest
from agentreplay.session.declarations import Declaration
from agentreplay.session.recognition import parse
from agentreplay.session.responder import Answer


class Sent(Struct, frozen=True, kw_only=True, eq=False):
    """An entry in the log: an exchange, how it was answered, and what only held at the moment of sending."""

    exchange: Exchange
    answer: Answer
    capture: Capture | None
    """Fills in the exchange, if its response comes from the network or a mock."""
    origin: Origin
    declaration: Declaration | None
    """The `with` block that it was sent in."""
    may_cut: Declaration | None
    """The latest compaction that had no request of its own."""
    clock_reads: tuple[str, ...]

    @property
    def refused_by(self) -> str | None:
        return self.capture.refused_by if self.capture else None


class RequestLog:
    """A test's requests, and what is needed to read them. A cassette is read with the same pieces and readers, so
    that a recorded prompt and an equal one of today's are one object."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.sent: list[Sent] = []
        self.pieces = Pieces()
        self.idle = 0.0
        """Seconds that the test has let pass."""
        self.secrets = Secrets(settings.redact, lambda: [sent.exchange for sent in self.sent])
        self.secrets.notice(variables=environment.replaced)

    @cached_property
    def readers(self) -> providers.Readers:
        return providers.Readers(self.settings.overrides)

    @cached_property
    def interpreter(self) -> Interpreter:
        """Holds the threads of the responses that we give."""
        return Interpreter(self.readers)

    def model_calls(self) -> list[Sent]:
        return [sent for sent in self.sent if providers.calls_model(sent.exchange.request)]

    def read(self, raw: RawRequest) -> Request:
        """Parses a request, and notes the secrets that it is sent with."""
        self.secrets.notice(raw.headers)
        return parse(raw, self.pieces)

    def as_stored(self, request: Request) -> Request:
        """Redacted, as a cassette would hold it."""
        return self.secrets.redactor.exchanges([Exchange(request=request)])[0].request
