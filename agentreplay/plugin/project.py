"""What this run of pytest was asked to do."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from msgspec import Struct, structs

from agentreplay.app import settings
from agentreplay.app.settings import Settings
from agentreplay.plugin.locations import Locations


class Project(Struct, frozen=True, kw_only=True):
    settings: Settings
    locations: Locations
    everything: bool
    """Every test is checked, not only those that are marked, use the fixture or have a cassette."""
    record: Literal["missing", "all"] | None
    update: bool
    probe: Literal["auto", "always", "never"]
    _by_folder: dict[Path, Project] = {}

    def of(self, folder: Path) -> Project:
        """With the settings for the tests in a folder, which in a monorepo need not be the rootdir's."""
        if folder not in self._by_folder:
            self._by_folder[folder] = structs.replace(self, settings=settings.load(folder, self.settings))
        return self._by_folder[folder]
