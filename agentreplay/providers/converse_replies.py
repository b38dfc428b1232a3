"""The responses of Bedrock's Converse API."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from agentreplay.http import jsontext
from agentreplay.http.body import Body
from agentreplay.http.exchange import Request, Response
from agentreplay.http.streams import Event
from agentreplay.providers.replies import ANY_TOOL, JSON, Builder, Turn, Wishes, event_data

_ERRORS = {
    400: "ValidationException",
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    429: "ThrottlingException",
    500: "InternalServerException",
}


class ConverseBuilder(Builder):
    call_prefix = "tooluse_"

    def wishes(self, body: Body) -> Wishes:
        choice = body.get("toolConfig", {}).get("toolChoice") or {}
        structure = body.get("outputConfig", {}).get("textFormat", {}).get("structure", {})
        thinking = body.get("additionalModelRequestFields", {}).get("thinking") or {}
        return Wishes(
            schema=jsontext.loads(structure.get("jsonSchema", {}).get("schema", "null")),
            forced=ANY_TOOL if "any" in choice else choice.get("tool", {}).get("name"),
            thinking=thinking.get("type") in ("enabled", "adaptive"),
        )

    def whole(self, request: Request, turn: Turn) -> dict[str, Any]:
        thought = {"reasoningContent": {"reasoningText": {"text": turn.thinking, "signature": f"signed{turn.id}"}}}
        content: list[dict[str, Any]] = [
            {"text": part}
            if isinstance(part, str)
            else {"toolUse": {"toolUseId": self.call_prefix + part.id, "name": part.name, "input": part.input}}
            for part in turn.parts
        ]
        usage = turn.usage
        return {
            "output": {"message": {"role": "assistant", "content": [thought, *content] if turn.thinking else content}},
            "stopReason": "tool_use" if turn.calls else "end_turn",
            "usage": {
                "inputTokens": usage.total - usage.read - usage.written,
                "cacheReadInputTokens": usage.read,
                "cacheWriteInputTokens": usage.written,
                "outputTokens": turn.output_tokens,
                "totalTokens": usage.total + turn.output_tokens,
            },
            "metrics": {"latencyMs": 0},
        }

    def events(self, request: Request, whole: dict[str, Any]) -> Iterator[Event]:
        yield {"event": "messageStart", "data": {"role": "assistant"}}
        for at, block in enumerate(whole["output"]["message"]["content"]):
            place = {"contentBlockIndex": at}
            if call := block.get("toolUse"):
                start = {"toolUse": {name: value for name, value in call.items() if name != "input"}}
                yield {"event": "contentBlockStart", "data": place | {"start": start}}
            yield from ({"event": "contentBlockDelta", "data": place | {"delta": each}} for each in self._deltas(block))
            yield {"event": "contentBlockStop", "data": place}
        yield {"event": "messageStop", "data": {"stopReason": whole.get("stopReason")}}
        yield {"event": "metadata", "data": {name: whole[name] for name in ("usage", "metrics") if name in whole}}

    def _deltas(self, block: dict[str, Any]) -> list[dict[str, Any]]:
        match block:
            case {"text": text}:
                return [{"text": piece} for piece in self._pieces(text)]
            case {"toolUse": call}:
                return [{"toolUse": {"input": piece}} for piece in self._pieces(jsontext.dumps(call["input"]))]
            case {"reasoningContent": {"reasoningText": thought}}:
                return [{"reasoningContent": {name: value}} for name, value in thought.items()]
        return [block]

    def assemble(self, events: list[Event]) -> dict[str, Any]:
        whole: dict[str, Any] = {}
        content: dict[int, dict[str, Any]] = {}
        pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
        for data in event_data(events):
            match data:
                case {"contentBlockIndex": at, "start": {"toolUse": call}}:
                    content[at] = {"toolUse": call | {"input": {}}}
                case {"contentBlockIndex": at, "delta": {"text": text}}:
                    pieces[at, ""].append(text)
                case {"contentBlockIndex": at, "delta": {"toolUse": fields} | {"reasoningContent": fields}}:
                    for field, piece in fields.items():
                        pieces[at, field].append(piece)
                case _:
                    whole |= {name: data[name] for name in ("stopReason", "usage", "metrics") if name in data}
        for (at, field), texts in pieces.items():
            text = "".join(texts)
            if not field:
                content[at] = {"text": text}
            elif field == "input":
                with suppress(ValueError, KeyError):  # empty, or cut off
                    content[at]["toolUse"]["input"] = jsontext.loads(text)
            else:
                thought = content.setdefault(at, {"reasoningContent": {}})["reasoningContent"]
                (thought if field == "redactedContent" else thought.setdefault("reasoningText", {}))[field] = text
        message = {"role": "assistant", "content": [content[at] for at in sorted(content)]}
        return {"output": {"message": message}} | whole

    def error(self, status: int, message: str) -> Response:
        kind = _ERRORS.get(status, "ServiceUnavailableException")
        return Response(status, JSON | {"x-amzn-errortype": kind}, json={"message": message})
