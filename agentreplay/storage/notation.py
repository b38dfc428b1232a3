"""The JSON that cassettes are written in: made to be read in a pull request, with nothing long said twice.

    {"$lines": ["one", "two"], "id": 3}    a text of several lines; the id is there if it is used again
    {"$text": 3}                           that text again
    {"$each": ["Hel", "lo"]}               in a stream's event: one event for each of these, alike in all else

A key of the user's that looks like one of ours gains another `$`.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

_OURS = re.compile(r"\$+(?:lines|text|each|from)")
_LONG = 200
_WIDTH = 160
_inline = json.JSONEncoder(ensure_ascii=False).encode

Path = tuple[str | int, ...]


class Packer:
    def __init__(self) -> None:
        self._texts: dict[str, dict[str, Any]] = {}
        self._ids = 0

    def pack(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {f"${key}" if _OURS.fullmatch(key) else key: self.pack(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.pack(item) for item in value]
        if not isinstance(value, str) or (len(value) < _LONG and (len(value) < 80 or "\n" not in value)):
            return value
        if first := self._texts.get(value):
            if "id" not in first:
                first["id"] = self._ids = self._ids + 1
            return {"$text": first["id"]}
        self._texts[value] = {"$lines": value.split("\n")}
        return self._texts[value]

    def pack_events(self, events: list[Any]) -> list[Any]:
        packed = []
        for path, run in _runs(events):
            if path:
                each = {"$each": [_at(event, path) for event in run]}
                packed.append(_with(self.pack(_with(run[0], path, "")), path, each))
            else:
                packed.append(self.pack(run[0]))
        return packed


class Unpacker:
    def __init__(self) -> None:
        self._texts: dict[int, str] = {}

    def unpack(self, value: Any) -> Any:
        if type(value) is list:
            return [item if type(item) is str else self.unpack(item) for item in value]
        if type(value) is not dict:
            return value
        if "$text" in value:
            return self._texts[value["$text"]]
        if "$lines" in value:
            text = self._texts[value.get("id", 0)] = "\n".join(value["$lines"])
            return text
        return {
            key[1:] if key[:2] == "$$" and _OURS.fullmatch(key) else key: item
            if type(item) is str
            else self.unpack(item)
            for key, item in value.items()
        }

    def unpack_events(self, packed: list[Any]) -> list[Any]:
        events = []
        for event in packed:
            if path := _find_each(event):
                template = self.unpack(_with(event, path, ""))
                events += [_with(template, path, piece) for piece in _at(event, path)["$each"]]
            else:
                events.append(self.unpack(event))
        return events


def _runs(events: list[Any]) -> Iterator[tuple[Path, list[Any]]]:
    """Neighbours that differ in one string only, with its path; the path is empty for an event on its own."""
    path: Path = ()
    run = events[:1]
    for event in events[1:]:
        differing = list(_differences(run[0], event, ())) or [path]
        if len(differing) == 1 and differing[0] and path in ((), differing[0]):
            path = differing[0]
            run.append(event)
        else:
            yield path, run
            path, run = (), [event]
    if run:
        yield path, run


def _differences(one: Any, other: Any, path: Path) -> Iterator[Path]:
    """The paths of the strings that differ, and an empty path for any other difference."""
    if isinstance(one, dict) and isinstance(other, dict) and list(one) == list(other):
        for key in one:
            yield from [()] if _OURS.fullmatch(key) else _differences(one[key], other[key], (*path, key))
    elif isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        for at, pair in enumerate(zip(one, other, strict=True)):
            yield from _differences(*pair, (*path, at))
    elif type(one) is not type(other) or repr(one) != repr(other):
        yield path if isinstance(one, str) and isinstance(other, str) else ()


def _find_each(value: Any, path: Path = ()) -> Path | None:
    if isinstance(value, dict) and "$each" in value:
        return path
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return next(filter(None, (_find_each(item, (*path, key)) for key, item in items)), None)


def _at(value: Any, path: Path) -> Any:
    return _at(value[path[0]], path[1:]) if path else value


def _with(value: Any, path: Path, replacement: Any) -> Any:
    if not path:
        return replacement
    changed = value.copy()
    changed[path[0]] = _with(value[path[0]], path[1:], replacement)
    return changed


def pretty(value: Any, indent: str = "") -> str:
    """A value on one line where that is short, and each line of a text on a line of its own."""
    if not isinstance(value, dict | list) or (isinstance(value, dict) and "$each" in value):
        return _inline(value)
    inner = f"{indent} "
    if isinstance(value, dict):
        items, (opening, closing) = [f"{_inline(key)}: {pretty(item, inner)}" for key, item in value.items()], "{}"
    else:
        items, (opening, closing) = [pretty(item, inner) for item in value], "[]"
    if sum(map(len, items)) <= _WIDTH:
        return opening + ", ".join(items) + closing
    if isinstance(value, dict) and "$lines" in value:
        lines = ",\n".join(map(_inline, value["$lines"]))  # not indented, since text is most of a cassette
        return f'{{"$lines": [\n{lines}]{"".join(f", {item}" for item in items[1:])}}}'
    return f"{opening}\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}{closing}"
