"""OpenAI's Responses API, with the history that the server holds put back."""

from __future__ import annotations

from typing import Any

from agentreplay.core.model.call import Reply
from agentreplay.core.model.prompt import Model, Prompt
from agentreplay.http.body import Body
from agentreplay.http.exchange import Request, Response
from agentreplay.providers import openai
from agentreplay.providers.openai_replies import ResponsesBuilder
from agentreplay.providers.reader import Threads, objects

_RUN_BY_SERVER = ("web_search", "file_search", "code_interpreter", "image_generation", "mcp_call", "compaction")


class ResponsesReader(openai.OpenAIReader):
    name = "openai.responses"
    builder = ResponsesBuilder()
    history_field = "input"
    setting_fields = ("text", "reasoning")

    @classmethod
    def recognises(cls, path: str, body: Body) -> bool:
        if path:
            return path.rstrip("/").endswith("/responses")
        return "input" in body and b"embed" not in body.raw("model")

    def prompt(self, request: Request, threads: Threads) -> Prompt | None:
        body = request.body
        assert isinstance(body, Body)
        model = self._model(str(body.get("model")))
        dialogue = self._rebuild(model, body, threads)
        return self._prompt(model, body, dialogue, body.get("max_output_tokens")) if dialogue else None

    def reply(self, request: Request, response: Response, threads: Threads) -> Reply:
        body, answer = request.body, self.builder.whole_of(response)
        assert isinstance(body, Body)
        if not isinstance(answer, dict):
            return Reply()
        items = [item for _, item in objects(answer.get("output"))]
        parts = [part for item in items for part in self._read_message(item)]
        model = self._model(str(body.get("model")))
        if dialogue := self._rebuild(model, body, threads):
            held = openai.Dialogue(dialogue.opening, self._extend(dialogue.history, parts, model))
            threads.update((name, held) for name in (answer.get("id"), _conversation(body)) if name)
        return Reply(
            id=str(answer.get("id", "")),
            blocks=tuple(part.block for part in parts),
            usage=openai.usage(answer.get("usage") or {}, "input_tokens"),
            single_pass=not any(
                str(item.get("type")).startswith(_RUN_BY_SERVER) or item.get("execution") == "server" for item in items
            ),
        )

    def _rebuild(self, model: Model, body: Body, threads: Threads) -> openai.Dialogue | None:
        """`instructions` is not inherited. A `conversation` that is seen for the first time is taken to be empty."""
        items = body.items("input")
        if not items and body.get("input"):
            items = [b'{"role":"user","content":%s}' % body.raw("input")]
        previous = body.get("previous_response_id")
        if held := threads.get(previous or _conversation(body)):
            return openai.Dialogue(held.opening, self._follow(model, items, held.history))
        return None if previous else self._dialogue(model, items)

    def _settings(self, body: Body) -> tuple[dict[str, Any], dict[str, Any]]:
        text = body.get("text", {})
        effort = {"reasoning.effort": body.get("reasoning", {}).get("effort"), "text.verbosity": text.get("verbosity")}
        return {"text.format": openai.output_format(text.get("format"))}, effort


def _conversation(body: Body) -> Any:
    conversation = body.get("conversation")
    return conversation.get("id") if isinstance(conversation, dict) else conversation
