"""A test's or a fixture's cassette on disk, and what to tell the user to do about it."""

from __future__ import annotations

import os
import shlex
from abc import ABC, abstractmethod
from pathlib import Path

import pytest

from agentreplay.plugin.orphans.renames import likely_old_cassette
from agentreplay.plugin.paths import Paths, names_within_module
from agentreplay.session.session import Session
from agentreplay.storage import cassettes, files

_FAKE = "or let the fake model answer, with no key: pytest --agent-replay-fake"


class CassetteFile(ABC):
    """It need not exist yet."""

    def __init__(self, path: Path, module: Path, paths: Paths) -> None:
        self.path, self.module, self._paths = path, module, paths

    @property
    @abstractmethod
    def title(self) -> str:
        """Whose it is, as the file says."""

    @property
    def name(self) -> str:
        return self._paths.show(self.path)

    @property
    def from_newer_release(self) -> bool:
        return cassettes.is_newer(self.path)

    def save(self, session: Session) -> bool:
        """Returns whether there is a new cassette."""

        def write(cassette: cassettes.Cassette) -> None:
            self.path = self._place(secret=session.secrets.hide(cassette.test) != cassette.test)
            files.replace(self.path, cassettes.dumps(cassette, session.secrets.redactor))

        return session.save(self.title, write)

    def advice(self, *, whole: bool = False) -> str:
        """How to get the responses that it lacks."""
        if whole:
            return f"record it again:\n{self._command('all')}"
        return f"record {'what is new' if self.path.exists() else 'it'}:\n{self._command('missing')}\n{_FAKE}"

    def _command(self, mode: str) -> str:
        return f"pytest --agent-replay-record={mode}"

    def _place(self, *, secret: bool) -> Path:
        """Where a new one goes. `secret` if its title holds one."""
        return self.path


class FixtureCassette(CassetteFile):
    def __init__(self, module: Path, name: str, paths: Paths) -> None:
        super().__init__(paths.fixture_cassette(module, name), module, paths)
        self._fixture = name
        self.run_name = f"{paths.show(module)}::{name} (fixture)"

    @property
    def title(self) -> str:
        return f"fixture {self._fixture} of {self.module.relative_to(self._paths.base(self.module)).as_posix()}"


class ItemCassette(CassetteFile):
    """`name` is the mark's `cassette` argument."""

    def __init__(self, item: pytest.Item, name: str | None, paths: Paths) -> None:
        super().__init__(paths.cassette(item, name), item.path, paths)
        self._item, self._given_name = item, name

    @property
    def title(self) -> str:
        return self._paths.names_in_project(self._item)[0]

    def advice(self, *, whole: bool = False) -> str:
        """Or how to get its cassette back after a rename."""
        usual = super().advice(whole=whole)
        if not self.path.exists() and (old := likely_old_cassette(self._item, self.path, self._paths)):
            move = shlex.join(["git", "mv", self._paths.show(old), self.name])
            return f"if the test was renamed, move its old cassette:\n{move}\notherwise {usual}"
        return usual

    def _command(self, mode: str) -> str:
        module = os.path.relpath(self._item.path, self._item.config.invocation_params.dir)
        return f"{super()._command(mode)} {shlex.quote('::'.join([module, *names_within_module(self._item)]))}"

    def _place(self, *, secret: bool) -> Path:
        return self._paths.cassette(self._item, self._given_name, secret=secret)
