"""urllib3, and so requests and botocore. A call is one `urlopen`, whatever retries urllib3 makes within it."""

from __future__ import annotations

import io
import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

from agentreplay.http.exchange import Exchange
from agentreplay.intercept import replaying
from agentreplay.intercept.clients import filelike
from agentreplay.intercept.clients.arguments import full_url, raw_request, with_prompt
from agentreplay.intercept.patches import Patches, release, require
from agentreplay.intercept.raw import RawRequest
from agentreplay.intercept.router import Listener, Router


def install(router: Router, patches: Patches) -> None:
    def hook(urllib3: ModuleType) -> None:
        if release(urllib3) >= (2, 0):  # version 1 is left to the socket guard
            require(urllib3.HTTPResponse, *filelike.URLLIB3_READERS)
            patches.wrap(urllib3.HTTPConnectionPool, "urlopen", partial(_routing, router))
            patches.wrap_on_top(urllib3.HTTPConnectionPool, "urlopen", partial(_watching, router))

    patches.when_imported("urllib3", hook)


def _watching(router: Router, urlopen: Callable[..., Any]) -> Callable[..., Any]:
    def watched(*arguments: Any, **options: Any) -> Any:
        describe = partial(_described, *arguments, **options)
        return router.watching(partial(urlopen, *arguments, **options), describe, filelike.captured)

    return watched


def _routing(router: Router, urlopen: Callable[..., Any]) -> Callable[..., Any]:
    def routed(
        pool: Any, method: str, url: str, body: Any = None, headers: Any = None, *rest: Any, **options: Any
    ) -> Any:
        if not (listener := router.active) or _mocked_below(pool):
            return urlopen(pool, method, url, body, headers, *rest, **options)
        raw, body = with_prompt(_described(pool, method, url, body, headers), body, listener)
        decision = router.route(listener, raw)
        if isinstance(decision, Exchange):
            return _replayed(decision, listener, pool, url, preload=options.get("preload_content", True))
        with router.going_ahead(decision):
            return filelike.captured(urlopen(pool, method, url, body, headers, *rest, **options), decision)

    return routed


def _mocked_below(pool: Any) -> bool:
    """vcrpy replaces the pool's connections. If it lets a model call through, the socket guard stops it."""
    return any(base.__module__.startswith("vcr.") for base in getattr(pool.ConnectionCls, "__mro__", ()))


def _described(
    pool: Any, method: str, url: str, body: Any = None, headers: Any = None, *_: Any, **__: Any
) -> RawRequest:
    url = full_url(pool.scheme, pool.host, pool.port, url)
    return raw_request(method, url, body, pool.headers if headers is None else headers)


def _replayed(exchange: Exchange, listener: Listener, pool: Any, url: str, *, preload: bool) -> Any:
    urllib3 = sys.modules["urllib3"]
    if (recorded := exchange.response) is None:
        errors = urllib3.exceptions
        raise replaying.failure(exchange, listener, partial(errors.ReadTimeoutError, pool, url), errors.ProtocolError)
    data = b"".join(recorded.chunks())
    response = urllib3.HTTPResponse(
        filelike.CutShort(data, partial(replaying.failure, exchange, listener)) if exchange.ended else io.BytesIO(data),
        replaying.replayed_headers(recorded),
        recorded.status,
        reason=replaying.reason_phrase(recorded.status),
        preload_content=preload,
        request_url=url,
    )
    if exchange.ended:  # the stock method fills each piece, so it would meet the failure before the last events
        response.stream = lambda amt=2**16, decode_content=None: iter(partial(response.read1, amt), b"")
    return response
