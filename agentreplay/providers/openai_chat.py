"""OpenAI's Chat Completions API: direct, on Azure, and as gateways offer it."""

from __future__ import annotations

import re
from typing import Any

from agentreplay.core.model.call import Reply
from agentreplay.core.model.prompt import Prompt
from agentreplay.http.body import Body
from agentreplay.http.exchange import Request, Response
from agentreplay.providers import openai
from agentreplay.providers.models import find_model
from agentreplay.providers.openai_replies import ChatBuilder
from agentreplay.providers.reader import Threads, objects

_DEPLOYMENT = re.compile(r"/deployments/([^/]+)/")
_OWN_FIELDS = ("max_completion_tokens", "response_format", "stream_options", "reasoning_effort", "prompt_cache_key")
_SYSTEM_MESSAGE = re.compile(rb'"role":\s*"(?:system|developer)"')
_FUNCTION_TOOL = re.compile(rb'"type":\s*"function"')


class ChatReader(openai.OpenAIReader):
    name = "openai.chat"
    builder = ChatBuilder()
    setting_fields = ("response_format", "reasoning_effort", "reasoning", "verbosity")

    @classmethod
    def recognises(cls, path: str, body: Body) -> bool:
        if not (messages := body.items("messages")):
            return False
        if path:
            return path.rstrip("/").endswith("/chat/completions")
        # A bare body has to show something that Anthropic's API would refuse.
        model = find_model(str(body.get("model")), {}, cls.unknown_model)
        return "system" not in body and (
            model.vendor == "openai"
            or (not model.vendor and "max_tokens" not in body)
            or any(name in body for name in _OWN_FIELDS)
            or bool(_SYSTEM_MESSAGE.search(messages[0]) or _FUNCTION_TOOL.search(body.raw("tools")))
        )

    def prompt(self, request: Request, threads: Threads) -> Prompt:
        body, deployment = request.body, _DEPLOYMENT.search(request.path)
        assert isinstance(body, Body)
        model = self._model(str(body.get("model", deployment and deployment[1])))
        max_output = body.get("max_completion_tokens") or body.get("max_tokens")
        return self._prompt(model, body, self._dialogue(model, body.items("messages")), max_output)

    def reply(self, request: Request, response: Response, threads: Threads) -> Reply:
        answer = self.builder.whole_of(response)
        if not isinstance(answer, dict):
            return Reply()
        # Any of several choices may be the one that the conversation goes on with.
        messages = [{"role": "assistant"} | choice["message"] for _, choice in objects(answer.get("choices"))]
        return Reply(
            id=str(answer.get("id", "")),
            blocks=tuple(part.block for message in messages for part in self._read_message(message)),
            usage=openai.usage(answer.get("usage") or {}, "prompt_tokens"),
        )

    def _settings(self, body: Body) -> tuple[dict[str, Any], dict[str, Any]]:
        effort = {name: body.get(name) for name in self.setting_fields[1:]}
        return {"response_format": openai.output_format(body.get("response_format"))}, effort
