"""Cassettes of vcrpy and of those that follow its outline: cassetter, pydantic-ai and LangChain."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import zip_longest
from typing import Any

import msgspec

from agentreplay.http.body import Pieces
from agentreplay.http.exchange import Exchange
from agentreplay.importers import messages, times
from agentreplay.importers.errors import Faults, shaped


class _Message(msgspec.Struct, kw_only=True):
    headers: dict[str, Any] | None = None
    body: Any = None
    parsed_body: dict[str, Any] | list[Any] | None = None  # pydantic-ai
    content: str | None = None  # vcrpy's old layout for httpx
    body_type: str = ""  # cassetter's TOML
    body_content: str | None = None

    def flat_headers(self) -> dict[str, str]:
        return {
            name.lower(): ",".join(map(str, value)) if isinstance(value, list) else str(value)
            for name, value in (self.headers or {}).items()
        }

    def payload(self) -> messages.Content:
        if self.parsed_body is not None:
            return self.parsed_body
        match {"type": self.body_type, "content": self.body_content} if self.body_type else self.body:
            case None:
                return messages.content_of(self.content)
            case {"type": "binary", "content": str(digits)}:
                return bytes.fromhex(digits)
            case {"type": "none"}:
                return b""
            case {"string": value} | {"type": "json" | "text", "content": value}:
                return messages.content_of(value)
            case {"state": [value, *_]}:  # a pickled BytesIO
                return messages.content_of(value)
        return messages.content_of(self.body)


class _Request(_Message, kw_only=True):
    method: str
    uri: str


class _Status(msgspec.Struct):
    code: int


class _Response(_Message, kw_only=True):
    status: _Status | int | None = None
    status_code: int | None = None

    def code(self) -> int:
        code = self.status.code if isinstance(self.status, _Status) else self.status or self.status_code
        if code is None:
            raise ValueError("the response has no status; the file may be truncated")
        return code


class _Interaction(msgspec.Struct):
    request: _Request
    response: _Response
    recorded_at: Any = None


def paired(requests: list[Any], responses: list[Any]) -> Iterator[Any]:
    """LangChain keeps two lists side by side."""
    return ({"request": request, "response": response} for request, response in zip_longest(requests, responses))


def has_own_times(interactions: list[Any]) -> bool:
    """cassetter dates each interaction itself."""
    return any(isinstance(interaction, dict) and "recorded_at" in interaction for interaction in interactions)


def read(interactions: Iterable[Any], faults: Faults, pieces: Pieces) -> Iterator[Exchange]:
    return faults.sound(
        interactions, "interaction", lambda value, place: _exchange(shaped(value, _Interaction), place, pieces)
    )


def _exchange(interaction: _Interaction, place: str, pieces: Pieces) -> Exchange:
    request, response = interaction.request, interaction.response
    headers = response.flat_headers()
    time = times.seconds(interaction.recorded_at)
    if time is None:
        with suppress(ValueError):  # the header is often redacted
            time = times.seconds(headers.get("date"))
    return Exchange(
        request=messages.request(request.method, request.uri, request.flat_headers(), request.payload(), pieces),
        response=messages.response(response.code(), headers, response.payload()),
        time=time,
        place=place,
    )
