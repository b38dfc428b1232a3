"""What http.client and the libraries built on it share: loose request arguments, and responses read like files."""

from __future__ import annotations

import io
from collections.abc import Callable, Mapping
from typing import Any

from msgspec import structs

from agentreplay.intercept.switchboard import Listener, Outgoing, Tap


def full_url(scheme: str, host: str, port: int | None, target: str) -> str:
    if not target.startswith("/"):  # as sent to a proxy
        return target
    host = f"[{host.strip('[]')}]" if ":" in host else host
    usual = port in (None, 443 if scheme == "https" else 80)
    return f"{scheme}://{host}{'' if usual else f':{port}'}{target}"


def describe(method: str, url: str, body: Any, headers: Mapping[Any, Any] | None) -> Outgoing:
    """A body that is a file or an iterator is left unread, and described as empty."""
    pairs = [(_text(name), _text(value)) for name, value in (headers or {}).items()]
    return Outgoing(method.upper(), url, pairs, _bytes(body) if _is_whole(body) else b"")


def with_prompt(outgoing: Outgoing, body: Any, listener: Listener) -> tuple[Outgoing, Any]:
    """Reads a streamed body if it may be a prompt. Also returns the body to send in its place."""
    if body is None or _is_whole(body) or not listener.needs_body(outgoing):
        return outgoing, body
    data = b"".join(map(_bytes, [body.read()] if hasattr(body, "read") else body))
    return structs.replace(outgoing, body=data), data


def _is_whole(body: Any) -> bool:
    return isinstance(body, str | bytes | bytearray | memoryview)


def _bytes(value: Any) -> bytes:
    return value.encode(errors="replace") if isinstance(value, str) else bytes(value)


def _text(value: Any) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def tapped(response: Any, tap: Tap | None) -> Any:
    """For a response of http.client, of urllib3, or of vcrpy, which stands in for both."""
    if tap is None:
        return response
    headers = response.headers.items()
    if hasattr(response, "recorded_response"):
        tap.whole(response.status, headers, response.data, decoded=False)
    elif getattr(response, "_body", None) is not None:
        tap.whole(response.status, headers, response.data, decoded=response.decode_content)
    elif hasattr(response, "_raw_read"):  # these come before urllib3's decompression, which each read may turn off
        tap.begin(response.status, headers)
        readers: tuple[str, ...] = "_raw_read", "_handle_chunk", "_update_chunk_length"
        _tee(response, readers, tap, lambda: response.isclosed() or response.chunk_left == 0)
    else:
        tap.begin(response.status, headers)
        readers = "read", "read1", "readline", "readinto"
        _tee(response, readers, tap, lambda: response.isclosed() or response.length == 0)
    return response


def _tee(response: Any, readers: tuple[str, ...], tap: Tap, finished: Callable[[], bool]) -> None:
    busy = False  # the readers call one another

    def teed(read: Callable[..., Any]) -> Callable[..., Any]:
        def reader(*arguments: Any, **options: Any) -> Any:
            nonlocal busy
            if busy:
                return read(*arguments, **options)
            busy = True
            try:
                result = read(*arguments, **options)
            except BaseException as error:
                tap.fail(error)
                raise
            finally:
                busy = False
            tap.feed(bytes(arguments[0][:result]) if isinstance(result, int) else result or b"")
            if finished():
                tap.end()
            return result

        return reader

    for name in readers:
        setattr(response, name, teed(getattr(response, name)))
    if finished():
        tap.end()


class CutShort(io.BytesIO):
    """A recorded body that fails where it would otherwise end."""

    def __init__(self, data: bytes, failure: Callable[[], BaseException]) -> None:
        super().__init__(data)
        self._failure = failure

    def read(self, size: int | None = -1, /) -> bytes:
        return self._or_fail(super().read(size) if size is not None and size >= 0 else b"")

    def read1(self, size: int | None = -1, /) -> bytes:
        return self._or_fail(super().read1(size))

    def readline(self, size: int | None = -1, /) -> bytes:
        return self._or_fail(super().readline(size))

    def _or_fail(self, data: bytes) -> bytes:
        if not data:
            raise self._failure()
        return data
