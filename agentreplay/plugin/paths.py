"""Where a test's cassette and snapshot are kept.

The places follow from the test's own file and never from pytest's rootdir, which moves with the command line. A test
whose cassette was not found would go live.
"""

from __future__ import annotations

import glob
import re
import tomllib
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import pytest

SNAPSHOT_EXTENSION = "prompt"
SNAPSHOT_FOLDER = "__snapshots__"
LAYER_FOLDER = "_layers"
_MAX_NAME = 80
_PROJECT_FILES = ("pyproject.toml", "pytest.toml", "pytest.ini", "tox.ini", "setup.cfg", "setup.py", ".git")
_OTHERS_JSON = re.compile(rb'\W*\{\s*"(?!agentreplay")(?:[^"]+"|[^"]{20})')


class Store(NamedTuple):
    """A folder of cassettes, whose subfolders mirror the test modules under `base`."""

    folder: Path
    base: Path

    def mirror(self, path: Path) -> Path:
        return self.folder / path.relative_to(self.base)

    def module_folder(self, module: Path) -> Path:
        return self.mirror(module).with_suffix("")


class Paths:
    """Finds each test's files, and names tests and files for messages."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self.stores = cache(self._find_stores)
        self.layer_folder = cache(self._find_layer_folder)
        self._module_stores = cache(self._find_module_stores)
        self._module_folders = cache(self._find_module_folders)
        self._configured_store = cache(self._read_cassette_dir)

    @cached_property
    def root(self) -> Path:
        """The folder that paths in messages start from. `--rootdir` and `-c` do not move it out of the project."""
        options, rootdir = self._config.known_args_namespace, self._config.rootpath
        moved = (rootdir, *rootdir.parents) if options.rootdir or options.inifilename else ()
        return next((folder for folder in moved if (folder / "pyproject.toml").is_file()), rootdir)

    def base(self, module: Path) -> Path:
        """The folder of the module's project."""
        return self._module_stores(module)[0].base

    def cassettes_of(self, module: Path) -> Iterator[Path]:
        return ours_among(path for folder in self._module_folders(module) for path in folder.glob("*.json"))

    @staticmethod
    def cassette_name(item: pytest.Item) -> str | None:
        """The one that its mark gives, if any."""
        names = (mark.kwargs.get("cassette") for mark in item.iter_markers("agent_replay"))
        return next(map(str, filter(None, names)), None)

    def cassette(self, item: pytest.Item, name: str | None = None, *, secret: bool = False) -> Path:
        """The test's cassette, or the place for a new one. With `secret`, its id is kept out of a new file's name."""
        places = self.cassette_places(item, name)
        free = (path for path in places[secret and name is None :] if not path.exists())  # of other recorders' files
        return next(ours_among(places), None) or next(free, places[0])

    def cassette_places(self, item: pytest.Item, name: str | None = None) -> list[Path]:
        """A name with a `/` starts from the cassette folder, so that tests in several modules can share it."""
        folders, files = self._module_folders(item.path), _file_names(item)
        if name is not None:
            *path, last = (_portable(part) for part in name.removesuffix(".json").split("/") if part)
            files = [last]
            if path:
                folders = [store.folder.joinpath(*path) for store in self._module_stores(item.path)]
        return [folder / f"{file}.json" for folder in folders for file in files]

    def fixture_cassette(self, module: Path, name: str) -> Path:
        places = [folder / f"fixture-{_portable(name)}.json" for folder in self._module_folders(module)]
        return next(ours_among(places), places[0])

    @staticmethod
    def fixture_snapshot(module: Path, cassette: Path) -> Path:
        return module.parent / SNAPSHOT_FOLDER / module.stem / f"{cassette.stem}.{SNAPSHOT_EXTENSION}"

    def snapshot(self, item: pytest.Item, *, secret: bool = False) -> Path:
        places = self.snapshot_places(item)
        return next((path for path in places if path.exists()), places[secret])

    def snapshot_places(self, item: pytest.Item) -> list[Path]:
        folder = item.path.parent / SNAPSHOT_FOLDER / item.path.stem
        return [folder / f"{name}.{SNAPSHOT_EXTENSION}" for name in _file_names(item)]

    def names_in_project(self, item: pytest.Item) -> list[str]:
        """The test's usual name, then the one for a test whose id holds a secret."""
        usual = self.test_name(item, self.base(item.path))
        return [usual, f"{usual.partition('::')[0]}::{_file_names(item)[1]}"]

    def test_name(self, item: pytest.Item, start: Path | None = None) -> str:
        """Like a node id, but with the module's whole path, so that no two tests share it."""
        module = item.path.relative_to(start).as_posix() if start else self.show(item.path)
        return "::".join([module, *names_within_module(item)])

    def show(self, path: Path) -> str:
        return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()

    def _find_layer_folder(self, module: Path) -> Path:
        """The nearest that there is, else a new one in the project's folder, where a moved module finds it."""
        base = self.base(module)
        # With no project file to go by, the base may differ from one run to the next.
        above = [folder for folder in module.parents if folder.is_relative_to(base) or not _is_project(base)]
        places = [folder / SNAPSHOT_FOLDER / LAYER_FOLDER for folder in above]
        if (real := module.resolve()) != module:
            places.append(self.layer_folder(real))
        return next((place for place in places if place.is_dir()), base / SNAPSHOT_FOLDER / LAYER_FOLDER)

    def _find_module_folders(self, module: Path) -> list[Path]:
        folders = [store.module_folder(module) for store in self._module_stores(module)]
        if not module.is_relative_to(self.root):  # format 1 also allows the rootdir's store, by the module's bare name
            folders.append(self.stores(self.root)[0].folder / module.stem)
        if (real := module.resolve()) != module:  # the tests may be linked into another project
            folders += self._module_folders(real)
        return folders

    def _find_module_stores(self, module: Path) -> list[Store]:
        """First comes the one for new cassettes: where the module or its neighbours have theirs, or its project's."""
        stores = self.stores(module.parent)
        if len(stores) == 1:
            return stores
        stores = [store for store in stores if not any(_claims_too(outer, store, module) for outer in stores)]
        in_use = (
            store
            for pattern in (f"{glob.escape(module.stem)}/*.json", "*/*.json")
            for store in stores
            if any(ours_among(store.mirror(module.parent).glob(pattern)))
        )
        return list(dict.fromkeys([next(in_use, stores[0]), *stores]))

    def _find_stores(self, folder: Path) -> list[Store]:
        """The store of the folder's project, then every other that a run from some rootdir may have filled."""
        above = [folder, *folder.parents]
        project = next(filter(_is_project, above), self.root if self.root in above else folder)
        others = [Store(base / "cassettes", base) for base in above]
        others += [Store(chosen.folder, base) for base in above if (chosen := self._configured_store(base))]
        own = self._configured_store(project) or Store(project / "cassettes", project)
        return list(dict.fromkeys([own, *(store for store in others if store.folder.is_dir())]))

    def _read_cassette_dir(self, folder: Path) -> Store | None:
        """Read without the settings' validation, which a run that never wakes the plugin should not pay for."""
        with suppress(KeyError, OSError, TypeError, ValueError):  # a bad file is reported once the plugin wakes
            if "cassette_dir" in (text := (folder / "pyproject.toml").read_text(encoding="utf-8-sig")):
                return Store(folder / str(tomllib.loads(text)["tool"]["agentreplay"]["cassette_dir"]), folder)
        return None if folder == folder.parent else self._configured_store(folder.parent)


def names_within_module(item: pytest.Item) -> list[str]:
    return [*(node.name for node in item.listchain() if isinstance(node, pytest.Class)), item.name]


def _is_project(folder: Path) -> bool:
    return any((folder / name).exists() for name in _PROJECT_FILES)


def _claims_too(outer: Store, store: Store, module: Path) -> bool:
    """Whether the module's place in `store` is that of another module, as seen from a base further out."""
    same_folder = outer.folder == store.folder and outer.base in store.base.parents
    return same_folder and (outer.base / module.relative_to(store.base)).exists()


def ours_among(paths: Iterable[Path]) -> Iterator[Path]:
    """A damaged file counts, so that its test fails and does not go live. Another recorder's JSON does not."""
    for path in paths:
        try:
            with path.open("rb") as file:
                ours = not _OTHERS_JSON.match(file.read(100))
        except OSError as error:
            ours = isinstance(error, PermissionError)
        if ours:
            yield path


def _file_names(item: pytest.Item) -> list[str]:
    """The usual name, then the one for a test whose id holds a secret."""
    name = ".".join(names_within_module(item))
    return [_portable(name, item.name != item.name.lower()), f"test-{_checksum(name)}"]


def _portable(name: str, clashes_by_case: bool = False) -> str:
    """A name that had to be changed gains a checksum, so that no two tests share a file on any file system."""
    safe = re.sub(r"[^A-Za-z0-9_.\[\]-]+|\.\.+|^\.|\.$", "_", name)[:_MAX_NAME]
    return f"{safe}-{_checksum(name)}" if clashes_by_case or safe != name else name


def _checksum(name: str) -> str:
    return f"{zlib.crc32(name.encode(errors='backslashreplace')):08x}"
