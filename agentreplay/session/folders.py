"""Folders that have moved since a recording, such as `tmp_path` and the project's own.

A model knows a path only from its prompt. So the paths in which the recorded prompt and today's differ say what to
replace in its reply, with nothing stored for the purpose.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from agentreplay.core.model.prompt import Prefix, Prompt
from agentreplay.core.volatile import common_length
from agentreplay.http import jsontext

_PATH = re.compile(r"(?:(?<![\w/.])|(?<=\\n)|(?<=file://))(?:/[\w@+=-][\w.@+=-]*(?<!\.)|/\.[\w.-]+)+")
_CONTEXT = 20  # characters


class MovedFolders:
    def __init__(self, root: Path) -> None:
        self._root = str(root)
        self._moves: dict[str, str] = {}
        self._compared: set[tuple[Prefix, Prefix]] = set()

    def learn(self, recorded: Prompt, today: Prompt) -> None:
        for old, new in ((recorded.head, today.head), (recorded.history, today.history)):
            while old is not new and old.depth and new.depth and (old, new) not in self._compared:
                self._compared.add((old, new))
                if old.block is not new.block and "/" in old.block.content:
                    self._compare(*(_PATH.findall(side.block.content) for side in (old, new)))
                    self._find_root(old.block.content, new.block.content)
                old, new = old.parent, new.parent

    def applied_to(self, value: Any) -> Any:
        """JSON with today's folders. The same object if it names none of the old ones."""
        text = jsontext.dumps(value)
        if not (named := sorted((old for old in self._moves if old in text), key=len, reverse=True)):
            return value
        pattern = rf"(?:(?<![\w.-])|(?<=\\n))(?:{'|'.join(map(re.escape, named))})(?![\w-])"
        return jsontext.loads(re.sub(pattern, lambda found: self._moves[found[0]], text))

    def __bool__(self) -> bool:
        return bool(self._moves)

    def _compare(self, old_paths: list[str], new_paths: list[str]) -> None:
        if len(old_paths) != len(new_paths):  # a block was edited, so only paths that end alike belong together
            by_name = {Path(path).name: path for path in new_paths}
            old_paths = [path for path in old_paths if Path(path).name in by_name and path not in new_paths]
            new_paths = [by_name[Path(path).name] for path in old_paths]
        for old, new in zip(old_paths, new_paths, strict=True):
            ours, theirs = old.split("/"), new.split("/")
            alike = min(common_length(ours[::-1], theirs[::-1]), len(ours) - 2, len(theirs) - 2)
            old, new = ("/".join(parts[: len(parts) - alike]) for parts in (ours, theirs))
            if old != new and old not in self._moves and Path(new).exists():
                self._moves[old] = new

    def _find_root(self, old: str, new: str) -> None:
        """The project's folder may hold spaces, so what stood in its place is found by the text around it."""
        before, root, after = new.partition(self._root)
        follows = after.partition(self._root)[0][:_CONTEXT]
        was = old[len(before) :].partition(follows)[0] if follows else old[len(before) :]
        if root and old.startswith(f"{before}/") and was != root and re.fullmatch(r'[^\n"\\]{2,255}', was):
            self._moves.setdefault(was, root)
