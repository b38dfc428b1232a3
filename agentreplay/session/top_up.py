"""The responder that keeps what a cassette has, and records what it lacks."""

from __future__ import annotations

import re
from pathlib import Path

from msgspec import structs

from agentreplay import providers
from agentreplay.core.rules.unchecked import CASSETTE_STALE
from agentreplay.http.body import Body
from agentreplay.http.exchange import Exchange, Request
from agentreplay.session.replay import Replay
from agentreplay.session.responder import Advice, Answer, Live

_SIGNED = re.compile(rb'"(?:signature|thoughtSignature|encrypted_content)":"([^"]{8,60})|"(rs_\w+)"')


class TopUp(Live):
    """A live request cannot build on a recorded reply that the server holds or has signed, so such a one is refused."""

    def __init__(self, advice: Advice, root: Path, replay: Replay) -> None:
        super().__init__(advice, root)
        self.failure, self.variables = replay.failure, replay.variables
        self.began = replay.instant
        self._replay = replay
        replay.expect_additions()
        self._bound: dict[bytes, str] = {}

    def respond(self, request: Request) -> Answer:
        answer = self._replay.respond(request)
        if answer.exchange and not answer.misfit:
            self._note_bound(answer.exchange, answer.reply.id if answer.reply else "")
            return structs.replace(answer, mode="replayed")  # so that other services' calls are logged and kept too
        if providers.calls_model(request) and (obstacle := self._builds_on_recording(request)):
            self.obstacle = obstacle
            message = f"a new call cannot be recorded alone, since {obstacle}"
            return Answer(refusal=CASSETTE_STALE.finding(message, help=self.advice(whole=True)))
        return super().respond(request)

    @property
    def drops_calls(self) -> bool:
        return self._replay.has_unplayed

    def kept(self, position: int) -> Exchange:
        return self._replay.recorded(position)

    def _note_bound(self, exchange: Exchange, reply_id: str) -> None:
        body = exchange.request.body
        if isinstance(body, Body) and body.get("conversation"):
            self._bound[body.raw("conversation")] = "it continues a conversation on the server"
        if reply_id:
            self._bound[f'"{reply_id}"'.encode()] = "it continues a thread on the server"
        for found in _SIGNED.finditer(b"".join(exchange.response.chunks() if exchange.response else ())):
            self._bound[found[1] or found[2]] = "it sends back signed thinking"

    def _builds_on_recording(self, request: Request) -> str | None:
        body = request.body
        sent = b"".join(map(body.raw, body.fields)) if isinstance(body, Body) else body
        return next((why for token, why in self._bound.items() if token in sent), None)
