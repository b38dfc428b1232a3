"""Guessing which cassette a renamed test used to have."""

from __future__ import annotations

import difflib
from functools import cache
from pathlib import Path

import pytest

from agentreplay.plugin.orphans import stored
from agentreplay.plugin.paths import Paths


def likely_old_cassette(item: pytest.Item, wanted: Path, paths: Paths) -> Path | None:
    """A cassette whose test is gone: beside the wanted one, or of the same name under a module that is gone."""
    beside = _unclaimed_in(wanted.parent, item.path, paths)
    parameters = wanted.name.partition("[")[2]
    alike = {path.name: path for path in beside.get(parameters) or next(iter(beside.values()), [])}
    if near := difflib.get_close_matches(wanted.name, alike, n=1, cutoff=0):
        return alike[near[0]]
    return _without_module(item.path.parent, paths).get(wanted.name)


@cache
def _unclaimed_in(folder: Path, module: Path, paths: Paths) -> dict[str, list[Path]]:
    """By their tests' parameters. A test that is still defined may merely not have been selected."""
    defined, found = stored.read_source(module).defined, dict[str, list[Path]]()
    for path in sorted(folder.glob("*.json")):
        if (file := stored.identify(path, paths.stores(module.parent))) and not (
            file.function in defined or file.shared
        ):
            found.setdefault(path.name.partition("[")[2], []).append(path)
    return found


@cache
def _without_module(folder: Path, paths: Paths) -> dict[str, Path]:
    stores = paths.stores(folder)
    files = filter(None, (stored.identify(path, stores) for path in stored.search(stores, ())))
    return {file.path.name: file.path for file in files if not any(module.exists() for module in file.modules)}
