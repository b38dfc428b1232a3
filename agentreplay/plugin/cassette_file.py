"""A test's cassette on disk, and what to tell the user to do about it."""

from __future__ import annotations

import os
import shlex

import pytest

from agentreplay.plugin.orphans.renames import likely_old_cassette
from agentreplay.plugin.paths import Paths, names_within_module
from agentreplay.session.session import Session
from agentreplay.storage import cassettes, files


class CassetteFile:
    """It need not exist yet. `name` is the marker's `cassette` argument."""

    def __init__(self, item: pytest.Item, name: str | None, paths: Paths) -> None:
        self._item, self._given_name, self._paths = item, name, paths
        self.path = paths.cassette(item, name)

    @property
    def name(self) -> str:
        return self._paths.show(self.path)

    @property
    def from_newer_release(self) -> bool:
        return cassettes.is_newer(self.path)

    def save(self, session: Session) -> bool:
        """Returns whether there is a new cassette."""
        item, paths, secrets = self._item, self._paths, session.secrets

        def write(cassette: cassettes.Cassette) -> None:
            self.path = paths.cassette(item, self._given_name, secret=secrets.hide(cassette.test) != cassette.test)
            files.replace(self.path, cassettes.dumps(cassette, secrets.redactor))

        return session.save(paths.test_name(item, paths.base(item.path)), write)

    def advice(self) -> str:
        """How to record the test, or to get its cassette back after a rename."""
        exists, item = self.path.exists(), self._item
        module = os.path.relpath(item.path, item.config.invocation_params.dir)
        test = shlex.quote("::".join([module, *names_within_module(item)]))
        command = f"record it{' again' * exists}:\npytest --agent-replay-record={'all' if exists else 'missing'} {test}"
        if not exists and (old := likely_old_cassette(item, self.path, self._paths)):
            move = shlex.join(["git", "mv", self._paths.show(old), self.name])
            return f"if the test was renamed, move its old cassette:\n{move}\notherwise {command}"
        return command
