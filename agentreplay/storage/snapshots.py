"""The text of snapshot files. A test's holds its baseline, and links each layer to a file that tests share.

They are written by a syrupy extension, but never through syrupy's `snapshot` fixture. That would delete a snapshot as
unused whenever its test failed early, and could not wait for the probe before accepting one.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, cast

from syrupy.extensions.single_file import SingleFileSnapshotExtension

from agentreplay.core.errors import InputError
from agentreplay.core.model.verdict import Tokens, percent
from agentreplay.core.snapshot import Snapshot, StoredLayer, StoredScope
from agentreplay.core.text import visible
from agentreplay.storage import files
from agentreplay.storage.damage import diagnose

FORMAT = 2
LINK = "> "
"""Leads the name of a layer's file, which stands in place of its text. Format 1 has the text itself."""

_HEAD = re.compile(
    r"\s*agentreplay snapshot, format \d+\s+test: (.*\S)\s+probed: (yes|no)\s+"
    r"baseline: .*\((\d{1,15}) tokens, (\d{1,15}) read, (\d{1,15}) written, (\d{1,15}) possible\)"
)
_VERSION = re.compile(r"\s*agentreplay (?:snapshot|layer), format (\d{1,9})\b")
_LAYER = re.compile(r"## (.+) \((global|project|session|setting)\)")
_LINK = re.compile(rf"{LINK}\w[\w.-]*")
_TEXT = ("  |", "- ")
_END = "end of snapshot"


class NewerFormat(InputError):
    """Unlike a damaged snapshot, this one must not be replaced."""


class PromptExtension(SingleFileSnapshotExtension):
    file_extension = "prompt"

    def serialize(self, data: Snapshot, **_: Any) -> bytes:
        tokens = data.baseline
        lines = [
            f"agentreplay snapshot, format {FORMAT}",
            f"test: {visible(data.test)}",
            f"probed: {'yes' if data.probed else 'no'}",
            f"baseline: {percent(tokens.hit_rate)} of a possible {percent(tokens.ceiling)} "
            f"({tokens.total} tokens, {tokens.read} read, {tokens.written} written, {tokens.possible} possible)",
        ]
        for conversation, layers in data.conversations.items():
            lines += ["", f"# {conversation}"]
            for layer in layers:
                lines += ["", f"## {layer.name} ({layer.scope})", layer.text]
        return "\n".join([*lines, "", _END, ""]).encode()


def save(path: Path, snapshot: Snapshot) -> None:
    files.replace(path, PromptExtension().serialize(snapshot).decode())


def save_layer(path: Path, text: str) -> None:
    files.replace(path, f"agentreplay layer, format {FORMAT}\n\n{text}\n\n{_END}\n")


def load(path: Path, name: str) -> Snapshot:
    """With its links as they stand."""
    with _reading(path, name) as text:
        if not (head := _HEAD.match(text)):
            raise ValueError("line 1: the snapshot's header is damaged")
        conversations = _conversations(text[head.end() :], head[0].count("\n") + 1)
    baseline = Tokens(*map(int, head.groups()[2:]))
    return Snapshot(test=head[1], baseline=baseline, conversations=conversations, probed=head[2] == "yes")


def load_layer(path: Path, name: str) -> str:
    with _reading(path, name) as text:
        if not (head := _VERSION.match(text)):
            raise ValueError("line 1: the snapshot's header is damaged")
        lines = _lines(text[head.end() :], head[0].count("\n") + 1)
        if damaged := next((number for number, line in lines if not line.startswith(_TEXT)), None):
            raise ValueError(f"line {damaged}: the snapshot is damaged")
    return "\n".join(line for _, line in lines)


@contextmanager
def _reading(path: Path, name: str) -> Iterator[str]:
    """Gives the file's text, and turns a ValueError about it into an InputError that names the cause."""
    data = files.read(path, name)
    text = data.decode("utf-8-sig", "replace")
    if (version := _VERSION.match(text)) and int(version[1]) > FORMAT:
        raise NewerFormat(f"{name}: the snapshot has format {version[1]}, newer than this release's {FORMAT}; upgrade")
    try:
        yield text
    except ValueError as error:
        diagnose(data, name)
        raise InputError(f"{name}, {error}") from None


def _lines(text: str, first_line: int) -> list[tuple[int, str]]:
    """Line endings, blank lines and trailing spaces do not count: the prompt's own are spelled out."""
    lines = [(number, line.rstrip()) for number, line in enumerate(text.split("\n"), first_line) if line.strip()]
    if not lines or lines[-1][1] != _END:
        raise ValueError(f"line {lines[-1][0] if lines else first_line}: the snapshot is cut short")
    return lines[:-1]


@lru_cache(maxsize=16)  # below the header, a suite's snapshots are mostly the same
def _conversations(text: str, first_line: int) -> dict[str, list[StoredLayer]]:
    found: dict[str, list[tuple[str, str, list[str]]]] = {}
    layers: list[tuple[str, str, list[str]]] = []
    for number, line in _lines(text, first_line):
        if layers and (line.startswith(_TEXT) or (_LINK.fullmatch(line) and not layers[-1][2])):
            layers[-1][2].append(line)
        elif found and (layer := _LAYER.fullmatch(line)):
            layers.append((layer[1], layer[2], []))
        elif line.startswith("# "):
            layers = found[line[2:]] = []
        else:
            raise ValueError(f"line {number}: the snapshot is damaged")
    return {
        conversation: [StoredLayer(title, cast(StoredScope, scope), "\n".join(text)) for title, scope, text in layers]
        for conversation, layers in found.items()
    }
