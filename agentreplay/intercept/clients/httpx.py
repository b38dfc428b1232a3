"""httpx and httpx2, and the transports for them that reach the network by other means."""

from __future__ import annotations

import sys
from collections.abc import AsyncIterator, Callable, Iterator
from functools import cache, partial
from types import ModuleType
from typing import Any

from agentreplay.http.exchange import Exchange
from agentreplay.intercept import replaying
from agentreplay.intercept.capture import Capture
from agentreplay.intercept.patches import Patches
from agentreplay.intercept.raw import Headers, RawRequest
from agentreplay.intercept.router import Listener, Router

_LIBRARIES = ("httpx", "httpx2")
_TRANSPORTS = {
    "httpx": ("HTTPTransport", "AsyncHTTPTransport"),
    "httpx2": ("HTTPTransport", "AsyncHTTPTransport"),
    "httpx_curl_cffi": ("CurlTransport", "AsyncCurlTransport"),
    "pyreqwest.compatibility.httpx": ("SyncHttpxTransport", "HttpxTransport"),
}


def install(router: Router, patches: Patches) -> None:
    def hook_clients(httpx: ModuleType) -> None:
        """vcrpy 7 replaces the method below this one, and later recorders and mocks hook in further down."""
        patches.wrap(httpx.Client, "_send_handling_redirects", partial(_watching, router))
        patches.wrap(httpx.AsyncClient, "_send_handling_redirects", partial(_watching_async, router))

    def hook_transports(module: ModuleType) -> None:
        for transport in filter(None, (getattr(module, name, None) for name in _TRANSPORTS[module.__name__])):
            if hasattr(transport, "handle_request"):
                patches.wrap(transport, "handle_request", partial(_routing, router))
            else:
                patches.wrap(transport, "handle_async_request", partial(_routing_async, router))

    for name in _LIBRARIES:
        patches.when_imported(name, hook_clients)
    for name in _TRANSPORTS:
        patches.when_imported(name, hook_transports)


def _watching(router: Router, send: Callable[..., Any]) -> Callable[..., Any]:
    def watched(client: Any, request: Any, *arguments: Any, **options: Any) -> Any:
        describe, follow = partial(_described, request), partial(_captured, request)
        return router.watching(partial(send, client, request, *arguments, **options), describe, follow)

    return watched


def _watching_async(router: Router, send: Callable[..., Any]) -> Callable[..., Any]:
    async def watched(client: Any, request: Any, *arguments: Any, **options: Any) -> Any:
        describe, follow = partial(_described, request), partial(_captured, request)
        return await router.watching_async(partial(send, client, request, *arguments, **options), describe, follow)

    return watched


def _routing(router: Router, handle: Callable[..., Any]) -> Callable[..., Any]:
    def routed(transport: Any, request: Any) -> Any:
        if not (listener := router.active) or _mocked_below(transport, "handle_request"):
            return handle(transport, request)
        if listener.needs_body(_described(request)):
            request.read()
        decision = router.route(listener, _described(request))
        if isinstance(decision, Exchange):
            return _replayed(decision, request, listener)
        with router.going_ahead(decision):
            return _captured(request, handle(transport, request), decision)

    return routed


def _routing_async(router: Router, handle: Callable[..., Any]) -> Callable[..., Any]:
    async def routed(transport: Any, request: Any) -> Any:
        if not (listener := router.active) or _mocked_below(transport, "handle_async_request"):
            return await handle(transport, request)
        if listener.needs_body(_described(request)):
            await request.aread()
        decision = router.route(listener, _described(request))
        if isinstance(decision, Exchange):
            if decision.response is None:
                await replaying.await_cancellation(decision)
            return _replayed(decision, request, listener)
        with router.going_ahead(decision):
            return _captured(request, await handle(transport, request), decision)

    return routed


def _mocked_below(transport: Any, method: str) -> bool:
    """respx and vcrpy 8.1 replace the pool's method. If they let a model call through, the socket guard stops it."""
    namespace = getattr(getattr(getattr(transport, "_pool", None), method, None), "__globals__", None)
    return namespace is not None and not namespace.get("__name__", "").startswith("httpcore")


def _described(request: Any) -> RawRequest:
    try:
        body = request.content
    except _library(request).RequestNotRead:  # a streamed upload
        body = b""
    return RawRequest(request.method, str(request.url), request.headers.multi_items(), body)


def _library(request: Any) -> Any:
    """The request may be of a subclass of the library's own."""
    packages = (kind.__module__.partition(".")[0] for kind in type(request).__mro__)
    return sys.modules[next(name for name in packages if name in _LIBRARIES)]


def _captured(request: Any, response: Any, capture: Capture | None) -> Any:
    if capture is None:
        return response
    if response.is_closed:
        capture.whole(response.status_code, response.headers.multi_items(), response.content)
    else:
        httpx = _library(request)
        capture.begin(response.status_code, response.headers.multi_items(), partial(_decoded, httpx))
        response.stream = _stream_type(httpx, _CapturedStream)(response.stream, capture)
    return response


def _decoded(httpx: Any, data: bytes, headers: Headers) -> bytes:
    try:
        return bytes(httpx.Response(200, headers=headers, content=data).content)
    except httpx.DecodingError:
        return b""


def _replayed(exchange: Exchange, request: Any, listener: Listener) -> Any:
    httpx = _library(request)
    failure = partial(replaying.failure, exchange, listener, httpx.ReadTimeout, httpx.ReadError)
    if (recorded := exchange.response) is None:
        raise failure()
    stream = _stream_type(httpx, _ReplayedStream)(exchange, failure)
    return httpx.Response(recorded.status, headers=replaying.replayed_headers(recorded), stream=stream)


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
        if self._exchange.ended:
            await replaying.await_cancellation(self._exchange)
            raise self._failure()


class _CapturedStream:
    def __init__(self, stream: Any, capture: Capture) -> None:
        self._stream, self._capture = stream, capture

    def __iter__(self) -> Iterator[bytes]:
        with self._capture.reading():
            for chunk in self._stream:
                self._capture.feed(chunk)
                yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with self._capture.reading():
            async for chunk in self._stream:
                self._capture.feed(chunk)
                yield chunk

    def close(self) -> None:
        self._capture.end("closed")
        self._stream.close()

    async def aclose(self) -> None:
        self._capture.end("closed")
        await self._stream.aclose()
