"""Finding the cassettes and snapshots on disk, and telling which test each was written for."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from agentreplay.plugin.paths import SNAPSHOT_EXTENSION, SNAPSHOT_FOLDER, Store
from agentreplay.storage import files

_HEADER = re.compile(
    r'\s*(?:\{\s*"agentreplay": \d+,\s*"test": "|agentreplay snapshot, format \d+\s+test: )(.+?)::((?:\w+::)*)(\w*)'
)
_PARAMETERS = re.compile(r"\[(.*)\]")
WORD = re.compile(r"[^\W_]+")
_DEFINITION = re.compile(r"\b(?:def|class) (\w+)")


class StoredFile(Struct, frozen=True):
    """A cassette or snapshot of ours."""

    path: Path
    modules: list[Path]
    """Those that its place or its header could mean. The two differ when files were moved along with their module."""
    classes: list[str]
    function: str
    parameters: list[str]
    """The words in its id."""
    shared: bool
    """Its place is not that of the test in its header, so it may be a cassette that markers name."""


def search(stores: Iterable[Store], test_folders: Iterable[Path]) -> Iterator[Path]:
    """The files that may be ours. Partial files that a killed run has left among them are cleared on the way."""
    suffixes = {store.folder: ".json" for store in stores}
    suffixes |= {folder / SNAPSHOT_FOLDER: f".{SNAPSHOT_EXTENSION}" for folder in test_folders}
    for folder, suffix in suffixes.items():
        for path in folder.rglob("*"):
            files.clear_if_abandoned(path)
            if path.suffix == suffix:
                yield path


def identify(path: Path, stores: Iterable[Store]) -> StoredFile | None:
    """None for anyone else's file."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            header = _HEADER.match(file.read(2000))
    except OSError:
        return None
    if header is None:
        return None
    function = re.sub(r"\[.*|-[0-9a-f]{8}$", "", path.stem).rpartition(".")[2]
    function = header[3] if function == "test" else function  # the name of a file may hide its test's id
    suffix = Path(header[1]).suffix
    test = header[2].split("::")[:-1], function, WORD.findall("".join(_PARAMETERS.findall(path.stem)))
    if path.suffix != ".json":
        return StoredFile(path, [path.parents[2] / (path.parent.name + suffix)], *test, shared=False)
    holding = [store for store in stores if path.parent.is_relative_to(store.folder)]
    by_place = [store.base / f"{path.parent.relative_to(store.folder)}{suffix}" for store in holding]
    by_header = [store.base / header[1] for store in holding]
    own = function == header[3] and not set(by_place).isdisjoint(by_header)
    return StoredFile(path, [*by_place, *by_header], *test, shared=not own)


class Source(Struct, frozen=True):
    """What a module's text shows, whether or not it was collected."""

    defined: set[str]
    words: set[str]


def read_source(module: Path) -> Source:
    text = ""
    with suppress(OSError):
        text = module.read_text(errors="replace")
    return Source(set(_DEFINITION.findall(text)), set(WORD.findall(text)))
