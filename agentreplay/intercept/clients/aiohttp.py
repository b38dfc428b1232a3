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
from agentreplay.intercept.clients import blocking
from agentreplay.intercept.patches import Patches
from agentreplay.intercept.switchboard import Listener, Outgoing, Switchboard, Tap


def install(board: Switchboard, patches: Patches) -> None:
    def hook(aiohttp: ModuleType) -> None:
        patches.wrap_on_top(aiohttp.ClientSession, "_request", partial(_watching, board))
        if hasattr(aiohttp, "ClientMiddlewareType"):  # versions before 3.12 are left to the socket guard
            patches.wrap(aiohttp.ClientSession, "_request", partial(_adding_middleware, board))

    patches.when_imported("aiohttp", hook)


def _watching(board: Switchboard, send: Callable[..., Any]) -> Callable[..., Any]:
    async def watched(*arguments: Any, **options: Any) -> Any:
        describe = partial(_outgoing, *arguments, **options)
        return await board.watching_async(partial(send, *arguments, **options), describe, _tapped)

    return watched


def _outgoing(
    session: Any, method: str, str_or_url: Any, *, data: Any = None, json: Any = None, **rest: Any
) -> Outgoing:
    body = getattr(data, "_value", data) if json is None else session.json_serialize(json)
    headers = session._prepare_headers(rest.get("headers"))
    return blocking.describe(method, str(session._build_url(str_or_url)), body, headers)


def _adding_middleware(board: Switchboard, send: Callable[..., Any]) -> Callable[..., Any]:
    """The innermost middleware sees each request as it is sent, after redirects and the user's own signing."""

    async def sent(session: Any, *arguments: Any, **options: Any) -> Any:
        if listener := board.active:
            theirs, decoded = options.get("middlewares"), options.get("auto_decompress")
            ours = partial(_route, board, listener, session.auto_decompress if decoded is None else decoded)
            options["middlewares"] = (*((session._middlewares or ()) if theirs is None else theirs), ours)
        return await send(session, *arguments, **options)

    return sent


async def _route(
    board: Switchboard, listener: Listener, decoded: bool, request: Any, handler: Callable[..., Any]
) -> Any:
    if "upgrade" in request.headers:  # a WebSocket cannot be replayed, so it is left to the socket guard
        return await handler(request)
    body, headers = request.body, request.headers.copy()
    if request.compress:  # which is yet to be done
        headers.popall("content-encoding", None)
    outgoing = blocking.describe(request.method, str(request.url), getattr(body, "_value", body), headers)
    if body and not outgoing.body and listener.needs_body(outgoing):
        outgoing = structs.replace(outgoing, body=await body.as_bytes())  # which keeps it, to be sent afterwards
    decision = board.route(listener, outgoing)
    if isinstance(decision, Exchange):
        return await _replayed(decision, outgoing, listener)
    with board.going_ahead(decision):
        response = await handler(request)
    if decision:
        _tapped(response, decision, decoded=decoded)
    return response


def _tapped(response: Any, tap: Tap, *, decoded: bool = True) -> None:
    if response._body is not None:
        tap.whole(response.status, response.headers.items(), response._body)
        return
    content = response.content
    tap.begin(response.status, response.headers.items(), decoded=decoded)
    tap.feed(b"".join(getattr(content, "_buffer", ())))
    content.on_eof(tap.end)
    if error := content.exception():
        tap.fail(error)
    elif not content.is_eof():
        content.__class__ = _following(type(content), tap)  # the parser holds this very object, and it has slots


def _following(reader: Any, tap: Tap) -> type:
    class Followed(reader):  # type: ignore[misc]
        __slots__ = ()

        def feed_data(self, data: bytes, *size: int) -> Any:
            tap.feed(data)
            return super().feed_data(data, *size)

        def set_exception(self, error: BaseException, *cause: BaseException) -> None:
            if type(error) is sys.modules["aiohttp"].ClientConnectionError:  # how it notes the client's own closing
                tap.end("closed")
            tap.fail(error)
            super().set_exception(error, *cause)

        async def _wait(self, name: str) -> None:
            try:
                await super()._wait(name)
            except BaseException as error:
                tap.fail(error)
                raise

    return Followed


async def _replayed(exchange: Exchange, outgoing: Outgoing, listener: Listener) -> Any:
    from vcr import Request
    from vcr.stubs.aiohttp_stubs import build_response

    aiohttp = sys.modules["aiohttp"]

    async def fail(dropped: replaying.ErrorType, *_: str) -> None:
        await replaying.await_cancellation(exchange)
        raise replaying.failure(exchange, listener, aiohttp.SocketTimeoutError, dropped)

    if exchange.response is None:
        return await fail(aiohttp.ServerDisconnectedError)
    request = Request(outgoing.method, outgoing.url, None, dict(outgoing.headers))
    response = build_response(request, replaying.for_vcr(exchange.response), ())
    if exchange.ended:  # the failure comes when the reader has run dry and waits for more
        response.content._eof, response.content._wait = False, partial(fail, aiohttp.ClientPayloadError)
        response.read = response.content.read
    return response
