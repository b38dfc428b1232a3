"""Model calls made in a fork or a `multiprocessing` worker, where the test's cassette and checks are out of reach.

The child stops the call, leaves a note in a folder and signals the parent. So the test fails at once and by name, even
if it is waiting for a result that the child will never send.
"""

from __future__ import annotations

import os
import shutil
import signal
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec import Struct

from agentreplay.core.rules.unchecked import CASSETTE_MISSING, UNREADABLE_REQUEST
from agentreplay.intercept.clients import CLIENTS
from agentreplay.intercept.patches import Patches
from agentreplay.intercept.raw import RawRequest, address
from agentreplay.intercept.router import Blocked, Listener, Router
from agentreplay.intercept.threads import Threads
from agentreplay.session.guards.guard import Guard
from agentreplay.session.guards.interrupts import Interrupts
from agentreplay.session.hosts import matches, shown
from agentreplay.session.ipc import pack, unpack
from agentreplay.session.recognition import is_model_call, on_model_path

_IN_A_CHILD = "it was made in a child process, such as a `multiprocessing` worker"
_WAY_OUT = "make the call in a thread, or point the worker's client at `agent_replay.base_url`"


class Note(Struct, frozen=True):
    """What a child tells its parent about its first model call."""

    starter: str
    """The test that started the child."""
    url: str
    blocked: bool
    """False if a mock or a fake server answered."""


@dataclass
class ChildGuard(Listener):
    """The listener in a child process."""

    folder: str
    parent: int | None
    """The process to signal."""
    starter: str
    reachable: tuple[str, ...]
    """Patterns for the hosts that a model call may go to."""
    relays: set[str]
    reported: bool = False

    def needs_body(self, raw: RawRequest) -> bool:
        return on_model_path(raw)

    def route(self, raw: RawRequest) -> None:
        if matches(*address(raw.url), self.reachable):
            self.watch(raw)
        elif is_model_call(raw):
            self._report(raw, blocked=True)
            # An ordinary exception, because a pool hangs when any other kind kills its worker.
            raise RuntimeError(f"agentreplay blocked a model call in a child process; {_WAY_OUT}")

    def watch(self, raw: RawRequest) -> None:
        if is_model_call(raw):
            self._report(raw, blocked=False)

    def _report(self, raw: RawRequest, *, blocked: bool) -> None:
        if self.reported:
            return
        self.reported = True
        draft = Path(self.folder, str(os.getpid()))
        with suppress(OSError):  # the run is over
            draft.write_text(pack(Note(self.starter, shown(raw.url), blocked)))
            draft.rename(draft.with_suffix(".json"))
            if blocked and self.parent:
                os.kill(self.parent, signal.SIGUSR2)


class _InSpawnedChild:
    """Added to the data that prepares a spawned child. Unpickling it there hooks the child's clients."""

    def __init__(self, guard: ChildGuard) -> None:
        self._guard = guard

    def __reduce__(self) -> tuple[Any, ...]:
        return _guard_this_process, (self._guard,)


def _guard_this_process(guard: ChildGuard) -> None:
    router = Router()
    router.listener, router.relays = guard, guard.relays
    for client in CLIENTS:
        client.install(router, Patches())


class Children:
    """The parent's side: gives each new child a guard, and turns the children's notes into incidents."""

    def __init__(self, router: Router, patches: Patches, threads: Threads, guard: Callable[[], Guard]) -> None:
        """`guard` gives the one whose hosts and incidents apply at the moment."""
        self._router, self._threads, self._parents_guard = router, threads, guard
        self._failed_tests: set[str] = set()
        self.interrupts = Interrupts(self.read_notes)
        self._folder: str | None = None
        self._forking: ChildGuard | None = None
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._before_fork, after_in_child=self._after_fork)
        patches.when_imported(
            "multiprocessing.spawn", lambda spawn: patches.wrap(spawn, "get_preparation_data", self._preparing)
        )

    def read_notes(self) -> Blocked | None:
        """Returns what to raise, if a child has blocked a call."""
        incidents, blocked = self._parents_guard().incidents, None
        for note in self._take_notes():
            message = f"a model call to {note.url} was {'blocked' if note.blocked else 'not checked'}: {_IN_A_CHILD}"
            if not note.blocked:
                incidents.note_unchecked(UNREADABLE_REQUEST.finding(message, help=_WAY_OUT))
            elif note.starter not in self._failed_tests:  # the other workers of one pool say the same
                blocked = incidents.block(CASSETTE_MISSING.finding(message, help=_WAY_OUT))
                self._failed_tests |= {note.starter} - {self._threads.run.name}
        return blocked

    def close(self) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _take_notes(self) -> Iterator[Note]:
        for path in sorted(Path(self._folder).glob("*.json")) if self._folder else ():
            with suppress(FileNotFoundError):  # the signal's handler took it meanwhile
                note = unpack(path.read_text(), Note)
                path.unlink()
                yield note

    def _new_guard(self) -> ChildGuard | None:
        """None while a test runs that is left alone, whose children may go live too."""
        if isinstance(self._router.listener, ChildGuard):  # a child's child
            return self._router.listener
        if (starter := self._threads.current) is None:
            return None
        self._folder = self._folder or tempfile.mkdtemp(prefix="agentreplay-")
        reachable = self._parents_guard().hosts.patterns()
        return ChildGuard(self._folder, self.interrupts.process, starter.name, reachable, self._router.relays)

    def _before_fork(self) -> None:
        self._forking = self._new_guard()

    def _after_fork(self) -> None:
        if self._forking:
            self._router.listener, self._router.divert = self._forking, lambda: None

    def _preparing(self, prepare: Callable[[str], dict[str, Any]]) -> Callable[[str], dict[str, Any]]:
        def prepared(name: str) -> dict[str, Any]:
            guard = self._new_guard()
            return prepare(name) | ({"agentreplay": _InSpawnedChild(guard)} if guard else {})

        return prepared
