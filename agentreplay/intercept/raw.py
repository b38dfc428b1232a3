"""A request as an HTTP client hands it over, before anything is parsed or left out."""

from __future__ import annotations

from collections.abc import Iterable
from urllib.parse import urlsplit

from msgspec import Struct


class RawRequest(Struct, frozen=True):
    """It has every header, credentials included, so it is never kept. `Request` is the form that is."""

    method: str
    url: str
    headers: list[tuple[str, str]]
    body: bytes


def address(url: str) -> tuple[str, int]:
    parts = urlsplit(url)
    return parts.hostname or "", parts.port or (443 if parts.scheme in ("https", "wss") else 80)


def decompressed(data: bytes, headers: Iterable[tuple[str, str]]) -> bytes:
    if not (encodings := [(name, value) for name, value in headers if name.lower() == "content-encoding"]):
        return data
    import httpx2

    try:
        return httpx2.Response(200, headers=encodings, content=data).content
    except httpx2.DecodingError:
        return b""
