"""Making a `RawRequest` from the loosely typed arguments that most clients take."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from msgspec import structs

from agentreplay.intercept.raw import RawRequest
from agentreplay.intercept.router import Listener


def full_url(scheme: str, host: str, port: int | None, target: str) -> str:
    if not target.startswith("/"):  # as sent to a proxy
        return target
    host = f"[{host.strip('[]')}]" if ":" in host else host
    usual = port in (None, 443 if scheme == "https" else 80)
    return f"{scheme}://{host}{'' if usual else f':{port}'}{target}"


def raw_request(method: str, url: str, body: Any, headers: Mapping[Any, Any] | None) -> RawRequest:
    """A body that is a file or an iterator is left unread, and described as empty."""
    pairs = [(_text(name), _text(value)) for name, value in (headers or {}).items()]
    return RawRequest(method.upper(), url, pairs, _bytes(body) if _is_whole(body) else b"")


def with_prompt(raw: RawRequest, body: Any, listener: Listener) -> tuple[RawRequest, Any]:
    """Reads a streamed body if it may be a prompt. Also returns the body to send in its place."""
    if body is None or _is_whole(body) or not listener.needs_body(raw):
        return raw, body
    data = whole_body(body)
    return structs.replace(raw, body=data), data


def whole_body(body: Any) -> bytes:
    """Uses up a file or an iterator."""
    chunks = [body] if _is_whole(body) else [body.read()] if hasattr(body, "read") else body or ()
    return b"".join(map(_bytes, chunks))


def _is_whole(body: Any) -> bool:
    return isinstance(body, str | bytes | bytearray | memoryview)


def _bytes(value: Any) -> bytes:
    return value.encode(errors="replace") if isinstance(value, str) else bytes(value)


def _text(value: Any) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)
