"""Comparing the stored files with the collected tests."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

import pytest
from msgspec import Struct

from agentreplay.core.errors import InputError
from agentreplay.plugin.invocation import Invocation
from agentreplay.plugin.orphans import stored
from agentreplay.plugin.orphans.collection import Collection
from agentreplay.plugin.paths import SNAPSHOT_FOLDER, Paths, names_within_module
from agentreplay.session.result import PendingResult
from agentreplay.storage import accepted


class Orphan(Struct, frozen=True):
    """A file that no collected test claims."""

    path: str
    origins: list[str]
    """Its module and its function, one of which a renamed test is likely to have kept."""
    possible_use: str
    """Why it may be in use all the same. Empty if there is no such reason."""


class Claimant(Struct, frozen=True):
    """A test that lacks a file, and so may be an orphan's test under a new name."""

    node: str
    suffix: str
    origins: list[str]


class Inventory(Struct, kw_only=True):
    """What a process that collected the tests knows about the stored files."""

    whole: bool
    """Every test that has a file was selected."""
    orphans: list[Orphan] = []
    claimants: list[Claimant] = []
    accepted: list[tuple[str, str, str | None]] = []
    """Tests that have accepted findings: the file of those, their name in it, and their node id or None if gone."""

    def without_requests(self, results: list[PendingResult], outcomes: Mapping[str, str]) -> list[tuple[str, str]]:
        """Those of `accepted` that are gone, or that passed with nothing to check."""
        checked = {result.accepted_under for result in results}
        done = ((file, test) for file, test, node in self.accepted if node is None or outcomes.get(node) == "passed")
        return [test for test in done if test not in checked]


def take_inventory(collection: Collection, session: pytest.Session, invocation: Invocation) -> Inventory:
    paths = invocation.paths
    places = {item: _places(item, paths) for item in collection.items(session)}
    folders = {item.path.parent for item in places}
    stores = {store for folder in {paths.root, *folders} for store in paths.stores(folder)}
    found = set(stored.search(stores, folders | collection.folders_with(SNAPSHOT_FOLDER)))
    collected = collection.modules(session)
    whole = bool(collected) and not session.config.option.keyword
    whole = whole and all(found.isdisjoint(_flat(places[item])) for item in places.keys() - set(session.items))

    unclaimed = found.difference(*map(_flat, places.values()))
    uses, orphans = _PossibleUses(collection, paths, collected, list(places)), []
    for file in filter(None, (stored.identify(path, stores) for path in sorted(unclaimed))):
        if any(module not in collected and module.exists() for module in file.modules):
            whole = False
        else:
            orphans.append(Orphan(str(file.path), [*map(str, file.modules), file.function], uses.about(file)))
    claimants = [
        Claimant(item.nodeid, kind[0].suffix, [str(item.path), _function(item)])
        for item, kinds in (places.items() if orphans else ())
        for kind in kinds
        if found.isdisjoint(kind)
    ]
    known = list(_with_accepted_findings(list(places), collected, collection, invocation))
    return Inventory(whole=whole, orphans=orphans, claimants=claimants, accepted=known)


def _with_accepted_findings(
    items: list[pytest.Item], collected: set[Path], collection: Collection, invocation: Invocation
) -> Iterator[tuple[str, str, str | None]]:
    """A test or a parameter that the source mentions and that was not collected may exist in another environment."""
    paths, source = invocation.paths, cache(stored.read_source)
    for base in {paths.root, *(paths.base(item.path) for item in items)}:
        with suppress(InputError):  # which each of its tests reports
            if not (tests := [name for name in invocation.accepted_in(base / accepted.NAME) if "::" in name]):
                continue
            own = (item for item in items if paths.base(item.path) == base)
            nodes = {name: item.nodeid for item in own for name in paths.names_in_project(item)}
            functions = {name.partition("[")[0] for name in nodes}
            for test in sorted(tests):
                module, (function, _, parameters) = base / test.partition("::")[0], test.partition("[")
                if function in functions:
                    renamed = not source(module).words.issuperset(stored.WORD.findall(parameters))
                else:
                    renamed = function.rpartition("::")[2] not in source(module).defined
                gone = (module in collected and renamed) or (collection.covers(module) and not module.exists())
                if test in nodes or gone:
                    yield str(base / accepted.NAME), test, nodes.get(test)


class _PossibleUses:
    """Finds a reason why a file that no collected test claims may still be in use."""

    def __init__(self, collection: Collection, paths: Paths, collected: set[Path], items: list[pytest.Item]) -> None:
        self._collection, self._show, self._collected = collection, paths.show, collected
        self._names = {(item.path, name.partition("[")[0]) for item in items for name in names_within_module(item)}
        self._uncollected = cache(lambda: [path for path in collection.test_files() if path not in collected])
        self._source = cache(stored.read_source)

    def about(self, file: stored.StoredFile) -> str:
        if not any(map(self._collection.covers, file.modules)):
            return "its test was outside this run"
        if file.shared and self._uncollected():
            return f"{self._show(self._uncollected()[0])} was not collected, and may share it"
        for module in [*self._collected.intersection(file.modules), *self._uncollected()]:
            source = self._source(module)
            for name in (*file.classes, file.function):
                if name in source.defined and (module, name) not in self._names:
                    return f"{self._show(module)} defines `{name}`, which was not collected"
            # A test may have more parameters in another environment.
            if file.parameters and (module, file.function) in self._names and source.words.issuperset(file.parameters):
                return f"{self._show(module)} still mentions its parameters"
        return ""


def _function(item: pytest.Item) -> str:
    return item.name.partition("[")[0]


def _places(item: pytest.Item, paths: Paths) -> tuple[list[Path], list[Path]]:
    """Where its cassette may be, and where its snapshot."""
    return paths.cassette_places(item, paths.cassette_name(item)), paths.snapshot_places(item)


def _flat(places: tuple[list[Path], list[Path]]) -> list[Path]:
    return [*places[0], *places[1]]
