"""aiohttp, and so the httpx transports that are built on it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

from msgspec import structs

from agentreplay.http.exchange import Exchange
from agentreplay.intercept import replaying
from agentreplay.intercept.capture import Capture
from agentreplay.intercept.clients.arguments import raw_request
from agentreplay.intercept.patches import Patches, release
from agentreplay.intercept.raw import RawRequest, gunzipped
from agentreplay.intercept.router import Listener, Router


def install(router: Router, patches: Patches) -> None:
    def hook(aiohttp: ModuleType) -> None:
        patches.wrap_on_top(aiohttp.ClientSession, "_request", partial(_watching, router))
        if release(aiohttp) >= (3, 12):  # earlier ones have no middleware, and are left to the socket guard
            patches.wrap(aiohttp.ClientSession, "_request", partial(_adding_middleware, router))

    patches.when_imported("aiohttp", hook)


def _watching(router: Router, send: Callable[..., Any]) -> Callable[..., Any]:
    async def watched(*arguments: Any, **options: Any) -> Any:
        describe = partial(_described, *arguments, **options)
        return await router.watching_async(partial(send, *arguments, **options), describe, _captured)

    return watched


def _described(
    session: Any, method: str, str_or_url: Any, *, data: Any = None, json: Any = None, **rest: Any
) -> RawRequest:
    body = getattr(data, "_value", data) if json is None else session.json_serialize(json)
    headers = session._prepare_headers(rest.get("headers"))
    return raw_request(method, str(session._build_url(str_or_url)), body, headers)


def _adding_middleware(router: Router, send: Callable[..., Any]) -> Callable[..., Any]:
    """The innermost middleware sees each request as it is sent, after redirects and the user's own signing."""

    async def sent(session: Any, *arguments: Any, **options: Any) -> Any:
        if listener := router.active:
            theirs, decoded = options.get("middlewares"), options.get("auto_decompress")
            ours = partial(_route, router, listener, session.auto_decompress if decoded is None else decoded)
            options["middlewares"] = (*((session._middlewares or ()) if theirs is None else theirs), ours)
        return await send(session, *arguments, **options)

    return sent


async def _route(router: Router, listener: Listener, decoded: bool, request: Any, handler: Callable[..., Any]) -> Any:
    if "upgrade" in request.headers:  # a WebSocket cannot be replayed, so it is left to the socket guard
        return await handler(request)
    body, headers = request.body, request.headers.copy()
    if request.compress:  # which is yet to be done
        headers.popall("content-encoding", None)
    raw = raw_request(request.method, str(request.url), getattr(body, "_value", body), headers)
    if body and not raw.body and listener.needs_body(raw):
        raw = structs.replace(raw, body=await body.as_bytes())  # which keeps it, to be sent afterwards
    decision = router.route(listener, raw)
    if isinstance(decision, Exchange):
        return await _replayed(decision, raw, listener)
    with router.going_ahead(decision):
        response = await handler(request)
    if decision:
        _captured(response, decision, decoded=decoded)
    return response


def _captured(response: Any, capture: Capture, *, decoded: bool = True) -> None:
    if response._body is not None:
        capture.whole(response.status, response.headers.items(), response._body)
        return
    content = response.content
    capture.begin(response.status, response.headers.items(), None if decoded else gunzipped)
    capture.feed(b"".join(getattr(content, "_buffer", ())))
    content.on_eof(capture.end)
    if error := content.exception():
        capture.fail(error)
    elif not content.is_eof():
        content.__class__ = _following(type(content), capture)  # the parser holds this very object, and it has slots


def _following(reader: Any, capture: Capture) -> type:
    class Followed(reader):  # type: ignore[misc]
        __slots__ = ()

        def feed_data(self, data: bytes, *size: int) -> Any:
            capture.feed(data)
            return super().feed_data(data, *size)

        def set_exception(self, error: BaseException, *cause: BaseException) -> None:
            if type(error) is sys.modules["aiohttp"].ClientConnectionError:  # how it notes the client's own closing
                capture.end("closed")
            capture.fail(error)
            super().set_exception(error, *cause)

        async def _wait(self, name: str) -> None:
            try:
                await super()._wait(name)
            except BaseException as error:
                capture.fail(error)
                raise

    return Followed


async def _replayed(exchange: Exchange, raw: RawRequest, listener: Listener) -> Any:
    from vcr.request import Request
    from vcr.stubs.aiohttp_stubs import build_response

    aiohttp = sys.modules["aiohttp"]

    async def fail(dropped: replaying.ErrorType, *_: str) -> None:
        await replaying.await_cancellation(exchange)
        raise replaying.failure(exchange, listener, aiohttp.SocketTimeoutError, dropped)

    if exchange.response is None:
        return await fail(aiohttp.ServerDisconnectedError)
    request = Request(raw.method, raw.url, None, dict(raw.headers))
    response = build_response(request, replaying.for_vcr(exchange.response), ())
    if exchange.ended:  # the failure comes when the reader has run dry and waits for more
        response.content._eof, response.content._wait = False, partial(fail, aiohttp.ClientPayloadError)
        response.read = response.content.read
    return response
