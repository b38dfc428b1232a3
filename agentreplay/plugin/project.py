"""What this run of pytest was asked to do."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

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
