"""From wire JSON to `Prompt`. Each API is one reader, listed in `READERS`."""

from __future__ import annotations

import re

from agentreplay.core.prompt import Prefix
from agentreplay.providers.anthropic import AnthropicReader
from agentreplay.providers.converse import ConverseReader
from agentreplay.providers.models import Overrides
from agentreplay.providers.openai_chat import ChatReader
from agentreplay.providers.openai_responses import ResponsesReader
from agentreplay.providers.reader import Reader
from agentreplay.wire.body import Body
from agentreplay.wire.exchange import Request

READERS: tuple[type[Reader], ...] = (ConverseReader, ChatReader, ResponsesReader, AnthropicReader)
"""The first that recognises a request reads it. A bare body that could be anyone's is Anthropic's."""

MODEL_PATH = re.compile(
    r"(?:/messages|/completions|/responses(?:/compact)?|/count[_-]tokens|/input_tokens|/embeddings|/v1/complete"
    r"|/messages/batches|/v1\w*/interactions|/model/.+/(?:invoke|invoke-with-response-stream|converse|converse-stream)"
    r"|:(?:stream)?(?:rawPredict|generateContent)|:countTokens)/?$",
    re.IGNORECASE,
)
"""Paths that a model API answers, whether or not its cache is modelled."""

_UNREADABLE = (b"{", b"\x1f\x8b", b"\x28\xb5\x2f\xfd")  # JSON that is broken, gzipped or in zstd
_PROMPT_FIELDS = ("model", "modelId", "contents", "requests")
_NEEDS_NO_MODEL = re.compile(r"/model|/deployments/|/v1/responses")  # the path or a stored prompt names it
_NO_ANSWER = re.compile(r"count[_-]?tokens|/input_tokens|/embeddings|/responses/compact", re.IGNORECASE)


def calls_model(request: Request) -> bool:
    """It would reach a model API, so it must never go out unasked."""
    body, path = request.body, request.path
    if path and not MODEL_PATH.search(path):
        return False
    if not isinstance(body, Body):
        return bool(path) and body.startswith(_UNREADABLE)
    return bool(_NEEDS_NO_MODEL.search(path)) or any(name in body for name in _PROMPT_FIELDS)


def asks_for_answer(request: Request) -> bool:
    """Of a model call: it is not token counting or the like, so it is numbered and should be checked."""
    return not _NO_ANSWER.search(request.path)


def is_model_request(request: Request) -> bool:
    return calls_model(request) and asks_for_answer(request)


class Readers:
    """One reader for each API. They share their chains, so a conversation is followed from one API to another."""

    def __init__(self, overrides: Overrides) -> None:
        head, history = Prefix(), Prefix()
        self._readers = [reader(head, history, overrides) for reader in READERS]

    def find(self, request: Request) -> Reader | None:
        body, path = request.body, request.path
        if not isinstance(body, Body):
            return None
        return next((reader for reader in self._readers if reader.recognises(path, body)), None)
