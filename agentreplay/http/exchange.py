"""A request and its response, decoded and free of transport detail."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from agentreplay.core.model.call import Allowance, Fork
from agentreplay.http import jsontext, streams
from agentreplay.http.body import Body

# Headers are allow-listed, since no list of the secret ones is ever complete.
REQUEST_HEADERS = frozenset({"anthropic-beta", "anthropic-version"})
RESPONSE_HEADERS = frozenset(
    {
        "content-type",
        "link",
        "location",
        "mcp-session-id",
        "request-id",
        "retry-after",
        "x-amzn-errortype",
        "x-should-retry",
    }
)


def allowed(headers: Iterable[tuple[str, str]], names: frozenset[str]) -> dict[str, str]:
    return {lower: value for name, value in headers if (lower := name.lower()) in names}


class Request(Struct, frozen=True):
    method: str
    url: str
    """Empty for a bare body in a request log."""
    headers: dict[str, str]
    body: Body | bytes
    """Bytes for whatever is not a JSON object."""
    other_headers: tuple[tuple[str, str], ...] = ()
    """From another recorder's file. They are never stored or shown, and only tell which values are secrets."""

    @property
    def path(self) -> str:
        return unquote(urlsplit(self.url).path)


class Response(Struct, frozen=True):
    """Holds one of `json`, `events` and `data`."""

    status: int
    headers: dict[str, str] = {}
    json: Any = None
    events: list[streams.Event] | None = None
    data: bytes = b""

    @classmethod
    def decode(cls, status: int, headers: Iterable[tuple[str, str]], data: bytes) -> Response:
        """From a body that is already decompressed."""
        kept = allowed(headers, RESPONSE_HEADERS)
        content_type = kept.get("content-type", "")
        if (events := streams.decode(content_type, data)) is not None:
            return cls(status, kept, events=events)
        try:
            value = jsontext.loads(data) if "json" in content_type or not content_type else None
        except ValueError:
            value = None
        return cls(status, kept, data=data) if value is None else cls(status, kept, json=value)

    def chunks(self) -> list[bytes]:
        """The body for the wire, an event at a time."""
        if self.events is not None:
            return streams.encode(self.headers.get("content-type", ""), self.events)
        return [self.data if self.json is None else jsontext.encode(self.json)]


class Exchange(Struct, kw_only=True, eq=False):
    request: Request
    response: Response | None = None
    """None if none came, or if the log does not have it."""
    ended: str = ""
    """How it was cut short: `closed` or `cancelled` by the client, `timeout`, or `dropped` by the network."""
    time: float | None = None
    """When it started, in seconds from any origin."""
    latency: float = 0
    """Seconds until the response began."""
    idle: float = 0
    """Seconds that the test had added with `clock.advance` by then."""
    fork: Fork | None = None
    may_cut: Fork | None = None
    allowances: tuple[Allowance, ...] = ()
    """The test's, kept with its first exchange so that `check` gives a cassette the test's verdict."""
    teardown: bool = False
    """Sent by a fixture after the test's body had ended."""
    place: str = ""
    """Where a file holds it, such as `line 12`, for error messages."""

    @property
    def failed(self) -> bool:
        return self.response.status >= 400 if self.response else bool(self.ended)
