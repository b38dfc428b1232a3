"""http.client, and so urllib.request. A request built line by line with `putrequest` is left to the socket guard."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from http.client import IncompleteRead, RemoteDisconnected
from types import ModuleType
from typing import Any

from agentreplay.http.exchange import Exchange
from agentreplay.intercept import replaying
from agentreplay.intercept.clients import filelike
from agentreplay.intercept.clients.arguments import full_url, raw_request, whole_body, with_prompt
from agentreplay.intercept.patches import Patches
from agentreplay.intercept.raw import RawRequest
from agentreplay.intercept.router import Listener, Router

_DECISION = "_agentreplay_decision"  # kept on the connection from its request until its response


def install(router: Router, patches: Patches) -> None:
    def hook_connection(client: ModuleType) -> None:
        connection = vars(client)["HTTPConnection"]  # under a vcrpy cassette, the attribute is its stub
        patches.wrap(connection, "request", partial(_routing, router))
        patches.wrap(connection, "getresponse", partial(_responding, router))

    def hook_vcr(stubs: ModuleType) -> None:
        """vcrpy replaces the connection class, so there is nothing above it to hook."""
        patches.wrap(stubs.VCRConnection, "getresponse", partial(_watching, router))

    patches.when_imported("http.client", hook_connection)
    patches.when_imported("vcr.stubs", hook_vcr)


def _watching(router: Router, getresponse: Callable[..., Any]) -> Callable[..., Any]:
    def watched(stub: Any, *arguments: Any, **options: Any) -> Any:
        def describe() -> RawRequest:
            sent = stub._vcr_request
            return raw_request(sent.method, sent.uri, whole_body(sent.body), sent.headers)

        return router.watching(partial(getresponse, stub, *arguments, **options), describe, filelike.captured)

    return watched


def _routing(router: Router, request: Callable[..., None]) -> Callable[..., None]:
    def routed(connection: Any, method: str, url: str, body: Any = None, headers: Any = None, **options: Any) -> None:
        vars(connection).pop(_DECISION, None)
        if not (listener := router.active):
            return request(connection, method, url, body, headers or {}, **options)
        raw = raw_request(method, _url(connection, url), body, headers)
        raw, body = with_prompt(raw, body, listener)
        decision = router.route(listener, raw)
        vars(connection)[_DECISION] = decision, listener
        if isinstance(decision, Exchange):
            return None
        with router.going_ahead(decision):
            return request(connection, method, url, body, headers or {}, **options)

    return routed


def _responding(router: Router, getresponse: Callable[..., Any]) -> Callable[..., Any]:
    def responded(connection: Any) -> Any:
        decision, listener = vars(connection).pop(_DECISION, (None, None))
        if isinstance(decision, Exchange):
            return _replayed(decision, listener)
        with router.going_ahead(decision):
            return filelike.captured(getresponse(connection), decision)

    return responded


def _url(connection: Any, target: str) -> str:
    scheme = "https" if connection.default_port == 443 else "http"
    if connection._tunnel_host:
        return full_url(scheme, connection._tunnel_host, connection._tunnel_port, target)
    return full_url(scheme, connection.host, connection.port, target)


def _replayed(exchange: Exchange, listener: Listener) -> Any:
    from vcr.stubs import VCRHTTPResponse

    if exchange.response is None:
        raise replaying.failure(exchange, listener, dropped=RemoteDisconnected)
    response = VCRHTTPResponse(replaying.for_vcr(exchange.response))
    if exchange.ended:
        failure = partial(replaying.failure, exchange, listener, dropped=lambda _: IncompleteRead(b""))
        response._content = filelike.CutShort(response.data, failure)
    return response
