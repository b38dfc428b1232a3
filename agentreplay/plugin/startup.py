"""Waking the plugin: reading the settings and registering the parts that this process needs."""

from __future__ import annotations

import os
import threading
from pathlib import Path
from typing import Any

import pytest

from agentreplay.app import settings
from agentreplay.core.errors import InputError
from agentreplay.intercept.router import Blocked
from agentreplay.plugin import PROBE_VARIABLE, asked_for
from agentreplay.plugin.controller import Controller
from agentreplay.plugin.credentials import Credentials
from agentreplay.plugin.hooks import Hooks
from agentreplay.plugin.invocation import Invocation
from agentreplay.plugin.paths import Paths
from agentreplay.plugin.recording import Recordings
from agentreplay.plugin.wide_fixtures import WideFixtures
from agentreplay.session.dispatcher import Dispatcher

_MAX_TURNS = 10_000


class _BlockedCall(pytest.fail.Exception, Blocked):  # type: ignore[misc,name-defined]
    """It is a pytest failure too, so pytest caches it as a wide fixture's result and fails each test that uses that."""

    def __init__(self, message: str) -> None:
        pytest.fail.Exception.__init__(self, message, pytrace=False)


class _BlockedInPool(Blocked, Exception):
    """A `multiprocessing` thread pool passes on ordinary exceptions. Any other kind ends a worker for good."""


def _blocked(message: str) -> Blocked:
    in_pool = type(threading.current_thread()).__module__ == "multiprocessing.dummy"
    return _BlockedInPool(message) if in_pool else _BlockedCall(message)


def start(config: pytest.Config, options: Any) -> None:
    try:
        _register(config, options, os.environ.pop(PROBE_VARIABLE, None))  # so a pytest that a test starts is no probe
    except InputError as error:
        raise pytest.UsageError(f"agentreplay: {error}") from None


def _register(config: pytest.Config, options: Any, job: str | None) -> None:
    register, paths = config.pluginmanager.register, Paths(config)
    if config.inipath:
        settings.refuse_misplaced(config.inipath)
    if (reason := options.agent_replay_accept) is not None and not reason.strip():
        raise InputError("--agent-replay-accept needs a reason, which is stored with each finding")
    if (turns := options.agent_replay_stretch) is not None and not 0 < turns <= _MAX_TURNS:
        raise InputError(f"--agent-replay-stretch takes from 1 to {_MAX_TURNS:,} turns")
    if options.agent_replay_fake and options.agent_replay_record:
        raise InputError("--agent-replay-fake answers the calls that --agent-replay-record would record; give one")
    invocation = Invocation(
        settings=settings.load(config.rootpath),
        paths=paths,
        everything=bool(job) or asked_for(options),
        record=None if job else options.agent_replay_record,
        update=not job and bool(reason or getattr(options, "update_snapshots", False)),
        accept=reason.strip() if reason and not job else "",
        fake=options.agent_replay_fake,
        stretch=0 if job else turns or 0,
        prune=options.agent_replay_prune,
        probe="never" if job else options.agent_replay_probe,
    )
    dispatcher = Dispatcher(invocation.settings, paths.root, _blocked, everything=invocation.everything)
    config.add_cleanup(dispatcher.close)
    register(Credentials(config, invocation), "agentreplay-credentials")
    probe, recordings = None, Recordings(invocation.record)
    if job:
        from agentreplay.probe.child import ProbeChild

        probe = ProbeChild(config, Path(job), paths, dispatcher.patches)
    fixtures = WideFixtures(invocation, dispatcher, recordings, probe)
    register(fixtures, "agentreplay-fixtures")
    register(Hooks(config, invocation, dispatcher, recordings, fixtures, probe), "agentreplay-hooks")
    if probe:
        register(probe, "agentreplay-probe")
    else:
        register(Controller(config, invocation, dispatcher, fixtures.results, options), "agentreplay-controller")
