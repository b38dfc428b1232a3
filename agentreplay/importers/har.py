"""HTTP Archives, as browsers, proxies and Polly.JS write them."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from typing import Any

import msgspec

from agentreplay.http import jsontext
from agentreplay.http.body import Pieces
from agentreplay.http.exchange import Exchange
from agentreplay.importers import messages, times
from agentreplay.importers.errors import Faults, shaped

_UNTIL_RESPONSE = ("blocked", "dns", "connect", "send", "wait")  # milliseconds, or -1; `connect` includes `ssl`


class _Header(msgspec.Struct):
    name: str
    value: Any = ""


class _Content(msgspec.Struct, frozen=True, rename="camel"):
    text: str | None = None
    encoding: str | None = None
    mime_type: str | None = None

    def payload(self) -> messages.Content:
        if self.encoding != "base64" or not self.text:
            return messages.content_of(self.text)
        # Polly.JS writes a JSON list with each chunk encoded on its own.
        chunks = shaped(jsontext.loads(self.text), list[str]) if self.text.startswith("[") else [self.text]
        return b"".join(map(base64.b64decode, chunks))


class _Message(msgspec.Struct, kw_only=True, rename="camel"):
    headers: list[_Header] = []

    def flat_headers(self) -> dict[str, str]:
        return {header.name.lower(): str(header.value) for header in self.headers}


class _Request(_Message, kw_only=True):
    method: str
    url: str
    post_data: _Content | None = None


class _Response(_Message, kw_only=True):
    status: int = 0
    """0 when no response came."""
    content: _Content = _Content()


class _Entry(msgspec.Struct, rename="camel"):
    request: _Request
    response: _Response | None = None
    started_date_time: Any = None
    timings: dict[str, Any] = {}


def read(entries: list[Any], faults: Faults, pieces: Pieces) -> Iterator[Exchange]:
    return faults.sound(entries, "entry", lambda value, place: _exchange(shaped(value, _Entry), place, pieces))


def _exchange(entry: _Entry, place: str, pieces: Pieces) -> Exchange:
    request, response = entry.request, entry.response
    sent = request.post_data or _Content()
    headers = {"content-type": sent.mime_type or ""} | request.flat_headers()
    exchange = Exchange(
        request=messages.request(request.method, request.url, headers, sent.payload(), pieces),
        time=times.seconds(entry.started_date_time),
        latency=sum(max(shaped(entry.timings.get(phase) or 0, float), 0) for phase in _UNTIL_RESPONSE) / 1000,
        place=place,
    )
    if response and response.status > 0:
        headers = {"content-type": response.content.mime_type or ""} | response.flat_headers()
        exchange.response = messages.response(response.status, headers, response.content.payload())
    else:
        exchange.ended = "dropped"
    return exchange
