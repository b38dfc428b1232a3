"""Where a test's cassette and snapshot are kept."""

from __future__ import annotations

import re
import tomllib
import zlib
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import pytest

SNAPSHOT_EXTENSION = "prompt"
SNAPSHOT_FOLDER = "__snapshots__"
_MAX_NAME = 80


class Locations:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._folders: dict[Path, Path] = {}

    @cached_property
    def root(self) -> Path:
        """The project's folder. `--rootdir` and `-c` do not move it, or recorded tests would lose their cassettes."""
        options = self._config.known_args_namespace
        return (
            self._pyproject.parent
            if self._pyproject and (options.rootdir or options.inifilename)
            else self._config.rootpath
        )

    @cached_property
    def cassettes(self) -> Path:
        """Read without the settings' validation, which a run that never wakes the plugin should not pay for."""
        with suppress(KeyError, OSError, TypeError, ValueError):  # reported once the plugin wakes
            if self._pyproject and "cassette_dir" in (text := self._pyproject.read_text(encoding="utf-8-sig")):
                return self._pyproject.parent / str(tomllib.loads(text)["tool"]["agentreplay"]["cassette_dir"])
        return self.root / "cassettes"

    @cached_property
    def _pyproject(self) -> Path | None:
        start = self._config.rootpath
        return next((path for folder in (start, *start.parents) if (path := folder / "pyproject.toml").is_file()), None)

    def cassette_folder(self, module: Path) -> Path:
        if module not in self._folders:
            inside = module.relative_to(self.root) if module.is_relative_to(self.root) else Path(module.name)
            self._folders[module] = self.cassettes / inside.with_suffix("")
        return self._folders[module]

    def cassette(self, item: pytest.Item, name: str | None = None) -> Path:
        """A name with a `/` starts from the cassette folder, so that tests in several modules can share it."""
        if name is None:
            return self.cassette_folder(item.path) / f"{file_name(item)}.json"
        *folders, last = (_portable(part) for part in name.removesuffix(".json").split("/") if part)
        return (self.cassettes.joinpath(*folders) if folders else self.cassette_folder(item.path)) / f"{last}.json"

    def snapshot(self, item: pytest.Item) -> Path:
        return item.path.parent / SNAPSHOT_FOLDER / item.path.stem / f"{file_name(item)}.{SNAPSHOT_EXTENSION}"

    def test(self, item: pytest.Item) -> str:
        """How its files name it."""
        return "::".join([self.show(item.path), *names_within_module(item)])

    def show(self, path: Path) -> str:
        return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()


def names_within_module(item: pytest.Item) -> list[str]:
    return [*(node.name for node in item.listchain() if isinstance(node, pytest.Class)), item.name]


def file_name(item: pytest.Item) -> str:
    return _portable(".".join(names_within_module(item)), item.name != item.name.lower())


def _portable(name: str, clashes_by_case: bool = False) -> str:
    """A name that had to be changed gains a checksum, so that no two tests share a file on any file system."""
    safe = re.sub(r"[^A-Za-z0-9_.\[\]-]+|\.\.+|^\.|\.$", "_", name)[:_MAX_NAME]
    return (
        f"{safe}-{zlib.crc32(name.encode(errors='backslashreplace')):08x}" if clashes_by_case or safe != name else name
    )
