"""The responses of Anthropic's Messages API."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from agentreplay.http import jsontext
from agentreplay.http.body import Body
from agentreplay.http.exchange import Request, Response
from agentreplay.http.streams import Event
from agentreplay.providers.replies import ANY_TOOL, JSON, Builder, Turn, Wishes, body_of, event_data

_ERRORS = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}
# The fields of each block that come piece by piece, with the type of their deltas.
_STREAMED = {
    "text": {"text": "text_delta"},
    "thinking": {"thinking": "thinking_delta", "signature": "signature_delta"},
}


class AnthropicBuilder(Builder):
    call_prefix = "toolu_"

    def wishes(self, body: Body) -> Wishes:
        choice, format_ = body.get("tool_choice", {}), body.get("output_config", {}).get("format")
        return Wishes(
            schema=(format_ or body.get("output_format", {})).get("schema"),
            forced={"any": ANY_TOOL, "tool": choice.get("name")}.get(choice.get("type")),
            no_tools=choice.get("type") == "none",
            thinking=body.get("thinking", {}).get("type") in ("enabled", "adaptive"),
        )

    def whole(self, request: Request, turn: Turn) -> dict[str, Any]:
        thought = {"type": "thinking", "thinking": turn.thinking, "signature": f"signed{turn.id}"}
        content = [
            {"type": "text", "text": part}
            if isinstance(part, str)
            else {"type": "tool_use", "id": self.call_prefix + part.id, "name": part.name, "input": part.input}
            for part in turn.parts
        ]
        usage = turn.usage
        return {
            "id": f"msg_{turn.id}",
            "type": "message",
            "role": "assistant",
            "model": body_of(request).get("model", "claude"),
            "content": [thought, *content] if turn.thinking else content,
            "stop_reason": "tool_use" if turn.calls else "end_turn" if content else "max_tokens",
            "stop_sequence": None,
            "usage": {
                "input_tokens": usage.total - usage.read - usage.written,
                "cache_read_input_tokens": usage.read,
                "cache_creation_input_tokens": usage.written,
                "output_tokens": turn.output_tokens,
            },
        }

    def events(self, request: Request, whole: dict[str, Any]) -> Iterator[Event]:
        on_bedrock = request.path.rstrip("/").endswith("-stream")
        return ({"event": "chunk" if on_bedrock else data["type"], "data": data} for data in self._data(whole))

    def _data(self, message: dict[str, Any]) -> Iterator[dict[str, Any]]:
        yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
        for index, block in enumerate(message["content"]):
            fields = _STREAMED.get(block["type"], {})
            start = block | dict.fromkeys(fields, "")
            deltas = [
                {"type": kind, field: piece}
                for field, kind in fields.items()
                for piece in ([block[field]] if field == "signature" else self._pieces(block[field]))
            ]
            if block["type"].endswith("tool_use"):
                start["input"], pieces = {}, self._pieces(jsontext.dumps(block["input"]))
                deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
            yield {"type": "content_block_start", "index": index, "content_block": start}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        delta = {name: message.get(name) for name in ("stop_reason", "stop_sequence")}
        output = (message.get("usage") or {}).get("output_tokens", 0)
        yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": output}}
        yield {"type": "message_stop"}

    def assemble(self, events: list[Event]) -> dict[str, Any]:
        message: dict[str, Any] = {}
        blocks: dict[int, dict[str, Any]] = {}
        texts: dict[tuple[int, str], list[str]] = {}
        for event in event_data(events):
            match event.get("type"):
                case "content_block_delta" if event.get("index") in blocks:
                    for field, piece in event["delta"].items():
                        if field == "citation":
                            block = blocks[event["index"]]
                            block["citations"] = [*(block.get("citations") or ()), piece]
                        elif field != "type" and isinstance(piece, str):
                            texts.setdefault((event["index"], field), []).append(piece)
                case "content_block_start":
                    blocks[event["index"]] = dict(event["content_block"])
                case "message_start":
                    message = dict(event["message"])
                case "message_delta":  # its counts replace the earlier ones; they are never added
                    counts = {name: count for name, count in (event.get("usage") or {}).items() if count is not None}
                    rest = {name: value for name, value in event.items() if value and name not in ("type", "delta")}
                    message |= rest | (event.get("delta") or {}) | {"usage": (message.get("usage") or {}) | counts}
        for (index, field), pieces in texts.items():
            if field != "partial_json":
                blocks[index][field] = (blocks[index].get(field) or "") + "".join(pieces)
                continue
            with suppress(ValueError):  # empty, or cut off
                blocks[index]["input"] = jsontext.loads("".join(pieces))
        return message | {"content": list(blocks.values()) or message.get("content") or []}

    def error(self, status: int, message: str) -> Response:
        error = {"type": _ERRORS.get(status, "api_error"), "message": message}
        return Response(status, JSON, json={"type": "error", "error": error})
