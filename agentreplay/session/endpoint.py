"""A loopback endpoint, through which an agent in another process shares the test's cassette and checks."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from http.client import HTTPException
from typing import Any
from urllib.request import HTTPHandler, HTTPSHandler, OpenerDirector, ProxyHandler, Request
from wsgiref.util import is_hop_by_hop

from waitress import create_server, wasyncore

from agentreplay.app.settings import Settings
from agentreplay.http.exchange import Exchange, Response
from agentreplay.intercept import replaying
from agentreplay.intercept.capture import Capture
from agentreplay.intercept.raw import RawRequest
from agentreplay.intercept.router import Blocked, Router
from agentreplay.session.session import Session

# Calls are recorded under this name, so that a cassette holds neither a port nor the upstream, and replays with any.
_ORIGIN = "http://base-url.invalid"
_OF_THIS_HOP = frozenset({"host", "accept-encoding", "content-length", "expect"})
_THREADS = 32  # calls that can be in flight at once
_CHUNK = 2**16  # bytes
_TIMEOUT = 600  # seconds, as in the SDKs

Begin = Callable[[int, Iterable[tuple[str, str]]], None]


@contextmanager
def serving(session: Session, router: Router) -> Iterator[str]:
    """Yields the base URL."""
    channels: dict[int, Any] = {}
    server = create_server(
        _Relay(session, router),
        channels,
        host="127.0.0.1",
        port=0,
        threads=_THREADS,
        channel_timeout=10**10,  # waitress measures idleness by the wall clock, which the test moves
        log_socket_errors=False,
    )
    url, stopped = f"http://127.0.0.1:{server.effective_port}", threading.Event()

    def serve() -> None:
        while not stopped.is_set():
            wasyncore.loop(map=channels, use_poll=True, count=1)

    thread = threading.Thread(target=serve, name="agentreplay-endpoint", daemon=True)
    thread.start()
    router.relays.add(f"{url}/")
    try:
        yield url
    finally:
        router.relays.remove(f"{url}/")
        stopped.set()
        server.pull_trigger()
        thread.join()
        wasyncore.close_all(channels)
        server.task_dispatcher.set_thread_count(0)  # without waiting for a slow upstream


def _upstream(settings: Settings) -> str:
    ambient = None if "upstream" in settings.model_fields_set else os.environ.get("ANTHROPIC_BASE_URL")
    return (ambient or settings.upstream).rstrip("/")


def _plain_client() -> OpenerDirector:
    """It honours the proxy variables, and passes on redirects and errors as they come."""
    client = OpenerDirector()
    for handler in (ProxyHandler(), HTTPHandler(), HTTPSHandler()):
        client.add_handler(handler)
    return client


class _Relay:
    """The WSGI application. It is bound to one test's session, so a late call cannot fall to the next test."""

    def __init__(self, session: Session, router: Router) -> None:
        self._session, self._router = session, router
        self._upstream = _upstream(session.settings)  # now, before the test points the variable at us
        self._client = _plain_client() if session.goes_live else None

    def __call__(self, environ: dict[str, Any], start_response: Callable[..., object]) -> Iterator[bytes]:
        def begin(status: int, headers: Iterable[tuple[str, str]]) -> None:
            start_response(f"{status} {replaying.reason_phrase(status)}", _end_to_end(headers))

        target = environ["REQUEST_URI"]
        if not target.startswith("/"):  # it would change the upstream's host
            return _error(begin, 400, "this endpoint is a base URL, not a proxy")
        raw = RawRequest(environ["REQUEST_METHOD"], _ORIGIN + target, _headers(environ), environ["wsgi.input"].read())
        try:
            decision = self._session.route(raw)
        except Blocked as blocked:
            return _error(begin, 400, str(blocked))
        if isinstance(decision, Exchange):
            return _replayed(begin, decision)
        if decision and self._client:
            return self._forwarded(begin, self._client, raw, decision)
        return _error(begin, 404, "calls are forwarded only while recording")

    def _forwarded(self, begin: Begin, client: OpenerDirector, raw: RawRequest, capture: Capture) -> Iterator[bytes]:
        url = self._upstream + raw.url.removeprefix(_ORIGIN)
        request = Request(url, raw.body or None, dict(raw.headers), method=raw.method)
        try:
            with self._router.going_ahead(capture):
                response = client.open(request, timeout=_TIMEOUT)
        except (OSError, HTTPException):
            yield from _replayed(begin, capture.so_far())
            return
        capture.begin(response.status, response.headers.items())
        begin(response.status, [(name.lower(), value) for name, value in capture.headers])
        try:
            with response, capture.reading():
                while chunk := response.read1(_CHUNK):
                    capture.feed(chunk)
                    yield chunk
                if response.length:  # http.client takes a body that is shorter than announced for a whole one
                    raise ConnectionResetError
        except (OSError, HTTPException) as error:
            raise ConnectionResetError from error  # on which waitress hangs up, as the upstream did


def _headers(environ: dict[str, Any]) -> list[tuple[str, str]]:
    names = (name for name in environ if name.startswith(("HTTP_", "CONTENT_")))
    return _end_to_end((name.removeprefix("HTTP_").replace("_", "-").lower(), environ[name]) for name in names)


def _end_to_end(headers: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers if not is_hop_by_hop(name) and name not in _OF_THIS_HOP]


def _replayed(begin: Begin, exchange: Exchange) -> Iterator[bytes]:
    if (response := exchange.response) is None:
        yield from _error(begin, 502, f"the upstream gave no response ({exchange.ended})")
        return
    begin(response.status, replaying.replayed_headers(response).items())
    yield from response.chunks()
    if exchange.ended in ("dropped", "timeout"):
        raise ConnectionResetError


def _error(begin: Begin, status: int, message: str) -> Iterator[bytes]:
    """In the shape that SDKs show. They retry a 502, and neither a 400 nor a 404."""
    body = {"type": "error", "error": {"type": "agentreplay_error", "message": f"agentreplay: {message}"}}
    response = Response(status, {"content-type": "application/json"}, json=body)
    begin(status, replaying.replayed_headers(response).items())
    return iter(response.chunks())
