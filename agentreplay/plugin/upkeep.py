"""Whether the whole suite ran, and which cassettes and snapshots have lost their tests."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

import pytest
from msgspec import Struct

from agentreplay.core.text import count
from agentreplay.core.verdict import Finding
from agentreplay.plugin.locations import SNAPSHOT_EXTENSION, SNAPSHOT_FOLDER, Locations

_OWNER = re.compile(r'\s*(?:\{\s*"agentreplay": \d+,\s*"test": "|agentreplay snapshot, format \d+\s+test: )(.+?)::')
_LISTED = 10


class Inventory(Struct, kw_only=True):
    """What a process that collected the tests knows about them."""

    narrowed: bool
    orphans: list[str]
    obstacles: list[Finding]


class Census:
    """Sees each test as it is collected, before any selection."""

    def __init__(self, config: pytest.Config, locations: Locations) -> None:
        self._config, self._locations = config, locations
        self._items: list[pytest.Item] = []
        self._collected: set[str] = set()
        self._incomplete: set[str] = set()

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._items.append(item)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        module = self._locations.show(self._config.rootpath / report.nodeid.partition("::")[0])
        (self._collected if report.passed else self._incomplete).add(module)

    def inventory(self, session: pytest.Session, obstacles: list[Finding]) -> Inventory:
        option, root = self._config.option, self._locations.root
        if option.keyword or getattr(option, "lf", False) or any("::" in argument for argument in self._config.args):
            return Inventory(narrowed=True, orphans=[], obstacles=obstacles)
        owned = {item: _files_of(item, self._locations) for item in {*self._items, *session.items}}
        left_out = owned.keys() - set(session.items)
        # `-m "not slow"` is how many suites always run, so it narrows only if it leaves out a test of ours.
        narrowed = any(not option.markexpr or path.exists() for item in left_out for path in owned[item])
        claimed = {path for paths in owned.values() for path in paths}
        orphans = []
        for path in self._stored_files():
            if path in claimed or (module := owner(path)) is None or module in self._incomplete:
                continue
            if module in self._collected or not (root / module).exists():
                orphans.append(str(path))
            else:
                narrowed = True
        return Inventory(
            narrowed=narrowed or self._leaves_out_neighbours(), orphans=sorted(orphans), obstacles=obstacles
        )

    def _leaves_out_neighbours(self) -> bool:
        """As in sharding by file or folder. A top-level folder is taken for the whole suite, as in `pytest tests`."""
        root, patterns = self._locations.root.resolve(), self._config.getini("python_files")
        named = {(self._config.invocation_params.dir / argument).resolve() for argument in self._config.args}
        searches = {(path.parent, "**/") for path in named if root in path.parent.parents}
        searches |= {(path.parent, "") for path in named if path.is_file()}
        files = (file for folder, depth in searches for pattern in patterns for file in folder.glob(depth + pattern))
        return any(named.isdisjoint([file, *file.parents]) for file in files)

    def _stored_files(self) -> Iterator[Path]:
        yield from self._locations.cassettes.rglob("*.json")
        skipped = self._config.getini("norecursedirs")
        for top in self._config.getini("testpaths") or ["."]:
            for folder, folders, _ in os.walk(self._locations.root / top):
                if SNAPSHOT_FOLDER in folders:
                    yield from Path(folder, SNAPSHOT_FOLDER).glob(f"*/*.{SNAPSHOT_EXTENSION}")
                folders[:] = [
                    name
                    for name in folders
                    if not any(fnmatch(name, pattern) for pattern in (*skipped, "__*__", "site-packages"))
                ]


def owner(path: Path) -> str | None:
    """The test module that a file of ours names; None for anyone else's file."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            found = _OWNER.match(file.read(2000))
    except OSError:
        return None
    return found[1] if found else None


def tidy(inventory: Inventory, locations: Locations, *, prune: bool) -> list[str]:
    """Returns what to tell the user."""
    orphans = [Path(orphan) for orphan in inventory.orphans]
    if not orphans:
        return ["nothing was pruned: the run is not the whole suite"] if prune and inventory.narrowed else []
    names = [f"  {locations.show(path)}" for path in orphans]
    if not prune:
        more = [f"  and {len(names) - _LISTED} more"] if len(names) > _LISTED else []
        headline = f"{count(len(names), 'file')} of tests that are gone; `--agent-replay-prune` deletes them:"
        return ["\n".join([headline, *names[:_LISTED], *more])]
    for at, path in enumerate(orphans):
        try:
            path.unlink()
        except OSError as error:
            names[at] += f" (could not be deleted: {error.strerror})"
        with suppress(OSError):
            path.parent.rmdir()
    return ["\n".join([f"pruned {count(len(names), 'file')} of tests that are gone:", *names])]


def likely_old_cassette(item: pytest.Item, wanted: Path, locations: Locations) -> Path | None:
    """A cassette that no test claims: beside the wanted one, or of the same name under a module that is gone."""
    siblings = [other for other in item.session.items if other.path == item.path]
    claimed = {path for other in siblings for path in _files_of(other, locations)}
    source = item.path.read_text(errors="replace")
    beside = {
        path.name: path
        for path in wanted.parent.glob("*.json")
        if path not in claimed and owner(path) and not _still_defined(path, source)
    }
    if near := difflib.get_close_matches(wanted.name, beside, n=1, cutoff=0):
        return beside[near[0]]
    namesakes = (path for path in locations.cassettes.rglob("*.json") if path.name == wanted.name)
    return next(
        (path for path in namesakes if (module := owner(path)) and not (locations.root / module).exists()), None
    )


def _still_defined(cassette: Path, source: str) -> bool:
    """Its test may merely not have been selected."""
    function = re.sub(r"\[.*|-[0-9a-f]{8}$", "", cassette.stem).rpartition(".")[2]
    return f"def {function}(" in source


def _files_of(item: pytest.Item, locations: Locations) -> tuple[Path, Path]:
    names = (marker.kwargs["cassette"] for marker in item.iter_markers("agent_replay") if marker.kwargs.get("cassette"))
    return locations.cassette(item, next(map(str, names), None)), locations.snapshot(item)
