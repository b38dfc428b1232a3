"""What this run of pytest was asked to do."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from msgspec import Struct

from agentreplay.app import settings
from agentreplay.app.settings import Settings
from agentreplay.plugin.paths import Paths
from agentreplay.session.result import ProbeMode


class Invocation(Struct, frozen=True, kw_only=True):
    """The command line's options, with the rootdir's settings."""

    settings: Settings
    paths: Paths
    everything: bool
    """Every test is checked, not only those that are marked, use the fixture or have a cassette."""
    record: Literal["missing", "all"] | None
    update: bool
    probe: ProbeMode
    _by_folder: dict[Path, Settings] = {}

    def settings_for(self, folder: Path) -> Settings:
        """For the tests in a folder. In a monorepo they need not be the rootdir's."""
        if folder not in self._by_folder:
            self._by_folder[folder] = settings.load(folder, self.settings)
        return self._by_folder[folder]
