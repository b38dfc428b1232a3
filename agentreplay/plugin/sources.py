"""Finding the line of the project that holds the text which a finding shows as changed.

A prompt is mostly made of literals, so the longest piece of it that stands in just one place tells where it was
written. Naming the wrong line is worse than naming none.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from agentreplay.core.model.finding import Finding
from agentreplay.core.model.verdict import Run
from agentreplay.core.rules.layering import LAYER_CHANGED
from agentreplay.core.volatile import common_ends
from agentreplay.plugin.paths import Paths

_CAUSES = 30  # that are looked for in the whole project, which may be large
_PHRASE = re.compile(r"(?=.{10}).*[^\W\d]{2}\W+[^\W\d]{2}|[^\x00-\x7f]{5}")  # shorter pieces are found by chance
_TOKEN = re.compile(r"[^\x00-\x7f]|\w+|\S")
_NAME = re.compile(r"[\w.:/-]{3,}")
_TEMPLATES = re.compile(
    r"(?!(?i:readme|change|history|news|contributing)).*\.(?:md|txt|j2|jinja2?|tmpl|prompt|prompty|ya?ml|toml|json|xml)"
)
_SKIPPED = re.compile(r"\..*|__\w+__|cassettes|node_modules|site-packages|docs?|build|dist")
_RECORDING = re.compile(r"""messages\\?["']|^interactions:|agentreplay|Prompt cache """, re.MULTILINE)
_LARGEST, _ALL = 2**18, 2**24  # bytes of one template, and of all


class _Hit(NamedTuple):
    """The greatest is the likeliest."""

    is_phrase: bool
    nearness: int
    length: int
    file: Path
    line: int


class Sources:
    """The user's modules that the tests have imported, and the project's text files. Of the test modules, only a
    finding's own is searched."""

    def __init__(self, modules: Iterable[Path], paths: Paths) -> None:
        self._modules, self._paths = sorted(modules), paths
        self._found: dict[object, _Hit | None] = {}

    def locate(self, run: Run) -> None:
        """Gives the run's errors and warnings their `written_at`."""
        module = self._paths.root / (run.location or "").rpartition(":")[0]
        run.findings = [
            structs.replace(finding, written_at=f"{self._paths.show(hit.file)}:{hit.line}")
            if _shows_text(finding) and (hit := self._find(finding, module))
            else finding
            for finding in run.findings
        ]

    def _find(self, finding: Finding, test_module: Path) -> _Hit | None:
        if finding.cause not in self._found and len(self._found) < _CAUSES:
            self._found[finding.cause] = self._project.find(finding)
        hits = _Text(_read([test_module])).find(finding), self._found.get(finding.cause)
        return max(filter(None, hits), key=lambda hit: hit[:3], default=None)

    @cached_property
    def _project(self) -> _Text:
        templates = _read(self._templates())
        return _Text(
            _read(self._modules) | {path: text for path, text in templates.items() if not _RECORDING.search(text)}
        )

    def _templates(self) -> Iterator[Path]:
        room = _ALL
        for folder, folders, names in os.walk(self._paths.root):
            folders[:] = (
                [] if "pyvenv.cfg" in names else sorted(name for name in folders if not _SKIPPED.fullmatch(name))
            )
            for path in (Path(folder, name) for name in sorted(names) if _TEMPLATES.fullmatch(name)):
                with suppress(OSError):
                    if (size := path.stat().st_size) <= _LARGEST:
                        if (room := room - size) < 0:
                            return
                        yield path


class _Text:
    """Files as one string, so that a search is one call."""

    def __init__(self, files: dict[Path, str]) -> None:
        self._files, self._whole = files, "\0".join(files.values())

    def find(self, finding: Finding) -> _Hit | None:
        for line, start, end in _changed(finding):
            if hits := [*self._phrases(line, start, end)] or [*self._names(line, start, end)]:
                return max(hits)
        return None

    def _phrases(self, line: str, start: int, end: int) -> Iterator[_Hit]:
        """Each longest run of the line's words that the text holds. The change is from `start` to `end`."""
        tokens, last = [token.span() for token in _TOKEN.finditer(line)], -1
        for first, (begins, _) in enumerate(tokens):
            reached = last = max(last, first - 1)
            while last + 1 < len(tokens) and line[begins : tokens[last + 1][1]] in self._whole:
                last += 1
            ends = tokens[last][1]
            if last > reached and _PHRASE.match(piece := line[begins:ends]) and (place := self._only_place(piece)):
                yield _Hit(True, min(ends - start, end - begins, len(piece)), len(piece), *place)

    def _names(self, line: str, start: int, end: int) -> Iterator[_Hit]:
        """A single word counts only as a whole literal or as a function, as a tool's name is."""
        for name in (found[0] for found in _NAME.finditer(line) if found.end() > start and found.start() < end):
            if place := next(filter(None, map(self._only_place, (f'"{name}"', f"'{name}'", f"def {name}("))), None):
                yield _Hit(False, 0, len(name), *place)

    def _only_place(self, piece: str) -> tuple[Path, int] | None:
        if (at := self._whole.find(piece)) < 0 or self._whole.find(piece, at + 1) >= 0:
            return None
        path = next(path for path, text in self._files.items() if piece in text)
        return path, self._files[path].partition(piece)[0].count("\n") + 1


def _shows_text(finding: Finding) -> bool:
    """Markers are described in our words, and not the user's."""
    return bool(finding.excerpt) and finding.severity != "note" and finding.path != "markers"


def _changed(finding: Finding) -> Iterator[tuple[str, int, int]]:
    """The first added line and the first removed one, each with the stretch in which it differs from the other."""
    new, old = (next((line[2:] for line in finding.excerpt if line[0] == sign and line[2:]), "") for sign in "+-")
    start, end = common_ends(old, new)
    for line in (new,) if finding.rule == LAYER_CHANGED.id else (new, old):  # a snapshot's text is no longer there
        yield line, start, len(line) - end


def _read(paths: Iterable[Path]) -> dict[Path, str]:
    texts = {}
    for path in paths:
        with suppress(OSError):
            texts[path] = path.read_text("utf-8", "replace")
    return texts
