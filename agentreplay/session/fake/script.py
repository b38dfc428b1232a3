"""What a test tells the fake model to say."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from msgspec import Struct

from agentreplay.providers.replies import ToolCall

Body = dict[str, Any]
Item = str | Mapping[str, Any] | list[str | Mapping[str, Any]] | Callable[[Body], Any]
Reply = list[str | ToolCall] | int
"""The parts of a reply, or the status of an error."""

_SHAPES = 'a text, {"tool": name, "input": {...}}, a list of those, or {"status": 400 to 599}'


class Habits(Struct, frozen=True):
    """What the fake model does where the script says nothing."""

    tools: Mapping[str, Any] = {}
    tool_turns: int = 0
    reply_tokens: int = 20


class Script:
    """Raises ValueError for an item of no known shape."""

    def __init__(self) -> None:
        self.items: list[Item] = []
        self._function: Callable[[Body], Any] | None = None

    def extend(self, script: Iterable[Item] | Callable[[Body], Any]) -> None:
        if callable(script):
            self._function = script
            return
        if isinstance(script, str | Mapping):
            raise ValueError("a script is a list of items, or a function")
        for item in script:
            if not callable(item):
                _reply(item)
            self.items.append(item)

    def next(self, body: Callable[[], Body]) -> Reply | None:
        item: Any = self.items.pop(0) if self.items else self._function
        item = item(body()) if callable(item) else item
        return None if item is None else _reply(item)


def _reply(item: Any) -> Reply:
    match item:
        case {"status": int(status)} if len(item) == 1 and 400 <= status < 600:
            return status
        case [_, *_]:
            return list(map(_part, item))
    return [_part(item)]


def _part(item: Any) -> str | ToolCall:
    match item:
        case str():
            return item
        case {"tool": str(name)} if item.keys() <= {"tool", "input"} and isinstance(item.get("input", {}), Mapping):
            return ToolCall(name, dict(item.get("input", {})))
    raise ValueError(f"{item!r} is no item of a script; give {_SHAPES}")
