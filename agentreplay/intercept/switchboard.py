"""Where every hooked HTTP client asks what to do with a call.

A client is hooked at two heights. Just before the network, `route` decides: replay, go ahead or block. Mocks and other
recorders answer above that point, so a second hook above them `watch`es the calls that never got that far.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import monotonic as _monotonic
from typing import Any, Protocol
from urllib.parse import urlsplit

from msgspec import Struct

from agentreplay.http.exchange import Exchange, Response

_REAL = (_monotonic,)  # in a tuple, where freezegun does not find and replace it


def monotonic() -> float:
    return _REAL[0]()


def decompressed(data: bytes, headers: Iterable[tuple[str, str]]) -> bytes:
    if not (encodings := [(name, value) for name, value in headers if name.lower() == "content-encoding"]):
        return data
    import httpx2

    try:
        return httpx2.Response(200, headers=encodings, content=data).content
    except httpx2.DecodingError:
        return b""


def address(url: str) -> tuple[str, int]:
    parts = urlsplit(url)
    return parts.hostname or "", parts.port or (443 if parts.scheme in ("https", "wss") else 80)


def milliseconds() -> int:
    """The precision that cassettes keep, so that calls overlap in replay exactly as they did while recording."""
    return int(monotonic() * 1000)


class Blocked(BaseException):
    """A call that replay cannot answer. It is no Exception, so that SDKs neither retry nor disguise it."""


class Outgoing(Struct, frozen=True):
    method: str
    url: str
    headers: list[tuple[str, str]]
    body: bytes


class Tap:
    """Follows a live response while the client reads it, so that a stream still arrives event by event."""

    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange
        self.headers: list[tuple[str, str]] = []
        self._status = 0
        self._decoded = False
        self._chunks: list[bytes] = []
        self.started = milliseconds()
        self._ended: str | None = None

    def begin(self, status: int, headers: Iterable[tuple[str, str]], *, decoded: bool = False) -> None:
        """`decoded` says that the client has decompressed what will be fed."""
        self._status, self.headers, self._decoded = status, list(headers), decoded
        self.exchange.latency = (milliseconds() - self.started) / 1000

    def feed(self, chunk: bytes) -> None:
        self._chunks.append(chunk)

    def whole(self, status: int, headers: Iterable[tuple[str, str]], data: bytes, *, decoded: bool = True) -> None:
        """For a response that has been read already."""
        self.begin(status, headers, decoded=decoded)
        self.feed(data)
        self.end()

    def end(self, how: str = "") -> None:
        """Only the first call counts. `how` is as in `Exchange.ended`."""
        if self._ended is None:
            self._ended = how
            self.exchange.latency = self.exchange.latency or (milliseconds() - self.started) / 1000

    def fail(self, error: BaseException) -> None:
        names = " ".join(type_.__name__ for type_ in type(error).__mro__)
        self.end("timeout" if "Timeout" in names else "dropped" if isinstance(error, Exception) else "cancelled")

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Around the reading of the whole body, to note how that ended."""
        try:
            yield
        except GeneratorExit:
            self.end("closed")
            raise
        except BaseException as error:
            self.fail(error)
            raise
        self.end()

    def settle(self) -> Exchange:
        """The exchange as far as it has come."""
        self.exchange.ended = self._ended if self._ended is not None else "closed" if self._status else "cancelled"
        if self._status:
            data = decompressed(b"".join(self._chunks), () if self._decoded else self.headers)
            self.exchange.response = Response.decode(self._status, self.headers, data)
        return self.exchange


Follow = Callable[[Any, Tap], object]
"""Makes a client's response feed a tap."""


class Listener(Protocol):
    def needs_body(self, outgoing: Outgoing) -> bool:
        """Whether a streamed upload must be read before `route`. Others are left to stream."""

    def route(self, outgoing: Outgoing) -> Exchange | Tap | None:
        """An exchange to replay, a tap for a call that goes ahead, or None if it is of no interest. Raises Blocked."""

    def watch(self, outgoing: Outgoing) -> Tap | None:
        """A tap for a call that something else answered, if it is a model call."""

    def refuse(self, reason: str) -> Blocked:
        """Notes a replay that cannot go on, and returns what to raise."""

    def connecting(self, host: str, port: int) -> None:
        """A socket is about to reach for another machine with no hooked client behind it. May raise Blocked."""

    def bypassed(self, method: str, host: str, port: int, path: str, *, watched: bool) -> None:
        """A request that `route` cannot handle is going out: a POST by a client that is not hooked, or the GET that
        opens a WebSocket. `watched` says that an upper hook will pass it to `watch`. May raise Blocked."""


class Passage:
    """One call on its way down through a client's layers."""

    routed = False


class Switchboard:
    def __init__(self) -> None:
        self.listener: Listener | None = None
        self.divert: Callable[[], Listener | None] = lambda: None
        """Gives another listener for a call that does not belong to the running test."""
        self.relays: set[str] = set()
        """URL prefixes of our own endpoints, which hand each call to the listener themselves."""
        self._passage: ContextVar[Passage | None] = ContextVar("passage", default=None)
        self._cleared = ContextVar("cleared", default=False)

    @property
    def active(self) -> Listener | None:
        """None also beneath a call that was let through, so that lower layers do not handle it again."""
        return None if self._cleared.get() else self.divert() or self.listener

    @property
    def watched(self) -> bool:
        """Whether the current call came through an upper hook."""
        return self._passage.get() is not None

    def watching(self, send: Callable[[], Any], describe: Callable[[], Outgoing], follow: Follow) -> Any:
        """The upper hook: sends the call, and watches it if no hook below has seen it."""
        if not (listener := self.active):
            return send()
        with self._above() as passage:
            response = send()
        if not passage.routed and (tap := listener.watch(describe())):
            follow(response, tap)
        return response

    async def watching_async(
        self, send: Callable[[], Awaitable[Any]], describe: Callable[[], Outgoing], follow: Follow
    ) -> Any:
        if not (listener := self.active):
            return await send()
        with self._above() as passage:
            response = await send()
        if not passage.routed and (tap := listener.watch(describe())):
            follow(response, tap)
        return response

    @contextmanager
    def _above(self) -> Iterator[Passage]:
        outer, passage = self._passage.get(), Passage()
        token = self._passage.set(passage)
        try:
            yield passage
        finally:
            self._passage.reset(token)
            if outer:
                outer.routed = True

    def route(self, listener: Listener, outgoing: Outgoing) -> Exchange | Tap | None:
        if passage := self._passage.get():
            passage.routed = True
        if outgoing.method == "GET" and any(name.lower() == "upgrade" for name, _ in outgoing.headers):
            listener.bypassed("GET", *address(outgoing.url), urlsplit(outgoing.url).path, watched=False)
        return None if outgoing.url.startswith(tuple(self.relays)) else listener.route(outgoing)

    @contextmanager
    def going_ahead(self, tap: Tap | None) -> Iterator[None]:
        """For the lower hook, around the real call."""
        token = self._cleared.set(True)
        try:
            yield
        except BaseException as error:
            if tap:
                tap.fail(error)
            raise
        finally:
            self._cleared.reset(token)
