"""Waking the plugin: reading the settings and registering the parts that this process needs."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import pytest

from agentreplay.app import settings
from agentreplay.core.errors import InputError
from agentreplay.plugin import PROBE_VARIABLE, asked_for
from agentreplay.plugin.controller import Controller
from agentreplay.plugin.locations import Locations
from agentreplay.plugin.project import Project
from agentreplay.plugin.runner import Runner


def start(config: pytest.Config, options: Any) -> None:
    job = os.environ.pop(PROBE_VARIABLE, None)  # so that a pytest which a test starts is no probe
    try:
        project = Project(
            settings=settings.load(config.rootpath),
            locations=Locations(config),
            everything=bool(job) or asked_for(options),
            record=None if job else options.agent_replay_record,
            update=not job and getattr(options, "update_snapshots", False),
            probe="never" if job else options.agent_replay_probe,
        )
        runner = Runner(config, project)
        config.pluginmanager.register(runner, "agentreplay-runner")
        if job:
            from agentreplay.plugin.probed import Probed

            config.pluginmanager.register(Probed(config, runner, Path(job)), "agentreplay-probed")
        else:
            config.pluginmanager.register(Controller(config, project, options), "agentreplay-controller")
    except InputError as error:
        raise pytest.UsageError(f"agentreplay: {error}") from None
