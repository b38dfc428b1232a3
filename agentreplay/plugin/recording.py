"""`--agent-replay-record`: which responder a test or a fixture gets, and running a test again to record what is new."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from agentreplay.plugin.cassette_file import CassetteFile
from agentreplay.session.hosts import Hosts
from agentreplay.session.log import RequestLog
from agentreplay.session.replay import Replay
from agentreplay.session.responder import Live, Responder, Watch
from agentreplay.session.top_up import TopUp

Recording = Literal["nothing", "new calls", "everything"]


class Recordings:
    """Of the tests that share a cassette, the first records it and the others replay it."""

    def __init__(self, option: str | None) -> None:
        self._option = option
        self._first_to_use: dict[Path, object] = {}

    def due(self, cassette: CassetteFile, user: object) -> Recording:
        """The most that may be recorded. New calls are, only once a replay has shown that there are some."""
        if not self._option:
            return "nothing"
        first = self._first_to_use.setdefault(cassette.path, user) is user
        if not cassette.path.exists():
            return "everything"
        if not first or cassette.from_newer_release:
            return "nothing"
        return "everything" if self._option == "all" else "new calls"


def responder_for(cassette: CassetteFile, recording: Recording, hosts: Hosts, log: RequestLog, root: Path) -> Responder:
    if recording == "everything":
        return Live(cassette.advice, root)
    if not cassette.path.exists():
        return Watch(cassette.advice, hosts)
    replay = Replay(cassette.advice, hosts, root, log, cassette.path, cassette.name)
    return replay if recording == "nothing" or replay.failure else TopUp(cassette.advice, root, replay)
