"""Giving a made-up reply as a provider would: in its API's terms, with its cache's usage, or not at all."""

from __future__ import annotations

import hashlib
import re
from collections import Counter

from msgspec import Struct, structs

from agentreplay import providers
from agentreplay.core.cache.simulator import Cache
from agentreplay.core.conversations.lineage import anchors, last_answer
from agentreplay.core.model.call import Call, Usage
from agentreplay.core.model.prompt import Prompt
from agentreplay.core.volatile import masked
from agentreplay.http import jsontext
from agentreplay.http.exchange import Exchange, Request, Response
from agentreplay.providers.replies import JSON, Builder, ToolCall, Turn, Wishes, body_of
from agentreplay.providers.tokens import of_text
from agentreplay.session.fake import filler
from agentreplay.session.fake.refusals import Refusals
from agentreplay.session.log import RequestLog
from agentreplay.session.responder import Answer

REPLY_ID = re.compile(r"fake[a-p]{12}")
_LETTERS = str.maketrans("0123456789", "ghijklmnop")  # a run of hex digits would be taken for a secret or an id
_COUNTING = re.compile(r"/(?:count_tokens|input_tokens)\b")
_OPENING = 12  # tokens in the first line of a text
_ENDS = 200  # characters from each end of the newest message that tell requests apart


class Question(Struct, frozen=True):
    """A request that the fake model can answer."""

    request: Request
    prompt: Prompt
    builder: Builder
    wishes: Wishes
    id: str
    """For the reply. It follows from the request, so it is the same in every run, in whatever order requests come."""

    def text(self, tokens: float) -> str:
        if self.wishes.schema is not None:
            return jsontext.dumps(filler.value(self.wishes.schema))
        rest = filler.text(self.id, tokens / self.prompt.model.density - _OPENING)
        return f"Reply {self.id} of the fake model.\n{rest}".strip()


class Speaker:
    """One test's stand-in for the provider."""

    def __init__(self, log: RequestLog) -> None:
        self._log, self._cache, self._refusals = log, Cache(), Refusals()
        self._asked: Counter[str] = Counter()

    def hear(self, request: Request, prompt: Prompt | None = None) -> Question | Answer | None:
        """An answer at once for what needs no reply or gets none. None for an API that is not modelled."""
        counting = not providers.asks_for_answer(request)
        if counting:
            request = structs.replace(request, url=_COUNTING.sub("", request.url))
        if (reader := self._log.readers.find(request)) is None:
            return None
        read = prompt or self._log.interpreter.prompt(request)
        if not isinstance(read, Prompt):
            return _given(request, reader.builder.error(400, read.reason))
        total = round(read.estimated_total)
        if counting:
            return _given(request, Response(200, JSON, json={"object": "response.input_tokens", "input_tokens": total}))
        if reason := self._refusals.reason(read, total):
            return _given(request, reader.builder.error(400, reason), read)
        return Question(request, read, reader.builder, reader.builder.wishes(body_of(request)), self._id(read))

    def overhear(self, prompt: Prompt) -> Usage:
        """Each request goes through the cache, whoever answers it."""
        self._cache.now = self._log.idle
        use = self._cache.send(Call(number=0, prompt=prompt), prompt.model.cache, None)
        return Usage(use.total, use.read, use.written)

    def say(self, question: Question, parts: list[str | ToolCall]) -> Answer:
        parts = [
            part if isinstance(part, str) else structs.replace(part, id=f"{question.id}{at}")
            for at, part in enumerate(parts)
        ]
        said = sum(of_text(part if isinstance(part, str) else jsontext.dumps(part.input)) for part in parts)
        turn = Turn(
            id=question.id,
            parts=parts,
            thinking=f"Thought {question.id}." if question.wishes.thinking and parts else "",
            usage=self.overhear(question.prompt),
            output_tokens=round(said * question.prompt.model.density),
        )
        builder, request = question.builder, question.request
        return self.repeat(question, builder.response(request, builder.whole(request, turn)))

    def repeat(self, question: Question, response: Response) -> Answer:
        """Gives a response as it is. Its usage is no provider's word on this request, so the analysis gets none."""
        exchange = Exchange(request=question.request, response=response)
        reply = structs.replace(self._log.interpreter.reply(exchange), usage=None)
        return Answer(mode="faked", exchange=exchange, prompt=question.prompt, reply=reply)

    def fail(self, question: Question, status: int) -> Answer:
        return _given(question.request, question.builder.error(status, "as the test's script says"), question.prompt)

    def _id(self, prompt: Prompt) -> str:
        newest = "".join(block.content[:_ENDS] + block.content[-_ENDS:] for block in prompt.newest_message())
        follows = (anchor[:_ENDS] for anchor in anchors(prefix.block for prefix in last_answer(prompt)))
        key = "\n".join([prompt.model.name, *follows, masked(newest)])
        self._asked[key] += 1
        digest = hashlib.sha256(f"{key}{self._asked[key]}".encode(errors="replace")).hexdigest()
        return "fake" + digest[:12].translate(_LETTERS)


def _given(request: Request, response: Response, prompt: Prompt | None = None) -> Answer:
    return Answer(mode="faked", exchange=Exchange(request=request, response=response), prompt=prompt)
