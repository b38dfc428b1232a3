"""What happens to a model call that no cassette can answer."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatch
from urllib.parse import unquote, urlsplit

import pytest

from agentreplay import providers
from agentreplay.core.errors import InputError
from agentreplay.core.rules.rule import Rule
from agentreplay.core.rules.unchecked import CASSETTE_MISSING, CASSETTE_STALE, UNCHECKED_REQUEST, UNREADABLE_REQUEST
from agentreplay.core.verdict import Finding
from agentreplay.http.body import Pieces
from agentreplay.http.exchange import REQUEST_HEADERS, Exchange, Request, allowed
from agentreplay.intercept import frames
from agentreplay.intercept.capture import Capture
from agentreplay.intercept.credentials.libraries import PLACEHOLDER
from agentreplay.intercept.raw import RawRequest, address, decompressed
from agentreplay.intercept.router import Blocked, Listener
from agentreplay.intercept.sockets import Sockets
from agentreplay.plugin.project import Project

_MODEL_SOCKET = re.compile(r"(?P<checked>/responses)/?$|/(?:v1|openai)/realtime/?$|BidiGenerateContent")


def on_model_path(raw: RawRequest) -> bool:
    return raw.method == "POST" and bool(providers.MODEL_PATH.search(unquote(urlsplit(raw.url).path)))


def is_model_call(raw: RawRequest) -> bool:
    """The path is looked at first, so that other traffic is never parsed."""
    return on_model_path(raw) and providers.calls_model(as_request(raw, Pieces()))


def as_request(raw: RawRequest, pieces: Pieces) -> Request:
    body, data = None, decompressed(raw.body, raw.headers if on_model_path(raw) else ())
    if data[:64].lstrip().startswith(b"{"):
        with suppress(InputError):  # past a limit, it is still a model call, and is reported as not checked
            body = pieces.cut(data)
    return Request(raw.method, raw.url, allowed(raw.headers, REQUEST_HEADERS), body or raw.body)


def is_listed(host: str, port: int, entries: Iterable[str]) -> bool:
    return any(fnmatch(name, entry) for entry in entries for name in (host, f"{host}:{port}"))


def shown(url: str) -> str:
    """Without the parts of a URL that may be secret."""
    return "{}:{}".format(*address(url)) + urlsplit(url).path


class _Failure(pytest.fail.Exception, Blocked):  # type: ignore[misc,name-defined]
    """pytest keeps this as a wide fixture's result, and gives it to each test that asks for the fixture."""


class Guard(Listener):
    """Listens while no test can take a call: during collection, and in fixtures wider than a function."""

    reason = "it is outside a test and its function fixtures"
    way_out = "make the call in a test or a function-scoped fixture"

    def __init__(self, project: Project, sockets: Sockets, reports_to: Guard | None = None) -> None:
        self.project, self.sockets = project, sockets
        self.obstacles: list[Finding] = reports_to.obstacles if reports_to else []
        """Calls that were stopped."""
        self.unjudged: list[Finding] = reports_to.unjudged if reports_to else []
        """Model calls that went ahead, and that no run's verdict covers."""

    def needs_body(self, raw: RawRequest) -> bool:
        return on_model_path(raw)

    def route(self, raw: RawRequest) -> Exchange | Capture | None:
        if is_model_call(raw) and not self.may_reach(*address(raw.url)):
            message = f"a model call to {shown(raw.url)} was blocked: {self.reason}"
            raise self.block(CASSETTE_MISSING, message, help=f"{self.way_out}, or list a fake server in `watch_hosts`")
        return self.watch(raw)

    def watch(self, raw: RawRequest) -> Capture | None:
        if is_model_call(raw):
            self.pass_over(UNCHECKED_REQUEST, f"a model call was not checked: {self.reason}", self.way_out)
        return None

    def refuse(self, reason: str) -> Blocked:
        return self.block(CASSETTE_STALE, reason)

    def connecting(self, host: str, port: int) -> None:
        pass

    def bypassed(self, method: str, host: str, port: int, path: str, *, watched: bool) -> None:
        if method == "GET":
            if not (found := _MODEL_SOCKET.search(unquote(path))):
                return
            cause, way_out = "agentreplay cannot read a WebSocket", "have the agent use HTTP in tests"
            rule = UNREADABLE_REQUEST if found["checked"] else UNCHECKED_REQUEST
        elif providers.MODEL_PATH.search(unquote(path)):
            cause = "agentreplay cannot intercept its transport"
            rule, way_out = UNREADABLE_REQUEST, "use a supported client, or point this one at `agent_replay.base_url`"
        else:
            return
        if not self.may_reach(host, port):
            raise self.block(
                CASSETTE_MISSING, f"a model call to {host}:{port}{path} was blocked: {cause}", help=way_out
            )
        if (method == "GET" or not watched) and f"http://{host}:{port}/" not in self.sockets._router.relays:
            self.pass_over(rule, f"a model call to {path} was not checked: {cause}", way_out)

    def may_reach(self, host: str, port: int) -> bool:
        """A loopback port is not enough, since it may be a gateway to a paid API."""
        return self.listed(host, port) or self.sockets.served_here(host, port)

    def listed(self, host: str, port: int) -> bool:
        """A listed host is looked up by its name, and then connected to by its address."""
        return any(is_listed(name, port, self.project.settings.watch_hosts) for name in self.sockets.names(host))

    def block(self, rule: Rule, message: str, **details: object) -> Blocked:
        """The obstacle is kept, so that the run fails even if the agent swallows the exception."""
        if not self.obstacles:  # later ones follow from the first
            self.obstacles.append(rule.finding(message, None, None, sent_from=self._line(), **details))
        return _Failure(f"{rule.id}: {message}", False)

    def pass_over(self, rule: Rule, message: str, way_out: str) -> None:
        if (finding := rule.finding(message, sent_from=self._line(), help=way_out)) not in self.unjudged:
            self.unjudged.append(finding)

    def _line(self) -> str | None:
        return frames.origin(self.project.locations.root).line


class LateGuard(Guard):
    """Listens to a thread that has outlived its test, and to everything once the interpreter is shutting down."""

    way_out = "wait for background work before the test ends, and start lasting workers in a wider fixture"

    def __init__(self, reports_to: Guard, owner: str) -> None:
        super().__init__(reports_to.project, reports_to.sockets, reports_to)
        self.reason = f"it was made after {owner} had ended"


class PlaceholderGuard(Guard):
    """Without the flag, other tests may go live, but not with a placeholder key that a replayed test left behind."""

    reason = "it has no cassette and no key"
    way_out = CASSETTE_MISSING.fix

    def route(self, raw: RawRequest) -> Exchange | Capture | None:
        return super().route(raw) if any(PLACEHOLDER in value for _, value in raw.headers) else None

    def watch(self, raw: RawRequest) -> Capture | None:
        return None

    def bypassed(self, method: str, host: str, port: int, path: str, *, watched: bool) -> None:
        pass
