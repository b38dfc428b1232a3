"""What this run of pytest collected and ran, and what it left out."""

from __future__ import annotations

import os
from collections.abc import Iterator
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path

import pytest


class Collection:
    """A pytest plugin that sees each test as it is collected, before any selection."""

    def __init__(self, config: pytest.Config, root: Path) -> None:
        self._config, self._root = config, root
        self._items: list[pytest.Item] = []
        self._paths: dict[str, Path] = {}
        self._complete: dict[Path, bool] = {}
        self.outcomes: dict[str, str] = {}
        """`passed`, `failed` or `skipped`, by node id."""

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._items.append(item)

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        self._paths[collector.nodeid] = collector.path

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if path := self._paths.get(report.nodeid):
            self._complete[path] = self._complete.get(path, True) and report.passed

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or not report.passed:
            self.outcomes[report.nodeid] = report.outcome

    def items(self, session: pytest.Session) -> list[pytest.Item]:
        """The selected tests and the deselected ones."""
        return list(dict.fromkeys([*self._items, *session.items]))

    def modules(self, session: pytest.Session) -> set[Path]:
        """Those of which every test is known. A node id or `--last-failed` makes pytest collect only some."""
        if getattr(self._config.option, "lf", False) or any("::" in argument for argument in self._config.args):
            return set()
        return {path for path in {*self._complete, *(i.path for i in session.items)} if self._complete.get(path, True)}

    def covers(self, path: Path) -> bool:
        """Whether pytest was told to look where `path` is, or would be."""
        return any(path.resolve().is_relative_to(named) for named in self._named)

    def test_files(self) -> list[Path]:
        """Anywhere in the project, since another job may run the tests that `testpaths` leaves out."""
        return [folder / name for folder, names in self._walk(".") for name in names if self.is_test_file(name)]

    def is_test_file(self, name: str) -> bool:
        return any(fnmatch(name, pattern) for pattern in self._config.getini("python_files"))

    def folders_with(self, name: str) -> set[Path]:
        """Among those where pytest looks for tests."""
        tops = self._config.getini("testpaths") or ["."]
        return {folder for top in tops for folder, names in self._walk(top) if name in names}

    def _walk(self, top: str) -> Iterator[tuple[Path, list[str]]]:
        skipped = (*self._config.getini("norecursedirs"), "__*__", "site-packages")
        for folder, folders, names in os.walk(self._root / top):
            yield Path(folder), [*folders, *names]
            folders[:] = [name for name in folders if not any(fnmatch(name, pattern) for pattern in skipped)]

    @cached_property
    def _named(self) -> list[Path]:
        return [(self._config.invocation_params.dir / argument).resolve() for argument in self._config.args]
