"""What this run of pytest was asked to do."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from msgspec import Struct

from agentreplay.app import settings
from agentreplay.app.settings import Settings
from agentreplay.core.accepted import Acceptance, Accepted
from agentreplay.core.errors import InputError
from agentreplay.core.rules.unchecked import FILE_UNUSABLE
from agentreplay.plugin.paths import Paths
from agentreplay.session.result import PendingResult
from agentreplay.session.snapshot_check import ProbeMode
from agentreplay.storage import accepted
from agentreplay.storage.layers import LayerFolder


class Invocation(Struct, frozen=True, kw_only=True):
    """The command line's options, with the rootdir's settings."""

    settings: Settings
    paths: Paths
    everything: bool
    """Every test is checked, not only those that are marked, use the fixture or have a cassette."""
    record: Literal["missing", "all"] | None
    update: bool
    accept: str
    """The reason for which today's findings are accepted, if they are."""
    prune: bool
    fake: bool
    stretch: int
    probe: ProbeMode
    _by_folder: dict[Path, Settings] = {}
    _accepted: dict[Path, dict[str, list[Accepted]]] = {}
    _layers: dict[Path, LayerFolder] = {}

    def settings_for(self, folder: Path) -> Settings:
        """For the tests in a folder. In a monorepo they need not be the rootdir's."""
        if folder not in self._by_folder:
            self._by_folder[folder] = settings.load(folder, self.settings)
        return self._by_folder[folder]

    def accepted_in(self, file: Path) -> dict[str, list[Accepted]]:
        """By test, as they were when the run began."""
        if file not in self._accepted:
            self._accepted[file] = accepted.load(file, self.paths.show(file))
        return self._accepted[file]

    def give_acceptance(self, result: PendingResult, module: Path, names: list[str]) -> None:
        """Tells a result what its project has accepted under one of `names`. New entries go under the first."""
        file = self.paths.base(module) / accepted.NAME
        try:
            known = self.accepted_in(file)
        except InputError as error:
            result.add(FILE_UNUSABLE.finding(str(error), help="correct it, or restore it from version control"))
            return
        name = next((name for name in names if name in known), names[0])
        result.acceptance, result.accepted_under = Acceptance(known.get(name, ()), self.accept), (str(file), name)

    def layers_in(self, folder: Path) -> LayerFolder:
        if folder not in self._layers:
            self._layers[folder] = LayerFolder(folder, self.paths.show)
        return self._layers[folder]
