"""A test's cassette on disk, and what to tell the user to do about it."""

from __future__ import annotations

import os
import shlex

import pytest

from agentreplay import providers
from agentreplay.core.errors import InputError
from agentreplay.core.rules.unchecked import FILE_UNUSABLE, NOTHING_CHECKED
from agentreplay.plugin import orphans
from agentreplay.plugin.locations import Locations, names_within_module
from agentreplay.plugin.traffic import Recording, Replay
from agentreplay.storage import cassettes, files


class CassetteFile:
    def __init__(self, item: pytest.Item, name: str | None, locations: Locations) -> None:
        self._item, self._given_name, self._locations = item, name, locations
        self.path = locations.cassette(item, name)

    @property
    def name(self) -> str:
        return self._locations.show(self.path)

    @property
    def from_newer_release(self) -> bool:
        return cassettes.is_newer(self.path)

    def load(self, traffic: Replay) -> None:
        try:
            cassette = cassettes.load(self.path, self.name, traffic.pieces)
            traffic.begin(cassette.exchanges)
            traffic.clock.instant = cassette.recorded_at.timestamp()
        except InputError as error:
            message = str(error) if str(error).startswith(self.name) else f"{self.name}: {error}"
            help_ = "" if self.from_newer_release else f"restore it from version control, or {self.advice()}"
            traffic.obstacles.append(FILE_UNUSABLE.finding(message, help=help_))
            traffic.begin([])

    def save(self, traffic: Recording) -> bool:
        """Returns whether there is a new cassette."""
        cassette = traffic.cassette(self._locations.test_name(self._item, self._locations.base(self._item.path)))
        if not any(providers.calls_model(e.request) and not e.failed for e in cassette.exchanges):
            help_ = "check the key and record again; test the handling of errors alone with a mock transport"
            traffic.obstacles.append(
                NOTHING_CHECKED.finding("nothing was recorded: every model call failed", help=help_)
            )
            return False
        secret = traffic.secrets.hide(cassette.test) != cassette.test
        self.path = self._locations.cassette(self._item, self._given_name, secret=secret)
        try:
            files.replace(self.path, cassettes.dumps(cassette, traffic.secrets.redactor))
        except InputError as error:
            traffic.obstacles.append(FILE_UNUSABLE.finding(str(error), help=self.advice()))
            return False
        return True

    def advice(self) -> str:
        exists, item = self.path.exists(), self._item
        module = os.path.relpath(item.path, item.config.invocation_params.dir)
        test = shlex.quote("::".join([module, *names_within_module(item)]))
        command = f"record it{' again' * exists}:\npytest --agent-replay-record={'all' if exists else 'missing'} {test}"
        if not exists and (old := orphans.likely_old_cassette(item, self.path, self._locations)):
            move = shlex.join(["git", "mv", self._locations.show(old), self.name])
            return f"if the test was renamed, move its old cassette:\n{move}\notherwise {command}"
        return command
