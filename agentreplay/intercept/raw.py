"""A request as an HTTP client hands it over, before anything is parsed or left out."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Sequence
from urllib.parse import urlsplit

from msgspec import Struct

Headers = Sequence[tuple[str, str]]
Decode = Callable[[bytes, Headers], bytes]
"""Undoes the compression that the headers name."""

_GZIP_OR_DEFLATE = zlib.MAX_WBITS | 32


class RawRequest(Struct, frozen=True):
    """It has every header, credentials included, so it is never kept. `Request` is the form that is."""

    method: str
    url: str
    headers: list[tuple[str, str]]
    body: bytes


def address(url: str) -> tuple[str, int]:
    parts = urlsplit(url)
    return parts.hostname or "", parts.port or (443 if parts.scheme in ("https", "wss") else 80)


def gunzipped(data: bytes, headers: Headers) -> bytes:
    """As much of a body as has come. A client that asks for another compression brings its own `Decode`."""
    if not is_compressed(headers):
        return data
    try:
        return zlib.decompressobj(_GZIP_OR_DEFLATE).decompress(data)
    except zlib.error:
        return b""


def is_compressed(headers: Headers) -> bool:
    return any(name.lower() == "content-encoding" and value not in ("", "identity") for name, value in headers)
