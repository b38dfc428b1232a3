"""Made-up output: text of a given size, and a value that fits a JSON schema."""

from __future__ import annotations

import random
from typing import Any

from agentreplay.providers.tokens import of_text

_WORDS = """
    able also area back base best both call case code copy data date each edit face fact file find form from give good
    hand have help idea into item just keep kind last left like line list long look made main make many mark more most
    move much must name need next note once only open over page part path plan read real rest rule same seem send show
    side size some sort step such take task test text than that them then this time tool turn type unit used very view
""".split()  # noqa: SIM905
_LINE = 12  # words
_WORD_TOKENS = (of_text("word " * 100) - of_text("")) / 100
_FORMATS = {
    "date-time": "2000-01-01T00:00:00Z",
    "date": "2000-01-01",
    "time": "00:00:00Z",
    "duration": "P1D",
    "email": "fake@example.com",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
    "ipv4": "192.0.2.1",
}
_DEPTH = 20


def text(seed: str, tokens: float) -> str:
    """No two seeds give a line in common, so replies never look like text that was sent again."""
    words = random.Random(seed).choices(_WORDS, k=max(round(tokens / _WORD_TOKENS), 0))
    return "\n".join(" ".join(words[at : at + _LINE]) for at in range(0, len(words), _LINE))


def value(schema: Any, root: Any = None, depth: int = 0) -> Any:
    """The least that the schema allows. A `pattern` is not followed."""
    root = root or schema
    if not isinstance(schema, dict) or depth > _DEPTH:
        return None
    if reference := schema.get("$ref"):
        target = root
        for name in reference.split("/")[1:]:
            target = target.get(name, {})
        return value(target, root, depth + 1)
    if "const" in schema or schema.get("enum"):
        return schema["const"] if "const" in schema else schema["enum"][0]
    if options := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        ends = {"type": "null"} in options and depth > 2  # as a type that refers to itself must
        return None if ends else value(options[0], root, depth + 1)
    kind = schema.get("type", "object" if "properties" in schema else "string")
    match kind[0] if isinstance(kind, list) else kind:
        case "object":
            fields = schema.get("properties", {})
            return {name: value(fields.get(name, {}), root, depth + 1) for name in schema.get("required", ())}
        case "array":
            items = schema.get("prefixItems") or [schema.get("items", {})] * schema.get("minItems", 0)
            return [value(item, root, depth + 1) for item in items]
        case "string":
            word = "fake".ljust(schema.get("minLength", 0), "x")[: schema.get("maxLength")]
            return _FORMATS.get(schema.get("format", ""), word)
        case "integer" | "number":
            return _number(schema)
        case "boolean":
            return False
    return None


def _number(schema: dict[str, Any]) -> float:
    low, high = (schema.get(name.lower(), schema.get(f"exclusive{name}")) for name in ("Minimum", "Maximum"))
    if low is None:
        return 0 if high is None or high > 0 else high - 1
    if "minimum" in schema:
        return float(low) if low % 1 else int(low)
    return int(low) + 1 if high is None or schema.get("type") == "integer" else (low + high) / 2
