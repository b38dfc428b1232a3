"""The content blocks of Anthropic's Messages API, with equivalent spellings made equal."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from agentreplay.core.model.prompt import NOTHING, Block, Kind, Tier
from agentreplay.providers import tokens
from agentreplay.providers.reader import Chain, Part, digest, envelope, json_block, objects, text_block

IMAGES, CITATIONS, UNMARKABLE, REFERENCE = "images", "citations", "unmarkable:", "reference:"
TURN_SCOPED = "turn-scoped"

_KINDS = {
    "text": Kind.OTHER,  # with citations; plain text never gets here
    "tool_use": Kind.CALL,
    "tool_result": Kind.RESULT,
    "thinking": Kind.THINKING,
    "redacted_thinking": Kind.THINKING,
    "image": Kind.MEDIA,
    "document": Kind.MEDIA,
    "compaction": Kind.SUMMARY,
    **dict.fromkeys(
        ("search_result", "container_upload", "tool_reference", "tool_addition", "tool_removal", "fallback"), Kind.OTHER
    ),
}
_BUILT_IN_TOKENS = {"bash": 245, "text_editor": 700, "computer": 4500, "browser": 6600, "memory": 1040}
_DEFAULTS: dict[str, Any] = {"is_error": False, "citations": [], "caller": {"type": "direct"}}


def marker_ttl(marker: Any) -> int:
    if not isinstance(marker, dict):
        return 0
    return 3600 if marker.get("ttl") == "1h" else 300


def images(history: Chain) -> dict[str, str]:
    """The first image may lose the cached history, so their presence counts as a disputed setting."""
    return {"whether the prompt has images": str(IMAGES in history.traits).lower()}


def as_blocks(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def read_tool(tool: dict[str, Any], path: str) -> Part:
    spelled_out = {"type": "custom", "defer_loading": False, "strict": False}
    value = {key: item for key, item in tool.items() if key != "cache_control" and item != spelled_out.get(key)}
    hidden = next((size for kind, size in _BUILT_IN_TOKENS.items() if str(tool.get("type")).startswith(kind)), 0)
    block = json_block(
        Tier.TOOLS, Kind.TOOL, value, name=str(tool.get("name") or tool.get("type")), fixed_tokens=hidden
    )
    return Part(block, path, marker_ttl(tool.get("cache_control")))


def read_message(message: dict[str, Any]) -> Iterator[Part]:
    role = str(message["role"])
    if any(key.startswith("cache") and value for key, value in message.items()):
        yield Part(NOTHING, "", traits=frozenset({f"{UNMARKABLE}a message, unlike its blocks,"}))
    if role == "system" and (message.get("clear_at") or not message.get("content")):
        # It renders for one turn or not at all, and is in no key, but must be resent unchanged.
        marked = any(block.get("cache_control") for _, block in objects(message.get("content")))
        block = json_block(Tier.MESSAGES, Kind.OTHER, message, role=role, name=TURN_SCOPED, text_tokens=0)
        yield Part(block, "", traits=frozenset({f"{UNMARKABLE}a turn-scoped system message"} if marked else ()))
    elif isinstance(message["content"], str):
        yield Part(text_block(Tier.MESSAGES, message["content"], role), ".content[0]")
    else:
        for at, value in enumerate(message["content"]):
            yield read_block(value, Tier.MESSAGES, role, f".content[{at}]")


def read_block(value: dict[str, Any], tier: Tier, role: str, path: str) -> Part:
    found = _Found()
    value = found.normalise(value)
    type_ = str(value.get("type"))
    if type_ == "text" and "citations" not in value:
        block = text_block(tier, value["text"], role)
    else:
        block = _structured(value, type_, tier, role, found)
    if found.ttl and not markable(block):
        found.traits.add(f"{UNMARKABLE}{'a thinking block' if block.content else 'empty text'}")
    return Part(block, path, found.ttl, frozenset(found.traits))


def markable(block: Block) -> bool:
    return bool(block.content) and block.kind not in (Kind.THINKING, Kind.PARAMS) and block.name != TURN_SCOPED


def _structured(value: dict[str, Any], type_: str, tier: Tier, role: str, found: _Found) -> Block:
    kind = _KINDS.get(type_, Kind.OTHER if type_.endswith(("_tool_use", "_tool_result")) else Kind.UNKNOWN)
    if kind is Kind.SUMMARY and not value.get("content"):
        kind = Kind.OTHER  # a compaction that failed has no effect
    details: dict[str, Any] = {"role": role, "name": type_ if kind is Kind.UNKNOWN else str(value.get("name", ""))}
    if role == "assistant":
        details["anchor"] = str(value.get("content" if kind is Kind.SUMMARY else "id") or value.get("text", "")).strip()
    if kind is Kind.THINKING:  # a signature is no text
        details["text_tokens"] = tokens.of_text(value.get("thinking", ""))
    return json_block(tier, kind, value, fixed_tokens=found.media_tokens, **details)


class _Found:
    """What turns up in a block and in the blocks nested in it."""

    def __init__(self) -> None:
        self.ttl = 0
        self.media_tokens = 0
        self.traits: set[str] = set()

    def normalise(self, block: dict[str, Any]) -> dict[str, Any]:
        """Markers are taken off blocks only: a tool's input may have a key of the same name."""
        self.ttl = max(self.ttl, marker_ttl(block.get("cache_control")))
        block = {
            key: value
            for key, value in block.items()
            if value is not None and key not in ("cache_control", "parsed_output") and value != _DEFAULTS.get(key)
        }
        type_ = block.get("type")
        if type_ in ("tool_result", "search_result") and isinstance(content := as_blocks(block.get("content")), list):
            nested = [envelope(self.normalise(item)) for item in content]
            plain = len(nested) == 1 and nested[0].keys() == {"type", "text"}
            block["content"] = nested[0]["text"] if plain else nested
        elif type_ in ("image", "document") and isinstance(block.get("source"), dict):
            block["source"] = self._source(type_, block["source"])
        if isinstance(citations := block.get("citations"), dict) and citations.get("enabled"):
            self.traits.add(CITATIONS)
        elif isinstance(citations, list):
            block["citations"] = [envelope(citation) for citation in citations]
        if type_ == "tool_reference":
            self.traits.add(f"{REFERENCE}{block.get('tool_name')}")
        elif type_ == "tool_search_tool_result" and isinstance(block.get("content"), dict):
            for _, reference in objects(block["content"].get("tool_references")):
                self.normalise(reference)
        return block

    def _source(self, type_: str, source: dict[str, Any]) -> dict[str, Any]:
        data = source.get("data", "") if source.get("type") == "base64" else ""
        if type_ == "image":
            self.traits.add(IMAGES)
            self.media_tokens += tokens.of_image(data)
        elif source.get("type") not in ("text", "content"):
            self.media_tokens += tokens.of_pdf(data)
        return envelope(source | {"data": digest(data)} if data else source)
