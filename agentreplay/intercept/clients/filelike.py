"""Capturing and replaying responses that are read like files: those of http.client and the libraries built on it."""

from __future__ import annotations

import io
import sys
from collections.abc import Callable
from typing import Any

from agentreplay.intercept.capture import Capture
from agentreplay.intercept.raw import Headers, gunzipped

URLLIB3_READERS = "_raw_read", "_handle_chunk", "_update_chunk_length"
"""These come before urllib3's decompression, which each read may turn off."""


def captured(response: Any, capture: Capture | None) -> Any:
    """For a response of http.client, of urllib3, or of vcrpy, which stands in for both."""
    if capture is None:
        return response
    headers = response.headers.items()
    if hasattr(response, "recorded_response"):
        capture.whole(response.status, headers, response.data, _by_urllib3 if "urllib3" in sys.modules else gunzipped)
    elif getattr(response, "_body", None) is not None:
        capture.whole(response.status, headers, response.data, None if response.decode_content else _by_urllib3)
    elif hasattr(response, "_raw_read"):
        capture.begin(response.status, headers, _by_urllib3)
        _tee(response, URLLIB3_READERS, capture, lambda: response.isclosed() or response.chunk_left == 0)
    else:
        capture.begin(response.status, headers)
        readers = "read", "read1", "readline", "readinto"
        _tee(response, readers, capture, lambda: response.isclosed() or response.length == 0)
    return response


def _by_urllib3(data: bytes, headers: Headers) -> bytes:
    urllib3 = sys.modules["urllib3"]
    try:
        return bytes(urllib3.HTTPResponse(io.BytesIO(data), dict(headers), enforce_content_length=False).data)
    except urllib3.exceptions.DecodeError:
        return b""


def _tee(response: Any, readers: tuple[str, ...], capture: Capture, finished: Callable[[], bool]) -> None:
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
                capture.fail(error)
                raise
            finally:
                busy = False
            capture.feed(bytes(arguments[0][:result]) if isinstance(result, int) else result or b"")
            if finished():
                capture.end()
            return result

        return reader

    for name in readers:
        setattr(response, name, teed(getattr(response, name)))
    if finished():
        capture.end()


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
