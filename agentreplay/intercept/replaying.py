"""What every client does alike when it is given a recorded response, or a recorded failure."""

from __future__ import annotations

from collections.abc import Callable
from http.client import responses
from typing import Any

from agentreplay.http.exchange import Exchange, Response
from agentreplay.intercept.router import Listener

_CANCELLATION_GRACE = 5  # seconds that replay waits for a cancellation beyond the moment at which it was recorded

ErrorType = Callable[[str], BaseException]


def replayed_headers(response: Response) -> dict[str, str]:
    """A recorded failure is retried at once."""
    if response.status < 400:
        return response.headers
    return response.headers | {"retry-after-ms": "1"}


def reason_phrase(status: int) -> str:
    return responses.get(status, "Unknown")


def for_vcr(response: Response) -> dict[str, Any]:
    """In the shape that vcrpy's stubs take."""
    return {
        "status": {"code": response.status, "message": reason_phrase(response.status)},
        "headers": {name: [value] for name, value in replayed_headers(response).items()},
        "body": {"string": b"".join(response.chunks())},
    }


def failure(
    exchange: Exchange, listener: Listener, timeout: ErrorType = TimeoutError, dropped: ErrorType = ConnectionResetError
) -> BaseException:
    """What to raise at the point where the recording was cut short, in the client's own terms."""
    if exchange.ended not in ("timeout", "dropped"):
        return listener.refuse(f"the code waits for a response that was {exchange.ended} early when it was recorded")
    return (timeout if exchange.ended == "timeout" else dropped)("as recorded")


async def await_cancellation(exchange: Exchange) -> None:
    """Gives a caller that cancelled the recorded call the chance to do so again."""
    if exchange.ended == "cancelled":
        import anyio

        with anyio.move_on_after(exchange.latency + _CANCELLATION_GRACE):
            await anyio.Event().wait()
