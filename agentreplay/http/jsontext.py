"""JSON as the standard library reads it: key order, huge integers and lone surrogates all survive."""

import json
from typing import Any

from agentreplay.core.errors import InputError

_compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode

MAX_DEPTH = 200


def dumps(value: Any) -> str:
    return _compact(value)


def encode(value: Any) -> bytes:
    """Compact, as SDKs send it. A lone surrogate becomes its JSON escape."""
    return _compact(value).encode(errors="backslashreplace")


def loads(data: bytes | str, **options: Any) -> Any:
    """Raises ValueError for what is not JSON, and InputError past the nesting limit."""
    try:
        value = json.loads(data, **options)
    except RecursionError:
        raise too_deep() from None
    brackets = data.count("[") + data.count("{") if isinstance(data, str) else data.count(b"[") + data.count(b"{")
    if brackets > MAX_DEPTH:
        check_depth(value)
    return value


def check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
        if not level:
            return
    raise too_deep()


def too_deep() -> InputError:
    return InputError(f"JSON is nested more than {MAX_DEPTH} levels deep")
