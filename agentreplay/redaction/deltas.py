"""The texts that a stream sends in pieces. A secret can be cut anywhere, so each text is read joined up."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

Path = tuple[Any, ...]
Slot = tuple[dict[str, Any], str]
"""An object of an event, and its key that holds a piece."""

# The fields that tell apart texts that are streamed side by side.
_LANES = ("index", "contentBlockIndex", "output_index", "content_index", "summary_index", "thought")
_LABELS = frozenset({"type", "id", "role", "name", "signature"})


def texts(events: list[Any]) -> list[list[Slot]]:
    """For each text, where its pieces are, in order."""
    slots: defaultdict[Path, list[Slot]] = defaultdict(list)
    for path, slot in _pieces(events, ()):
        slots[path].append(slot)
    return list(slots.values())


def _pieces(value: Any, path: Path) -> Iterator[tuple[Path, Slot]]:
    """A path leaves out positions in lists, since a chunk lists only the choices and tool calls that it adds to."""
    if isinstance(value, list):
        for item in value:
            yield from _pieces(item, path)
    elif isinstance(value, dict):
        path += tuple(f"{lane}={value[lane]}" for lane in _LANES if value.get(lane))
        for key, item in value.items():
            if not isinstance(item, str):
                yield from _pieces(item, (*path, key))
            elif _is_piece(path, key):
                yield (*path, key), (value, key)


def _is_piece(path: Path, key: str) -> bool:
    if "delta" in path:
        return key not in _LABELS
    return key == "delta" or (key == "text" and ("candidates" in path or "choices" in path))
