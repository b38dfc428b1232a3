"""The listeners for the times when no test can take a call."""

from __future__ import annotations

import re
from urllib.parse import unquote

from agentreplay import providers
from agentreplay.core.rules.unchecked import CASSETTE_MISSING, UNCHECKED_REQUEST, UNREADABLE_REQUEST
from agentreplay.intercept.credentials.libraries import PLACEHOLDER
from agentreplay.intercept.raw import RawRequest, address
from agentreplay.intercept.router import Listener
from agentreplay.session.hosts import Hosts, shown
from agentreplay.session.incidents import Incidents
from agentreplay.session.recognition import is_model_call, on_model_path

_MODEL_SOCKET = re.compile(r"(?P<checked>/responses)/?$|/(?:v1|openai)/realtime/?$|BidiGenerateContent")


class Guard(Listener):
    """Blocks model calls during collection, and in the teardown of fixtures wider than a function.

    A call that a mock or a fake server answers costs nothing, so it goes ahead and is reported as not checked.
    """

    reason = "it is outside a test, its function fixtures and the set-up of wider ones"
    way_out = "make the call in a test, or while a fixture is set up"

    def __init__(self, hosts: Hosts, incidents: Incidents) -> None:
        self.hosts, self.incidents = hosts, incidents

    def needs_body(self, raw: RawRequest) -> bool:
        return on_model_path(raw)

    def route(self, raw: RawRequest) -> None:
        if is_model_call(raw) and not self.hosts.may_reach(*address(raw.url)):
            message = f"a model call to {shown(raw.url)} was blocked: {self.reason}"
            help_ = f"{self.way_out}, or list a fake server in `watch_hosts`"
            raise self.incidents.block(CASSETTE_MISSING.finding(message, help=help_))
        self.watch(raw)

    def watch(self, raw: RawRequest) -> None:
        if is_model_call(raw):
            message = f"a model call was not checked: {self.reason}"
            self.incidents.note_unchecked(UNCHECKED_REQUEST.finding(message, help=self.way_out))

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
        if not self.hosts.may_reach(host, port):
            message = f"a model call to {host}:{port}{path} was blocked: {cause}"
            raise self.incidents.block(CASSETTE_MISSING.finding(message, help=way_out))
        if (method == "GET" or not watched) and not self.hosts.is_our_endpoint(host, port):
            message = f"a model call to {path} was not checked: {cause}"
            self.incidents.note_unchecked(rule.finding(message, help=way_out))


class LateGuard(Guard):
    """For a thread that has outlived its test, and for everything once the interpreter is shutting down."""

    way_out = "wait for background work before the test ends, and start lasting workers in a wider fixture"

    def __init__(self, hosts: Hosts, incidents: Incidents, owner: str) -> None:
        super().__init__(hosts, incidents)
        self.reason = f"it was made after {owner} had ended"


class PlaceholderGuard(Guard):
    """Without the flag, other tests may go live, but not with a placeholder key that a replayed test left behind."""

    reason = "it has no cassette and no key"
    way_out = CASSETTE_MISSING.fix

    def route(self, raw: RawRequest) -> None:
        if any(PLACEHOLDER in value for _, value in raw.headers):
            super().route(raw)

    def watch(self, raw: RawRequest) -> None:
        pass

    def bypassed(self, method: str, host: str, port: int, path: str, *, watched: bool) -> None:
        pass
