"""The responses of OpenAI's Chat Completions and Responses APIs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from agentreplay.http import jsontext
from agentreplay.http.body import Body
from agentreplay.http.exchange import Request, Response
from agentreplay.http.streams import Event
from agentreplay.providers.replies import ANY_TOOL, JSON, Builder, ToolCall, Turn, Wishes, body_of, event_data

_CREATED = 1_700_000_000  # any instant, so that a reply is the same in every run
_NAMES = ("role", "id", "type", "name")  # what a stream sends whole, and may send again
_Json = dict[str, Any]
_AT_FIRST: dict[str, _Json] = {"message": {"content": []}, "function_call": {"arguments": ""}}


class _OpenAIBuilder(Builder):
    call_prefix = "call_"

    def error(self, status: int, message: str) -> Response:
        kind = "server_error" if status >= 500 else "invalid_request_error"
        return Response(status, JSON, json={"error": {"message": message, "type": kind, "param": None, "code": None}})

    def _wishes(self, body: Body, format_: _Json, *, thinking: bool = False) -> Wishes:
        """Chat Completions nests a definition under its type, and Responses does not."""
        choice = body.get("tool_choice", "auto")
        named = choice.get("function", choice).get("name") if isinstance(choice, dict) else None
        schema = format_.get("json_schema", format_).get("schema")
        return Wishes(
            schema={"type": "object"} if format_.get("type") == "json_object" else schema,
            forced=ANY_TOOL if choice == "required" else named,
            no_tools=choice == "none",
            thinking=thinking,
        )


class ChatBuilder(_OpenAIBuilder):
    def wishes(self, body: Body) -> Wishes:
        return self._wishes(body, body.get("response_format", {}))

    def whole(self, request: Request, turn: Turn) -> _Json:
        calls = [{"id": self.call_prefix + c.id, "type": "function", "function": _action(c)} for c in turn.calls]
        message = {"role": "assistant", "content": turn.text or None} | ({"tool_calls": calls} if calls else {})
        return {
            "id": f"chatcmpl-{turn.id}",
            "object": "chat.completion",
            "created": _CREATED,
            "model": body_of(request).get("model", "gpt"),
            "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}],
            "usage": _usage(turn, "prompt_tokens", "completion_tokens"),
        }

    def events(self, request: Request, whole: _Json) -> Iterator[Event]:
        head = {name: value for name, value in whole.items() if name != "usage"} | {"object": "chat.completion.chunk"}
        for choice in whole["choices"]:
            for delta in [*self._deltas(choice["message"]), {}]:
                reason = None if delta else choice.get("finish_reason")
                part = {"index": choice.get("index", 0), "delta": delta, "finish_reason": reason}
                yield {"data": head | {"choices": [part]}}
        if body_of(request).get("stream_options", {}).get("include_usage"):
            yield {"data": head | {"choices": [], "usage": whole.get("usage")}}
        yield {"data": "[DONE]"}

    def _deltas(self, message: _Json) -> Iterator[_Json]:
        yield {name: value for name, value in message.items() if name != "tool_calls"} | {"content": ""}
        yield from ({"content": piece} for piece in self._pieces(message.get("content") or ""))
        yield from ({"tool_calls": [call | {"index": at}]} for at, call in enumerate(message.get("tool_calls") or ()))

    def assemble(self, events: list[Event]) -> _Json:
        whole: _Json = {}
        choices: dict[int, _Json] = {}
        deltas: dict[int, list[_Json]] = {}
        for chunk in event_data(events):
            whole |= {name: value for name, value in chunk.items() if value}
            for choice in chunk.get("choices") or ():
                at = choice.get("index", 0)
                deltas.setdefault(at, []).append(choice.get("delta") or {})
                reason = choice.get("finish_reason") or choices.get(at, {}).get("finish_reason")
                choices[at] = {"index": at, "finish_reason": reason}
        finished = [choice | {"message": _message(deltas[at])} for at, choice in choices.items()]
        return whole | {"object": "chat.completion", "choices": finished}


def _message(deltas: list[_Json]) -> _Json:
    calls: list[list[_Json]] = []
    places: dict[Any, list[_Json]] = {}
    for part in (part for delta in deltas for part in delta.get("tool_calls") or ()):
        begun = places.get(part.get("index"))
        if begun is None or part.get("id") not in (None, "", begun[0].get("id")):  # some servers number every call 0
            begun = places[part.get("index")] = []
            calls.append(begun)
        begun.append({name: value for name, value in part.items() if name != "index"})
    message = _joined([{name: value for name, value in delta.items() if name != "tool_calls"} for delta in deltas])
    message |= {"role": "assistant", "content": message.get("content") or None}
    return message | ({"tool_calls": list(map(_joined, calls))} if calls else {})


def _joined(parts: list[_Json]) -> _Json:
    """The object of which each part holds a piece of some fields."""
    fields: dict[str, list[Any]] = {}
    for part in parts:
        for name, value in part.items():
            if value is not None:
                fields.setdefault(name, []).append(value)

    def join(name: str, values: list[Any]) -> Any:
        if all(isinstance(value, dict) for value in values):
            return _joined(values)
        return "".join(values) if name not in _NAMES and all(isinstance(v, str) for v in values) else values[0]

    return {name: join(name, values) for name, values in fields.items()}


class ResponsesBuilder(_OpenAIBuilder):
    def wishes(self, body: Body) -> Wishes:
        thinking = body.get("reasoning", {}).get("effort", "none") != "none"
        return self._wishes(body, body.get("text", {}).get("format") or {}, thinking=thinking)

    def whole(self, request: Request, turn: Turn) -> _Json:
        body, done = body_of(request), {"status": "completed"}
        output: list[_Json] = [{"type": "reasoning", "id": f"rs_{turn.id}", "summary": []}] if turn.thinking else []
        for at, part in enumerate(turn.parts):
            if isinstance(part, str):
                content = [{"type": "output_text", "text": part, "annotations": []}]
                output.append({"type": "message", "id": f"msg_{turn.id}{at}", "role": "assistant", "content": content})
            else:
                ids = {"id": f"fc_{part.id}", "call_id": self.call_prefix + part.id}
                output.append({"type": "function_call"} | ids | _action(part))
        return done | {
            "id": f"resp_{turn.id}",
            "object": "response",
            "created_at": _CREATED,
            "model": body.get("model", "gpt"),
            "output": [item if item["type"] == "reasoning" else item | done for item in output],
            "parallel_tool_calls": body.get("parallel_tool_calls", True),
            "tool_choice": body.get("tool_choice", "auto"),
            "tools": [],
            "usage": _usage(turn, "input_tokens", "output_tokens"),
        }

    def events(self, request: Request, whole: _Json) -> Iterator[Event]:
        for number, (kind, data) in enumerate(self._data(whole)):
            yield {"event": f"response.{kind}", "data": {"type": f"response.{kind}", "sequence_number": number} | data}

    def _data(self, whole: _Json) -> Iterator[tuple[str, _Json]]:
        yield "created", {"response": whole | {"status": "in_progress", "output": [], "usage": None}}
        for index, item in enumerate(whole["output"]):
            place = {"output_index": index, "item_id": item.get("id")}
            yield "output_item.added", {"output_index": index, "item": item | _AT_FIRST.get(item["type"], {})}
            if item["type"] == "function_call":
                yield "function_call_arguments.delta", place | {"delta": item["arguments"]}
                yield "function_call_arguments.done", place | {"name": item["name"], "arguments": item["arguments"]}
            for at, part in enumerate(item["content"] if item["type"] == "message" else ()):
                yield from self._part(part, place | {"content_index": at})
            yield "output_item.done", {"output_index": index, "item": item}
        yield whole.get("status", "completed"), {"response": whole}

    def _part(self, part: _Json, place: _Json) -> Iterator[tuple[str, _Json]]:
        yield "content_part.added", place | {"part": part | {"text": ""} if "text" in part else part}
        if "text" in part:
            for piece in self._pieces(part["text"]):
                yield "output_text.delta", place | {"delta": piece, "logprobs": []}
            yield "output_text.done", place | {"text": part["text"], "logprobs": []}
        yield "content_part.done", place | {"part": part}

    def assemble(self, events: list[Event]) -> _Json:
        """The last event holds the whole response, unless the stream was cut short."""
        data = event_data(events)
        whole: _Json = next((event["response"] for event in reversed(data) if event.get("response")), {})
        done = [event["item"] for event in data if event.get("type") == "response.output_item.done"]
        return whole | {"output": whole.get("output") or done}


def _action(call: ToolCall) -> _Json:
    return {"name": call.name, "arguments": jsontext.dumps(call.input)}


def _usage(turn: Turn, sent: str, said: str) -> _Json:
    return {
        sent: turn.usage.total,
        f"{sent}_details": {"cached_tokens": turn.usage.read, "cache_write_tokens": turn.usage.written},
        said: turn.output_tokens,
        f"{said}_details": {"reasoning_tokens": 0},
        "total_tokens": turn.usage.total + turn.output_tokens,
    }
