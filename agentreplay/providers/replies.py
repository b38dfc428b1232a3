"""What every API's reply builder shares. A builder writes the responses that the reader beside it reads."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

from msgspec import Struct

from agentreplay.core.model.call import Usage
from agentreplay.http.body import Body
from agentreplay.http.exchange import Request, Response
from agentreplay.http.streams import AWS, SSE, Event

JSON = {"content-type": "application/json"}
ANY_TOOL = "*"


class ToolCall(Struct, frozen=True):
    name: str
    input: Any
    id: str = ""
    """Without the prefix that the API gives it."""


class Turn(Struct, frozen=True, kw_only=True):
    """A model's reply, in no API's terms."""

    id: str
    parts: list[str | ToolCall]
    thinking: str = ""
    usage: Usage = Usage(0)
    output_tokens: int = 0

    @property
    def calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]

    @property
    def text(self) -> str:
        return "".join(part for part in self.parts if isinstance(part, str))


class Wishes(Struct, frozen=True, kw_only=True):
    """What a request asks of its reply."""

    schema: Any = None
    forced: str | None = None
    """The tool that must be called, or `ANY_TOOL`."""
    no_tools: bool = False
    thinking: bool = False


class Builder(ABC):
    """Writes one API's responses, and turns a whole one into a stream and back."""

    call_prefix: ClassVar[str]

    def __init__(self, piece: int = 400) -> None:
        """`piece` is the number of characters in one event of a stream."""
        self._piece = piece

    @abstractmethod
    def wishes(self, body: Body) -> Wishes: ...

    @abstractmethod
    def whole(self, request: Request, turn: Turn) -> dict[str, Any]:
        """The body of a response that is not streamed."""

    @abstractmethod
    def events(self, request: Request, whole: dict[str, Any]) -> Iterator[Event]: ...

    @abstractmethod
    def assemble(self, events: list[Event]) -> dict[str, Any]:
        """The whole that a stream spells out, as far as it got."""

    @abstractmethod
    def error(self, status: int, message: str) -> Response: ...

    def response(self, request: Request, whole: dict[str, Any]) -> Response:
        """Streamed or not, as the request asks."""
        if not asks_for_stream(request):
            return Response(200, JSON, json=whole)
        content_type = AWS if request.path.rstrip("/").endswith("-stream") else SSE
        return Response(200, {"content-type": content_type}, events=list(self.events(request, whole)))

    def whole_of(self, response: Response) -> Any:
        return response.json if response.events is None else self.assemble(response.events)

    def _pieces(self, text: str) -> list[str]:
        return [text[at : at + self._piece] for at in range(0, len(text), self._piece)]


def asks_for_stream(request: Request) -> bool:
    flagged = isinstance(request.body, Body) and request.body.raw("stream") == b"true"
    return flagged or "stream" in request.path.rpartition("/")[2].rpartition(":")[2].lower()


def body_of(request: Request) -> Body:
    assert isinstance(request.body, Body)
    return request.body


def event_data(events: list[Event]) -> list[dict[str, Any]]:
    return [event["data"] for event in events if isinstance(event["data"], dict)]
