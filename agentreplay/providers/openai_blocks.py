"""The messages, items and tools of OpenAI's two APIs, with equivalent spellings made equal."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from agentreplay.core.model.prompt import NOTHING, Block, Kind, Tier
from agentreplay.providers import tokens
from agentreplay.providers.anthropic_blocks import as_blocks, marker_ttl
from agentreplay.providers.reader import Part, digest, envelope, json_block, objects, text_block

_MARKERS = ("cache_control", "prompt_cache_breakpoint")  # the first is for Claude behind a gateway
_UNSEEN = (*_MARKERS, "id", "status")
_TEXTS = ("text", "input_text", "output_text", "refusal")
_IMAGES = ("image_url", "input_image", "computer_screenshot")
_FILES = ("file", "input_file", "input_audio")
_OPAQUE = ("data", "file_data", "encrypted_content", "result")
_OTHER_ITEMS = ("additional_tools", "configuration_update", "item_reference", "compaction_trigger")
_WEB_SEARCH_TOKENS = 4400  # its hidden instructions, as recorded cache writes show
_CIPHER_BLOAT = 6  # an encrypted summary looks about this many times as long as it is


def read_message(message: dict[str, Any]) -> Iterator[Part]:
    """A chat message, or an item of the Responses API."""
    type_, role = message.get("type") or "message", message.get("role")
    if type_ == "message" and role not in ("tool", "function"):
        yield from _read_content(message.get("content") or [], str(message["role"]))
        for at, call in objects(message.get("tool_calls")):
            action = call.get("function") or call.get("custom") or {}
            yield _call(call.get("id"), action, f".tool_calls[{at}]", _ttl(call))
        if message.get("function_call"):
            yield _call(None, message["function_call"], ".function_call")
    elif type_ == "message":
        yield _result(message.get("tool_call_id"), message.get("content"))
    elif type_ in ("function_call", "custom_tool_call"):
        yield _call(message.get("call_id"), message, "")
    elif type_ in ("function_call_output", "custom_tool_call_output"):
        yield _result(message.get("call_id"), message.get("output"))
    elif type_ != "reasoning":  # the server decides how much of it the model sees again, and does not say
        yield Part(_other_item(message, type_), "")
    if ttl := _ttl(message):
        yield Part(NOTHING, "", ttl)


def read_tool(tool: dict[str, Any], path: str) -> Part:
    """Chat Completions nests the definition under its type, and Responses does not."""
    nested = tool.get(str(tool.get("type")))
    flat = tool | {tool["type"]: None} | nested if isinstance(nested, dict) else tool
    value = {key: item for key, item in flat.items() if key not in (*_MARKERS, "authorization", "headers")}
    hidden = _WEB_SEARCH_TOKENS if str(tool.get("type")).startswith("web_search") else 0
    name = str(value.get("name") or value.get("server_label") or value.get("type"))
    return Part(json_block(Tier.TOOLS, Kind.TOOL, value, name=name, fixed_tokens=hidden), path, _ttl(flat))


def _ttl(value: dict[str, Any]) -> int:
    return max(marker_ttl(value.get(marker)) for marker in _MARKERS)


def _read_content(content: Any, role: str) -> Iterator[Part]:
    for at, value in enumerate(as_blocks(content)):
        type_ = str(value.get("type"))
        if type_ in _TEXTS:
            text = value["refusal" if type_ == "refusal" else "text"]
            block = text_block(Tier.MESSAGES, text, role) if text else NOTHING
        elif type_ in ("thinking", "redacted_thinking"):
            block = NOTHING
        else:
            kind, name = (Kind.MEDIA, "") if type_ in _IMAGES + _FILES else (Kind.UNKNOWN, type_)
            block = json_block(
                Tier.MESSAGES, kind, _bare(value), role=role, name=name, fixed_tokens=_media_tokens(value)
            )
        yield Part(block, f".content[{at}]", _ttl(value))


def _call(call_id: str | None, action: dict[str, Any], path: str, ttl: int = 0) -> Part:
    name = str(action.get("name"))
    value = {"name": name, "id": call_id, "arguments": action.get("arguments", action.get("input"))}
    block = json_block(Tier.MESSAGES, Kind.CALL, value, role="assistant", name=name, anchor=str(call_id or ""))
    return Part(block, path, ttl)


def _result(call_id: str | None, content: Any) -> Part:
    parts = [part for _, part in objects(as_blocks(content))]
    pieces = [part["text"] if part.get("type") in _TEXTS else _bare(part) for part in parts]
    value = {"tool_call_id": call_id, "content": pieces[0] if len(pieces) == 1 else pieces or content}
    block = json_block(Tier.MESSAGES, Kind.RESULT, value, role="user", fixed_tokens=sum(map(_media_tokens, parts)))
    return Part(block, "", max(map(_ttl, parts), default=0))


def _other_item(item: dict[str, Any], type_: str) -> Block:
    """The calls of built-in tools, their outputs, and the server's own notes."""
    if type_ == "compaction":
        size = tokens.of_text(item.get("encrypted_content", "")) / _CIPHER_BLOAT
        return json_block(Tier.MESSAGES, Kind.SUMMARY, _bare(item), role="assistant", text_tokens=size)
    if type_.endswith("_call"):
        anchor = str(item.get("call_id") or item.get("id") or "")
        return json_block(Tier.MESSAGES, Kind.OTHER, _bare(item), role="assistant", anchor=anchor)
    if type_ == "item_reference":  # it stands for something that the model said
        return json_block(Tier.MESSAGES, Kind.OTHER, item, role="assistant", text_tokens=0)
    role = "assistant" if item.get("execution") == "server" else "user"
    if type_ in _OTHER_ITEMS or type_.endswith("_output") or type_.startswith("mcp_"):
        return json_block(Tier.MESSAGES, Kind.OTHER, _bare(item), role=role)
    return json_block(Tier.MESSAGES, Kind.UNKNOWN, _bare(item), role=role, name=type_)


def _bare(value: dict[str, Any]) -> dict[str, Any]:
    """Without what the model is not shown, and with digests for data."""
    return envelope({key: _shrunk(key, item) for key, item in value.items() if key not in _UNSEEN})


def _shrunk(key: str, value: Any) -> Any:
    if isinstance(value, str) and (key in _OPAQUE or value.startswith("data:")):
        return digest(value)
    return _bare(value) if isinstance(value, dict) and key in (*_IMAGES, *_FILES, "output") else value


def _media_tokens(part: dict[str, Any]) -> int:
    type_ = part.get("type")
    source = part[type_] if type_ in part and isinstance(part[type_], dict) else part
    data = str(source.get("url") or source.get("image_url") or source.get("file_data")).partition(";base64,")[2]
    return tokens.of_image(data) if type_ in _IMAGES else tokens.of_pdf(data) if type_ in _FILES else 0
