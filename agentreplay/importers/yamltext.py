"""YAML as JSON values, built from the parser's events.

PyYAML's own loaders will not do: the C one overflows the stack on deep nesting, none bounds aliases, and all read
cassetter's unquoted `1:30` and `2027-01-02` as a number and a date. No tag constructs anything here.
"""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator
from typing import Any

import yaml

from agentreplay.http import jsontext
from agentreplay.importers.source import MB

MAX_ALIASED = 16 * MB
"""How much text all aliases together may stand for."""

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NODE_SIZE = 8  # so that empty collections count too
_WORDS = {"": None, "~": None} | {
    spelling: value
    for word, value in (("null", None), ("true", True), ("false", False))
    for spelling in (word, word.title(), word.upper())
}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,4000})(\.[0-9]+(?:[eE][-+]?[0-9]+)?)?")


def loads(text: str) -> Any:
    """The one document, or a list of several. `!!binary` becomes text that `surrogateescape` turns back."""
    builder = _Builder(yaml.parse(text, _LOADER))
    try:
        documents = builder.documents()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = "it stops short, as if truncated" if "end of stream" in str(error.problem) else error.problem
        raise ValueError(f"invalid YAML at line {line}: {cause}") from None
    except yaml.YAMLError as error:
        raise ValueError(f"invalid YAML: {' '.join(str(error).split())}") from None
    if builder.aliased:  # an alias can deepen a value without nesting in the text
        jsontext.check_depth(documents)
    return documents[0] if len(documents) == 1 else documents


class _Builder:
    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._size = 0
        self.aliased = 0

    def documents(self) -> list[Any]:
        return [self._node(event, 0) for event in self._events if isinstance(event, yaml.NodeEvent)]

    def _node(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        start = self._size
        self._size += _NODE_SIZE
        if isinstance(event, yaml.ScalarEvent):
            self._size += len(event.value)
            value = _scalar(event)
        else:
            value = self._collection(event, depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - start
        return value

    def _collection(self, opening: Any, depth: int) -> Any:
        if depth > jsontext.MAX_DEPTH:
            raise _refused(opening, f"nested more than {jsontext.MAX_DEPTH} levels deep")
        items = []
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            items.append(self._node(event, depth))
        if isinstance(opening, yaml.SequenceStartEvent):
            return items
        return dict(zip(map(_key, items[::2]), items[1::2], strict=True))

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise _refused(event, f"the alias *{event.anchor} refers to nothing complete")
        value, size = self._anchors[event.anchor]
        self._size += size
        self.aliased += size
        if self.aliased > MAX_ALIASED:
            raise _refused(event, f"aliases expand to more than {MAX_ALIASED // MB} MB")
        return value


def _scalar(event: Any) -> Any:
    text: str = event.value
    if event.tag == "tag:yaml.org,2002:binary":
        try:
            return base64.b64decode(text).decode(errors="surrogateescape")
        except ValueError:
            raise _refused(event, "binary data is truncated or damaged") from None
    if event.style or event.tag:
        return text
    if number := _NUMBER.fullmatch(text):
        return float(text) if number[1] else int(text)
    return _WORDS.get(text, text)


def _key(value: Any) -> str:
    match value:
        case str(text) | [str(text)]:  # aiohttp's header names are dumped as an object around one string
            return text
        case list() | dict():
            return ""
    return jsontext.dumps(value)


def _refused(event: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
