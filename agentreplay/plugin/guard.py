"""What happens to a model call that no cassette can answer."""

from __future__ import annotations

import threading
from contextlib import suppress
from fnmatch import fnmatch
from urllib.parse import unquote, urlsplit
from weakref import WeakSet

import pytest

from agentreplay import providers
from agentreplay.capture import frames
from agentreplay.capture.credentials import PLACEHOLDER
from agentreplay.capture.sockets import Sockets
from agentreplay.capture.switchboard import Blocked, Outgoing, Tap, decompressed
from agentreplay.core.errors import InputError
from agentreplay.core.rules.rule import Rule
from agentreplay.core.rules.unchecked import CASSETTE_MISSING, CASSETTE_STALE
from agentreplay.core.verdict import Finding
from agentreplay.plugin.project import Project
from agentreplay.wire.body import Pieces
from agentreplay.wire.exchange import REQUEST_HEADERS, Exchange, Request, allowed


def on_model_path(outgoing: Outgoing) -> bool:
    return outgoing.method == "POST" and bool(providers.MODEL_PATH.search(unquote(urlsplit(outgoing.url).path)))


def is_model_call(outgoing: Outgoing) -> bool:
    """The path is looked at first, so that other traffic is never parsed."""
    return on_model_path(outgoing) and providers.calls_model(as_request(outgoing, Pieces()))


def as_request(outgoing: Outgoing, pieces: Pieces) -> Request:
    body, data = None, decompressed(outgoing.body, outgoing.headers if on_model_path(outgoing) else ())
    if data[:64].lstrip().startswith(b"{"):
        with suppress(InputError):  # past a limit, it is still a model call, and is reported as not checked
            body = pieces.cut(data)
    return Request(outgoing.method, outgoing.url, allowed(outgoing.headers, REQUEST_HEADERS), body or outgoing.body)


def address(url: str) -> tuple[str, int]:
    parts = urlsplit(url)
    return parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)


def shown(url: str) -> str:
    """Without the parts of a URL that may be secret."""
    return "{}:{}".format(*address(url)) + urlsplit(url).path


class _Failure(pytest.fail.Exception, Blocked):  # type: ignore[misc,name-defined]
    """pytest keeps this as a wide fixture's result, and gives it to each test that asks for the fixture."""


class Guard:
    """Listens while no test can take a call: during collection, and in fixtures wider than a function."""

    def __init__(self, project: Project, sockets: Sockets) -> None:
        self.project, self.sockets = project, sockets
        self.obstacles: list[Finding] = []

    def needs_body(self, outgoing: Outgoing) -> bool:
        return on_model_path(outgoing)

    def route(self, outgoing: Outgoing) -> Exchange | Tap | None:
        if is_model_call(outgoing) and not self.may_reach(*address(outgoing.url)):
            raise self.block(
                CASSETTE_MISSING,
                f"a model call to {shown(outgoing.url)} was blocked: it is outside a test and its function fixtures",
                help="make the call in a test or a function-scoped fixture, or list a fake server in `watch_hosts`",
            )
        return None

    def watch(self, outgoing: Outgoing) -> Tap | None:
        return None

    def refuse(self, reason: str) -> Blocked:
        return self.block(CASSETTE_STALE, reason)

    def connecting(self, host: str, port: int) -> None:
        pass

    def bypassed(self, host: str, port: int, path: str) -> None:
        if providers.MODEL_PATH.search(unquote(path)) and not self.may_reach(host, port):
            raise self.block(
                CASSETTE_MISSING,
                f"a model call to {host}:{port}{path} was blocked: agentreplay cannot intercept its transport",
                help="use a supported client, or point this one at `agent_replay.base_url`",
            )

    def may_reach(self, host: str, port: int) -> bool:
        """A loopback port is not enough, since it may be a gateway to a paid API."""
        return self.listed(host, port) or self.sockets.served_here(host, port)

    def listed(self, host: str, port: int) -> bool:
        return any(
            fnmatch(name, entry) for entry in self.project.settings.watch_hosts for name in (host, f"{host}:{port}")
        )

    def block(self, rule: Rule, message: str, **details: object) -> Blocked:
        """The obstacle is kept, so that the run fails even if the agent swallows the exception."""
        if not self.obstacles:  # later ones follow from the first
            line = frames.origin(self.project.locations.root).line
            self.obstacles.append(rule.finding(message, None, None, sent_from=line, **details))
        return _Failure(f"{rule.id}: {message}", False)


class PlaceholderGuard(Guard):
    """Without the flag, other tests may go live, but not with what a replayed test left behind: a key or a thread."""

    def __init__(self, project: Project, sockets: Sockets) -> None:
        super().__init__(project, sockets)
        self.strays: WeakSet[threading.Thread] = WeakSet()

    def route(self, outgoing: Outgoing) -> Exchange | Tap | None:
        stray = threading.current_thread() in self.strays
        ours = stray or any(PLACEHOLDER in value for _, value in outgoing.headers)
        if ours and is_model_call(outgoing) and not self.may_reach(*address(outgoing.url)):
            reason = "its thread has outlived a replayed test" if stray else "it has no cassette and no key"
            raise self.block(CASSETTE_MISSING, f"a model call to {shown(outgoing.url)} was blocked: {reason}")
        return None

    def bypassed(self, host: str, port: int, path: str) -> None:
        pass
