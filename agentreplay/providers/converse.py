"""Bedrock's Converse API. Its blocks are Anthropic's under other names, so they are translated and read as those."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator
from typing import Any

from agentreplay.core.model.call import Reply
from agentreplay.core.model.prompt import NOTHING, Model, Prompt, Tier
from agentreplay.http import jsontext
from agentreplay.http.body import Body
from agentreplay.http.exchange import Request, Response
from agentreplay.providers import anthropic_blocks as blocks
from agentreplay.providers import markers
from agentreplay.providers.converse_replies import ConverseBuilder
from agentreplay.providers.models import UNKNOWN_OTHER
from agentreplay.providers.reader import Head, Part, Reader, Threads, objects, params, split_usage

_MODEL_IN_PATH = re.compile(r"/model/(.+)/converse(?:-stream)?/?$")
_LIFETIME = 3600  # seconds, for the models whose cache needs no markers
_PLAIN_DOCUMENTS = ("txt", "md", "csv", "html")
_HEAD_FIELDS = ("toolConfig", "system", "additionalModelRequestFields", "outputConfig")


class ConverseReader(Reader):
    name = "bedrock.converse"
    builder = ConverseBuilder()
    unknown_model = UNKNOWN_OTHER

    @classmethod
    def recognises(cls, path: str, body: Body) -> bool:
        return "messages" in body and (bool(_MODEL_IN_PATH.search(path)) if path else "modelId" in body)

    def prompt(self, request: Request, threads: Threads) -> Prompt:
        body, in_path = request.body, _MODEL_IN_PATH.search(request.path)
        assert isinstance(body, Body)
        model = self._model(in_path[1] if in_path else body.get("modelId"))
        key = model, *map(body.raw, _HEAD_FIELDS)
        if key not in self._heads:
            self._heads[key] = self._read_head(model, body)
        head, history = self._heads[key], self._follow(model, body.items("messages"))
        max_output = int(body.get("inferenceConfig", {}).get("maxTokens") or 0)
        return head.prompt(
            history, markers.read(head, history), blocks.images(history), max_output=max_output, lifetime=_LIFETIME
        )

    def reply(self, request: Request, response: Response, threads: Threads) -> Reply:
        answer = self.builder.whole_of(response)
        if not isinstance(answer, dict):
            return Reply()
        message = (answer.get("output") or {}).get("message") or {"role": "assistant", "content": []}
        return Reply(
            blocks=tuple(part.block for part in self._read_message(message)),
            usage=split_usage(
                answer.get("usage") or {}, "inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens"
            ),
        )

    def _read_message(self, message: Any) -> Iterator[Part]:
        return _read_blocks(message["content"], Tier.MESSAGES, str(message["role"]), ".content")

    def _read_head(self, model: Model, body: Body) -> Head:
        config, extra = body.get("toolConfig", {}), dict(body.get("additionalModelRequestFields", {}))
        tools = [_read_tool(tool, f"toolConfig.tools[{at}]") for at, tool in objects(config.get("tools"))]
        choice = config.get("toolChoice") or {"auto": {}}
        keyed = {
            "toolConfig": {"toolChoice": choice},
            "additionalModelRequestFields": {"thinking": extra.get("thinking")},
        }
        before, after = markers.tool_tokens(model, offered=bool(tools), forced="auto" not in choice)
        parts = [
            params(Tier.TOOLS),
            *tools,
            params(Tier.SYSTEM, outputConfig=body.get("outputConfig") or None),
            *_read_blocks(body.get("system", []), Tier.SYSTEM, "", "system"),
            params(Tier.MESSAGES, after, **keyed if model.vendor == "anthropic" else {}),
        ]
        return Head(
            model=model,
            chain=self._build_head(model, parts),
            tool_names=frozenset(part.block.name for part in tools if part.block is not NOTHING),
            disputed={"toolConfig.toolChoice": jsontext.dumps(choice)}
            | {name: jsontext.dumps(extra.get(name)) for name in ("anthropic_beta", "output_config")},
            overhead=before,
        )


def _cache_point(value: dict[str, Any], path: str) -> Part | None:
    return Part(NOTHING, path, ttl) if (ttl := blocks.marker_ttl(value.get("cachePoint"))) else None


def _read_tool(tool: dict[str, Any], path: str) -> Part:
    return _cache_point(tool, path) or blocks.read_tool(tool.get("toolSpec") or tool.get("systemTool") or tool, path)


def _read_blocks(values: Any, tier: Tier, role: str, path: str) -> Iterator[Part]:
    for at, value in enumerate(values):
        yield _cache_point(value, f"{path}[{at}]") or blocks.read_block(_translate(value), tier, role, f"{path}[{at}]")


def _translate(block: dict[str, Any]) -> dict[str, Any]:
    """A Converse block has one key, which is its type."""
    [(kind, value)] = block.items()
    match kind:
        case "text":
            return {"type": "text", "text": value}
        case "json":
            return {"type": "text", "text": jsontext.dumps(value)}
        case "toolUse":
            return {"type": "tool_use", "id": value["toolUseId"], "name": value["name"], "input": value.get("input")}
        case "toolResult":
            return {
                "type": "tool_result",
                "tool_use_id": value["toolUseId"],
                "content": [_translate(item) for item in value.get("content", ())],
                "is_error": value.get("status") == "error",
            }
        case "reasoningContent":
            thought = value.get("reasoningText") or {"signature": value.get("redactedContent")}
            return {"type": "thinking", "thinking": thought.get("text", ""), "signature": thought.get("signature")}
        case "document" if value.get("format") in _PLAIN_DOCUMENTS and (data := value["source"].get("bytes")):
            text = base64.b64decode(data).decode(errors="backslashreplace")
            return {**value, "type": kind, "source": {"type": "text", "data": text}}
        case "image" | "document" | "video":
            data = value["source"].get("bytes")
            source = {"type": "base64", "data": data} if data else value["source"]
            return {**value, "type": "image" if kind == "image" else "document", "source": source}
    return {"type": kind, kind: value}
