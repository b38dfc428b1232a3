"""requests, for the mocks that replace its adapter. Whatever goes further is handled as urllib3's."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

from agentreplay.intercept.capture import Capture
from agentreplay.intercept.clients import filelike
from agentreplay.intercept.clients.arguments import raw_request
from agentreplay.intercept.patches import Patches
from agentreplay.intercept.raw import RawRequest
from agentreplay.intercept.router import Router


def install(router: Router, patches: Patches) -> None:
    def hook(requests: ModuleType) -> None:
        patches.wrap_on_top(requests.Session, "send", partial(_watching, router))

    patches.when_imported("requests", hook)


def _watching(router: Router, send: Callable[..., Any]) -> Callable[..., Any]:
    def watched(session: Any, request: Any, **options: Any) -> Any:
        def describe() -> RawRequest:
            return raw_request(request.method, request.url, request.body, request.headers)

        return router.watching(partial(send, session, request, **options), describe, _captured)

    return watched


def _captured(response: Any, capture: Capture) -> None:
    if isinstance(response._content, bytes):
        capture.whole(response.status_code, response.headers.items(), response._content)
    elif hasattr(response.raw, "headers"):
        filelike.captured(response.raw, capture)
