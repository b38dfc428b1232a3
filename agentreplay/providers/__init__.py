"""From wire JSON to `Prompt`. Each API is one reader, listed in `READERS`."""

from __future__ import annotations

import re
from collections.abc import Container

from msgspec import structs

from agentreplay.core.model.prompt import Prefix
from agentreplay.http.body import HISTORY_FIELDS, Body
from agentreplay.http.exchange import Exchange, Request
from agentreplay.providers.anthropic import AnthropicReader
from agentreplay.providers.converse import ConverseReader
from agentreplay.providers.models import Overrides
from agentreplay.providers.openai_chat import ChatReader
from agentreplay.providers.openai_responses import ResponsesReader
from agentreplay.providers.reader import Reader

READERS: tuple[type[Reader], ...] = (ConverseReader, ChatReader, ResponsesReader, AnthropicReader)
"""The first that recognises a request reads it. A bare body that could be anyone's is Anthropic's."""

_NO_CONVERSATION = r"/images/generations|/audio/speech|/v\d/(?:moderations|rerank|embed)|:(?:batchE|e)mbedContents?"
MODEL_PATH = re.compile(
    r"(?:/messages|/completions|/responses(?:/compact)?|/count[_-]tokens|/input_tokens|/embeddings|/v1/complete"
    r"|/messages/batches|/v1\w*/interactions|/model/.+/(?:invoke|invoke-with-response-stream|converse|converse-stream)"
    r"|:(?:stream)?(?:rawPredict|generateContent)|:countTokens|/api/(?:chat|generate)|/v[12]/chat"
    rf"|{_NO_CONVERSATION})/?$",
    re.IGNORECASE,
)
"""Paths that a model API answers, whether or not its cache is modelled."""

_UNREADABLE = (b"{", b"\x1f\x8b", b"\x28\xb5\x2f\xfd")  # JSON that is broken, gzipped or in zstd
_PROMPT_FIELDS = ("model", "modelId", "contents", "requests")
_NEEDS_NO_MODEL = re.compile(r"/model|/deployments/|/v1/responses")  # the path or a stored prompt names it
_NO_ANSWER = re.compile(
    rf"count[_-]?tokens|/input_tokens|/embeddings|/responses/compact|{_NO_CONVERSATION}", re.IGNORECASE
)

_ONLY_MODELS = re.compile(
    r"(?:/chat/completions|/(?:v1|openai|codex)/responses|/converse(?:-stream)?|generateContent"
    r"|(?:anthropic|claude).*(?:/messages|/invoke[\w-]*|rawPredict))/?$",
    re.IGNORECASE,
)
_FORM = re.compile(rb"[\w.%\[\]-]+=[^=]|--[\w-]+\r?\n")
_PART_OF_PROMPT = re.compile(rb'"(?:model|messages|max_tokens)"\s*:|^\x1f\x8b|^\x28\xb5\x2f\xfd')
_CARRIES_PROMPT = (*HISTORY_FIELDS, "prompt", "promptVariables", "previous_response_id", "conversation", "requests")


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


def may_have_lost_prompt(exchange: Exchange) -> bool:
    """Of a recorded exchange: it went where a model could answer, and the file holds no prompt for it."""
    request, body, path = exchange.request, exchange.request.body, exchange.request.path
    if isinstance(body, Body) and any(body.items(name) for name in HISTORY_FIELDS):
        return False
    if request.url.startswith("ws") or (exchange.response and exchange.response.status == 101):
        # a WebSocket, whose requests travel in frames
        return path.rstrip("/").endswith("/responses")
    if request.method != "POST" or (path and not MODEL_PATH.search(path)) or not asks_for_answer(request):
        return False
    if isinstance(body, Body):
        return "messages" in body or all(body.raw(name) in (b"null", b"[]") for name in _CARRIES_PROMPT)
    return bool(_PART_OF_PROMPT.search(body)) or not ("content-type" in request.headers or _FORM.match(body))


def lost_prompt(exchange: Exchange, model_endpoints: Container[str]) -> bool:
    """Of one that may have: something shows that a model was asked, since chat services have `/messages` too.

    `model_endpoints` are those to which the same recording sends whole prompts.
    """
    request, body = exchange.request, exchange.request.body
    if _ONLY_MODELS.search(endpoint(request)) or "anthropic-version" in request.headers or _model_answered(exchange):
        return True
    if request.url and endpoint(request) in model_endpoints:
        return True
    if isinstance(body, Body) and body.fields:
        return "model" in body and any(name in body for name in ("messages", "max_tokens", "system", "tools"))
    if isinstance(body, bytes) and _PART_OF_PROMPT.search(body):
        return True
    return request.path.endswith("/v1/messages") or endpoint(request) in model_endpoints


def as_unreadable(request: Request) -> Request:
    """A request whose prompt was lost, in the form that `calls_model` takes for a model call that cannot be read."""
    return structs.replace(request, url=request.url or "/messages", body=_UNREADABLE[0])


def endpoint(request: Request) -> str:
    return request.url.partition("?")[0]


def _model_answered(exchange: Exchange) -> bool:
    response = exchange.response
    text = b"".join(response.chunks()) if response else b""
    return bool(re.search(rb'"(?:input_tokens|prompt_tokens|inputTokens|stop_reason|finish_reason)"', text))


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
