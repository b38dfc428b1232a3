"""Cassettes and snapshots that have lost their tests.

A recording cost money, so a file is deleted only if this run has shown that nothing uses it. Any other is listed.
"""

from __future__ import annotations

import difflib
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

import pytest
from msgspec import Struct

from agentreplay.core.text import count
from agentreplay.plugin import stored
from agentreplay.plugin.census import Census
from agentreplay.plugin.locations import SNAPSHOT_FOLDER, Locations

_LISTED = 10
_DEFINITION = re.compile(r"\bdef (\w+)")


class Orphan(Struct, frozen=True):
    """A file that no collected test claims."""

    path: str
    ties: list[str]
    """Its module and its function, one of which a renamed test is likely to have kept."""
    doubt: str
    """Why it may be in use all the same."""


class Heir(Struct, frozen=True):
    """A test that lacks a file, and so may be an orphan's test under a new name."""

    node: str
    suffix: str
    ties: list[str]


class Inventory(Struct, kw_only=True):
    """What a process that collected the tests knows about the stored files."""

    whole: bool
    """Every test that has a file was selected."""
    orphans: list[Orphan] = []
    heirs: list[Heir] = []


def take_inventory(census: Census, session: pytest.Session, locations: Locations) -> Inventory:
    places = {item: _places(item, locations) for item in census.items(session)}
    folders = {item.path.parent for item in places}
    stores = {store for folder in {locations.root, *folders} for store in locations.stores(folder)}
    found = set(stored.search(stores, folders | {folder for folder, names in census.tree if SNAPSHOT_FOLDER in names}))
    collected = census.modules(session)
    whole = bool(collected) and not session.config.option.keyword
    whole = whole and all(found.isdisjoint(_flat(places[item])) for item in places.keys() - set(session.items))

    unclaimed = found.difference(*map(_flat, places.values()))
    doubts, orphans = _Doubts(census, locations, collected, list(places)), []
    for file in filter(None, (stored.identify(path, stores) for path in sorted(unclaimed))):
        if any(module not in collected and module.exists() for module in file.modules):
            whole = False
        else:
            orphans.append(Orphan(str(file.path), [*map(str, file.modules), file.function], doubts.about(file)))
    heirs = [
        Heir(item.nodeid, paths[0].suffix, [str(item.path), _function(item)])
        for item, kinds in (places.items() if orphans else ())
        for paths in kinds
        if found.isdisjoint(paths)
    ]
    return Inventory(whole=whole, orphans=orphans, heirs=heirs)


class _Doubts:
    def __init__(self, census: Census, locations: Locations, collected: set[Path], items: list[pytest.Item]) -> None:
        self._census, self._show, self._collected = census, locations.show, collected
        self._functions = {(item.path, _function(item)) for item in items}
        self._uncollected = cache(lambda: [path for path in census.test_files() if path not in collected])
        self._defined = cache(_defined_in)

    def about(self, file: stored.StoredFile) -> str:
        if not any(map(self._census.covers, file.modules)):
            return "its test was outside this run"
        if file.shared and self._uncollected():
            return f"{self._show(self._uncollected()[0])} was not collected, and may share it"
        for module in [*self._collected.intersection(file.modules), *self._uncollected()]:
            if (module, file.function) not in self._functions and file.function in self._defined(module):
                return f"{self._show(module)} defines `{file.function}`, which was not collected"
        return ""


def tidy(inventory: Inventory, outcomes: Mapping[str, str], locations: Locations, *, prune: bool) -> list[str]:
    """Deletes what may go, if asked to, and returns what to tell the user."""
    # A test that passed has shown that it needs no file. One that failed or was deselected may need any of them,
    # and one that skips itself may need those of its own module or name.
    heirs = {
        (heir.suffix, tie): heir.node
        for heir in inventory.heirs
        if outcomes.get(heir.node) != "passed"
        for tie in (heir.ties if outcomes.get(heir.node) == "skipped" else ["any"])
    }
    unused, kept = [], []
    for orphan in inventory.orphans:
        path = Path(orphan.path)
        heir = next(filter(None, (heirs.get((path.suffix, tie)) for tie in [*orphan.ties, "any"])), None)
        if doubt := orphan.doubt or (heir and f"it may belong to {heir}, which has none"):
            kept.append(f"{locations.show(path)}: {doubt}")
        else:
            unused.append(locations.show(path) + (_delete(path) if prune else ""))
    gone = f"{count(len(unused), 'file')} of tests that are gone"
    notices = _listing(f"pruned {gone}:", unused, None) if prune else []
    notices += _listing(f"{gone}; `--agent-replay-prune` deletes them:", unused, _LISTED) if not prune else []
    notices += _listing(f"kept {count(len(kept), 'file')} that no test in this run uses:", kept, _LISTED)
    return notices or (["nothing was pruned: this run has shown no file to be unused"] if prune else [])


def _listing(headline: str, lines: list[str], limit: int | None) -> list[str]:
    more = [f"and {len(lines) - limit:,} more"] if limit and len(lines) > limit else []
    return ["\n  ".join([headline, *lines[:limit], *more])] if lines else []


def _delete(path: Path) -> str:
    try:
        path.unlink()
    except OSError as error:
        return f" (could not be deleted: {error.strerror})"
    with suppress(OSError):
        path.parent.rmdir()
    return ""


def likely_old_cassette(item: pytest.Item, wanted: Path, locations: Locations) -> Path | None:
    """A cassette whose test is gone: beside the wanted one, or of the same name under a module that is gone."""
    beside = _unclaimed_in(wanted.parent, item.path, locations)
    parameters = wanted.name.partition("[")[2]
    alike = {path.name: path for path in beside.get(parameters) or next(iter(beside.values()), [])}
    if near := difflib.get_close_matches(wanted.name, alike, n=1, cutoff=0):
        return alike[near[0]]
    return _without_module(item.path.parent, locations).get(wanted.name)


@cache
def _unclaimed_in(folder: Path, module: Path, locations: Locations) -> dict[str, list[Path]]:
    """By their tests' parameters. A test that is still defined may merely not have been selected."""
    defined, found = _defined_in(module), dict[str, list[Path]]()
    for path in sorted(folder.glob("*.json")):
        if (file := stored.identify(path, locations.stores(module.parent))) and not (
            file.function in defined or file.shared
        ):
            found.setdefault(path.name.partition("[")[2], []).append(path)
    return found


@cache
def _without_module(folder: Path, locations: Locations) -> dict[str, Path]:
    stores = locations.stores(folder)
    files = filter(None, (stored.identify(path, stores) for path in stored.search(stores, ())))
    return {file.path.name: file.path for file in files if not any(module.exists() for module in file.modules)}


def _defined_in(module: Path) -> set[str]:
    with suppress(OSError):
        return set(_DEFINITION.findall(module.read_text(errors="replace")))
    return set()


def _function(item: pytest.Item) -> str:
    return item.name.partition("[")[0]


def _places(item: pytest.Item, locations: Locations) -> tuple[list[Path], list[Path]]:
    """Where its cassette may be, and where its snapshot."""
    names = (marker.kwargs["cassette"] for marker in item.iter_markers("agent_replay") if marker.kwargs.get("cassette"))
    return locations.cassette_places(item, next(map(str, names), None)), locations.snapshot_places(item)


def _flat(places: tuple[list[Path], list[Path]]) -> list[Path]:
    return [*places[0], *places[1]]
