"""Where every hooked HTTP client asks what to do with a call.

A client is hooked at two heights. Just before the network, `route` decides: replay, go ahead or block. Mocks and other
recorders answer above that point, so a second hook above them `watch`es the calls that never got that far.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from urllib.parse import urlsplit

from agentreplay.http.exchange import Exchange
from agentreplay.intercept.capture import Capture
from agentreplay.intercept.raw import RawRequest, address


class Blocked(BaseException):
    """Raised in place of a call that may not go out. It is not an Exception, so SDKs neither retry nor wrap it."""


Follow = Callable[[Any, Capture], object]
"""Makes a client's response feed a capture."""


class Listener:
    """Decides what happens to each call. This base lets everything through."""

    def needs_body(self, raw: RawRequest) -> bool:
        """Whether a streamed upload must be read before `route`. Others are left to stream."""
        return False

    def route(self, raw: RawRequest) -> Exchange | Capture | None:
        """An exchange to replay, a capture for a call that goes ahead, or None to ignore it. May raise Blocked."""
        return None

    def watch(self, raw: RawRequest) -> Capture | None:
        """A capture for a call that a mock or another recorder answered, or None to ignore it."""
        return None

    def refuse(self, reason: str) -> Blocked:
        """What to raise when an exchange that `route` gave cannot be replayed to its end."""
        return Blocked(reason)

    def connecting(self, host: str, port: int) -> None:
        """A client that is not hooked is about to connect to another machine. May raise Blocked."""

    def bypassed(self, method: str, host: str, port: int, path: str, *, watched: bool) -> None:
        """A request that `route` cannot handle is going out: a POST by a client that is not hooked, or the GET that
        opens a WebSocket. `watched` says that an upper hook will pass it to `watch`. May raise Blocked."""


class _UpperHook:
    """A call that is inside an upper hook. `routed` is set once a hook below has handled it."""

    routed = False


class Router:
    """Passes the calls of every hooked client to the current listener, each call once."""

    def __init__(self) -> None:
        self.listener: Listener | None = None
        self.divert: Callable[[], Listener | None] = lambda: None
        """Gives another listener for a call that does not belong to the running test."""
        self.relays: set[str] = set()
        """URL prefixes of our own endpoints, which hand each call to the listener themselves."""
        self._upper: ContextVar[_UpperHook | None] = ContextVar("upper", default=None)
        self._cleared = ContextVar("cleared", default=False)

    @property
    def active(self) -> Listener | None:
        """The listener for the current call. None inside `going_ahead`, so that lower layers leave the call alone."""
        return None if self._cleared.get() else self.divert() or self.listener

    @property
    def watched(self) -> bool:
        """Whether the current call came through an upper hook."""
        return self._upper.get() is not None

    def watching(self, send: Callable[[], Any], describe: Callable[[], RawRequest], follow: Follow) -> Any:
        """The upper hook: sends the call, and watches it if no hook below has seen it."""
        if not (listener := self.active):
            return send()
        with self._in_upper_hook(listener, describe) as upper:
            response = send()
        if not upper.routed and (capture := listener.watch(describe())):
            follow(response, capture)
        return response

    async def watching_async(
        self, send: Callable[[], Awaitable[Any]], describe: Callable[[], RawRequest], follow: Follow
    ) -> Any:
        if not (listener := self.active):
            return await send()
        with self._in_upper_hook(listener, describe) as upper:
            response = await send()
        if not upper.routed and (capture := listener.watch(describe())):
            follow(response, capture)
        return response

    @contextmanager
    def _in_upper_hook(self, listener: Listener, describe: Callable[[], RawRequest]) -> Iterator[_UpperHook]:
        outer, upper = self._upper.get(), _UpperHook()
        token = self._upper.set(upper)
        try:
            yield upper
        except Exception as error:
            if not upper.routed and (capture := listener.watch(describe())):
                capture.refuse(error)
            raise
        finally:
            self._upper.reset(token)
            if outer:
                outer.routed = True

    def route(self, listener: Listener, raw: RawRequest) -> Exchange | Capture | None:
        if upper := self._upper.get():
            upper.routed = True
        if raw.method == "GET" and any(name.lower() == "upgrade" for name, _ in raw.headers):
            listener.bypassed("GET", *address(raw.url), urlsplit(raw.url).path, watched=False)
        return None if raw.url.startswith(tuple(self.relays)) else listener.route(raw)

    @contextmanager
    def going_ahead(self, capture: Capture | None) -> Iterator[None]:
        """The lower hook wraps the real call in this. A failure is noted in the capture."""
        token = self._cleared.set(True)
        try:
            yield
        except BaseException as error:
            if capture:
                capture.fail(error)
            raise
        finally:
            self._cleared.reset(token)
