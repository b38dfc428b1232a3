"""httpx and httpx2, and the transports for them that reach the network by other means."""

from __future__ import annotations

import sys
from collections.abc import AsyncIterator, Callable, Iterator
from functools import cache, partial
from types import ModuleType
from typing import Any

from agentreplay.capture.patches import Patches
from agentreplay.capture.switchboard import Listener, Outgoing, Switchboard, Tap, replayed_headers
from agentreplay.wire.exchange import Exchange

_TRANSPORTS = {
    "httpx": ("HTTPTransport", "AsyncHTTPTransport"),
    "httpx2": ("HTTPTransport", "AsyncHTTPTransport"),
    "anthropic._vendor.httpx_aiohttp.transport": ("AiohttpTransport",),
    "httpx_aiohttp.transport": ("AiohttpTransport",),
    "httpx_curl_cffi": ("CurlTransport", "AsyncCurlTransport"),
    "pyreqwest.compatibility.httpx": ("SyncHttpxTransport", "HttpxTransport"),
}
_PATIENCE = 5  # seconds that replay waits for a cancellation beyond the moment at which it was recorded


def install(board: Switchboard, patches: Patches) -> None:
    def hook_clients(httpx: ModuleType) -> None:
        patches.wrap(httpx.Client, "_send_single_request", partial(_watching, board))
        patches.wrap(httpx.AsyncClient, "_send_single_request", partial(_watching_async, board))

    def hook_transports(module: ModuleType) -> None:
        for transport in filter(None, (getattr(module, name, None) for name in _TRANSPORTS[module.__name__])):
            if hasattr(transport, "handle_request"):
                patches.wrap(transport, "handle_request", partial(_routing, board))
            else:
                patches.wrap(transport, "handle_async_request", partial(_routing_async, board))

    for name in ("httpx", "httpx2"):
        patches.when_imported(name, hook_clients)
    for name in _TRANSPORTS:
        patches.when_imported(name, hook_transports)


def _watching(board: Switchboard, send: Callable[..., Any]) -> Callable[..., Any]:
    def watched(client: Any, request: Any) -> Any:
        if not (listener := board.active):
            return send(client, request)
        with board.above() as passage:
            response = send(client, request)
        return response if passage.routed else _tapped(response, request, listener.watch(_outgoing(request)))

    return watched


def _watching_async(board: Switchboard, send: Callable[..., Any]) -> Callable[..., Any]:
    async def watched(client: Any, request: Any) -> Any:
        if not (listener := board.active):
            return await send(client, request)
        with board.above() as passage:
            response = await send(client, request)
        return response if passage.routed else _tapped(response, request, listener.watch(_outgoing(request)))

    return watched


def _routing(board: Switchboard, handle: Callable[..., Any]) -> Callable[..., Any]:
    def routed(transport: Any, request: Any) -> Any:
        if not (listener := board.active) or _mocked_below(transport, "handle_request"):
            return handle(transport, request)
        if _may_be_a_prompt(request):
            request.read()
        decision = board.route(listener, _outgoing(request))
        if isinstance(decision, Exchange):
            return _replayed(decision, request, listener)
        with board.going_ahead(decision):
            return _tapped(handle(transport, request), request, decision)

    return routed


def _routing_async(board: Switchboard, handle: Callable[..., Any]) -> Callable[..., Any]:
    async def routed(transport: Any, request: Any) -> Any:
        if not (listener := board.active) or _mocked_below(transport, "handle_async_request"):
            return await handle(transport, request)
        if _may_be_a_prompt(request):
            await request.aread()
        decision = board.route(listener, _outgoing(request))
        if isinstance(decision, Exchange):
            if decision.response is None and decision.ended == "cancelled":
                await _await_cancellation(decision)
            return _replayed(decision, request, listener)
        with board.going_ahead(decision):
            return _tapped(await handle(transport, request), request, decision)

    return routed


def _mocked_below(transport: Any, method: str) -> bool:
    """respx replaces the connection pool's method. If it lets a model call through, the socket guard stops it."""
    code = getattr(getattr(getattr(transport, "_pool", None), method, None), "__code__", None)
    return code is not None and "httpcore" not in code.co_filename


def _may_be_a_prompt(request: Any) -> bool:
    """Other streamed uploads are left to stream."""
    return request.method == "POST" and "json" in request.headers.get("content-type", "")


def _outgoing(request: Any) -> Outgoing:
    return Outgoing(request.method, str(request.url), request.headers.multi_items(), getattr(request, "_content", b""))


def _library(request: Any) -> Any:
    return sys.modules[type(request).__module__.partition(".")[0]]


def _tapped(response: Any, request: Any, tap: Tap | None) -> Any:
    if tap is None:
        return response
    tap.begin(response.status_code, response.headers.multi_items(), decoded=response.is_closed)
    if response.is_closed:
        tap.feed(response.content)
        tap.end()
    else:
        response.stream = _stream_type(_library(request), _TappedStream)(response.stream, tap)
    return response


def _replayed(exchange: Exchange, request: Any, listener: Listener) -> Any:
    httpx = _library(request)
    if exchange.response is None:
        raise _failure(exchange, httpx, listener)
    stream = _stream_type(httpx, _ReplayedStream)(exchange, partial(_failure, exchange, httpx, listener))
    return httpx.Response(exchange.response.status, headers=replayed_headers(exchange.response), stream=stream)


def _failure(exchange: Exchange, httpx: Any, listener: Listener) -> BaseException:
    if exchange.ended not in ("timeout", "dropped"):
        return listener.refuse(f"the code waits for a response that was {exchange.ended} early when it was recorded")
    error: BaseException = (httpx.ReadTimeout if exchange.ended == "timeout" else httpx.ReadError)("as recorded")
    return error


async def _await_cancellation(exchange: Exchange) -> None:
    import anyio

    with anyio.move_on_after(exchange.latency + _PATIENCE):
        await anyio.Event().wait()


@cache
def _stream_type(httpx: Any, behaviour: type) -> Any:
    """Each library checks for its own base classes."""
    return type(behaviour.__name__, (behaviour, httpx.SyncByteStream, httpx.AsyncByteStream), {})


class _ReplayedStream:
    def __init__(self, exchange: Exchange, failure: Callable[[], BaseException]) -> None:
        self._exchange, self._failure = exchange, failure

    def __iter__(self) -> Iterator[bytes]:
        assert self._exchange.response
        yield b"".join(self._exchange.response.chunks())
        if self._exchange.ended:
            raise self._failure()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        assert self._exchange.response
        yield b"".join(self._exchange.response.chunks())
        if self._exchange.ended == "cancelled":
            await _await_cancellation(self._exchange)
        if self._exchange.ended:
            raise self._failure()


class _TappedStream:
    def __init__(self, stream: Any, tap: Tap) -> None:
        self._stream, self._tap = stream, tap

    def __iter__(self) -> Iterator[bytes]:
        with self._tap.reading():
            for chunk in self._stream:
                self._tap.feed(chunk)
                yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with self._tap.reading():
            async for chunk in self._stream:
                self._tap.feed(chunk)
                yield chunk

    def close(self) -> None:
        self._tap.end("closed")
        self._stream.close()

    async def aclose(self) -> None:
        self._tap.end("closed")
        await self._stream.aclose()
