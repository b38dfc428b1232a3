"""requests, for the mocks that replace its adapter. Whatever goes further is handled as urllib3's."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

from agentreplay.intercept.clients import blocking
from agentreplay.intercept.patches import Patches
from agentreplay.intercept.switchboard import Outgoing, Switchboard, Tap


def install(board: Switchboard, patches: Patches) -> None:
    def hook(requests: ModuleType) -> None:
        patches.wrap_on_top(requests.Session, "send", partial(_watching, board))

    patches.when_imported("requests", hook)


def _watching(board: Switchboard, send: Callable[..., Any]) -> Callable[..., Any]:
    def watched(session: Any, request: Any, **options: Any) -> Any:
        def describe() -> Outgoing:
            return blocking.describe(request.method, request.url, request.body, request.headers)

        return board.watching(partial(send, session, request, **options), describe, _tapped)

    return watched


def _tapped(response: Any, tap: Tap) -> None:
    if isinstance(response._content, bytes):
        tap.whole(response.status_code, response.headers.items(), response._content)
    elif hasattr(response.raw, "headers"):
        blocking.tapped(response.raw, tap)
