"""Requests and responses from the parts that every recorder keeps."""

from __future__ import annotations

import zlib
from typing import Any
from urllib.parse import urlsplit

from agentreplay.http import jsontext
from agentreplay.http.body import Pieces
from agentreplay.http.exchange import REQUEST_HEADERS, RESPONSE_HEADERS, Request, Response, allowed
from agentreplay.importers.source import GZIP_MAGIC, MAX_LINE, MB

Content = bytes | dict[str, Any] | list[Any]
"""A body as it was sent, or parsed by the recorder."""

_ZLIB_OR_GZIP = 32 + zlib.MAX_WBITS
_TYPE_BY_START = {
    (b"{",): "application/json",
    (b"event:", b"data:"): "text/event-stream",
    (b"\0\0",): "application/vnd.amazon.eventstream",  # the top of a frame's length
}


def request(method: str, url: str, headers: dict[str, str], content: Content, pieces: Pieces) -> Request:
    url, kept = checked_url(url), allowed(headers.items(), REQUEST_HEADERS)
    if "form" in headers.get("content-type", ""):  # it tells other traffic apart when the body was not kept
        kept["content-type"] = headers["content-type"]
    if isinstance(content, dict):
        return Request(method.upper(), url, kept, pieces.of(content), tuple(headers.items()))
    data = _decompressed(content, headers) if isinstance(content, bytes) else jsontext.encode(content)
    return Request(method.upper(), url, kept, pieces.cut(data) or data, tuple(headers.items()))


def response(status: int, headers: dict[str, str], content: Content) -> Response:
    """`headers` has lower-case names."""
    kept = allowed(headers.items(), RESPONSE_HEADERS)
    if not isinstance(content, bytes):
        return Response(status, kept, json=content)
    data = _decompressed(content, headers)
    # Some projects redact or rewrite every header, so the body has the last word on its type.
    for start, kind in _TYPE_BY_START.items():
        if data.startswith(start):
            kept["content-type"] = kind
    return Response.decode(status, kept.items(), data)


def checked_url(url: str) -> str:
    """Raises ValueError now, while the place in the file is known."""
    urlsplit(url)
    return url


def content_of(value: Any) -> Content:
    match value:
        case None:
            return b""
        case str():
            return value.encode(errors="surrogateescape")
        case dict() | list():
            return value
    return str(value).encode()


def _decompressed(data: bytes, headers: dict[str, str]) -> bytes:
    """Recorders keep the header of a body that they decoded, and drop that of one they did not."""
    if not data.startswith(GZIP_MAGIC) and headers.get("content-encoding") != "deflate":
        return data
    try:
        plain = zlib.decompressobj(_ZLIB_OR_GZIP).decompress(data, MAX_LINE + 1)
    except zlib.error:
        return data
    if len(plain) > MAX_LINE:
        raise ValueError(f"a compressed body expands to more than {MAX_LINE // MB} MB")
    return plain
