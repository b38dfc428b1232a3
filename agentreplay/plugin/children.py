"""Model calls made in a fork or a `multiprocessing` worker, where the test's cassette and checks are out of reach.

The child stops the call, leaves a note in a folder and signals the parent. So the test fails at once and by name, even
if it is waiting for a result that the child will never send.
"""

from __future__ import annotations

import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from agentreplay.intercept.clients import CLIENTS
from agentreplay.intercept.patches import Patches
from agentreplay.intercept.raw import RawRequest, address
from agentreplay.intercept.router import Router
from agentreplay.plugin.guard import is_listed, is_model_call, on_model_path, shown
from agentreplay.plugin.parcels import pack, unpack

IN_A_CHILD = "it was made in a child process, such as a `multiprocessing` worker"
WAY_OUT = "make the call in a thread, or point the worker's client at `agent_replay.base_url`"


class Note(Struct, frozen=True):
    """A child's word about its first model call."""

    starter: str
    """The test that started the child."""
    url: str
    blocked: bool
    """False if a mock or a fake server answered."""


class ChildGuard(Struct):
    """Listens in the child."""

    folder: str
    parent: int | None
    """The process to signal."""
    starter: str
    reachable: tuple[str, ...]
    relays: set[str]
    reported: bool = False

    def needs_body(self, raw: RawRequest) -> bool:
        return on_model_path(raw)

    def route(self, raw: RawRequest) -> None:
        if is_listed(*address(raw.url), self.reachable):
            self.watch(raw)
        elif is_model_call(raw):
            self._report(raw, blocked=True)
            # An ordinary exception, because a pool hangs when any other kind kills its worker.
            raise RuntimeError(f"agentreplay blocked a model call in a child process; {WAY_OUT}")

    def watch(self, raw: RawRequest) -> None:
        if is_model_call(raw):
            self._report(raw, blocked=False)

    def connecting(self, host: str, port: int) -> None:
        pass

    def bypassed(self, method: str, host: str, port: int, path: str, *, watched: bool) -> None:
        pass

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
    """Travels with the data that prepares a spawned child. Unpickling it there hooks the child's clients."""

    def __init__(self, guard: ChildGuard) -> None:
        self._guard = guard

    def __reduce__(self) -> tuple[Any, ...]:
        return _guard_this_process, (self._guard,)


def _guard_this_process(guard: ChildGuard) -> None:
    router = Router()
    router.listener, router.relays = guard, guard.relays  # type: ignore[assignment]
    for client in CLIENTS:
        client.install(router, Patches())


class Children:
    """The parent's side."""

    def __init__(
        self,
        router: Router,
        patches: Patches,
        terms: Callable[[], tuple[str, tuple[str, ...]] | None],
        on_signal: Callable[[], None],
    ) -> None:
        """`terms` gives the running test and the hosts that it may reach, or None if it may go live."""
        self._router, self._terms, self._on_signal = router, terms, on_signal
        self._folder: str | None = None
        self._signalled: int | None = None
        self._forking: ChildGuard | None = None
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._before_fork, after_in_child=self._after_fork)
        patches.when_imported(
            "multiprocessing.spawn", lambda spawn: patches.wrap(spawn, "get_preparation_data", self._preparing)
        )

    def notes(self) -> Iterator[Note]:
        for path in sorted(Path(self._folder).glob("*.json")) if self._folder else ():
            with suppress(FileNotFoundError):  # the signal's handler took it meanwhile
                note = unpack(path.read_text(), Note)
                path.unlink()
                yield note

    def close(self) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _guard(self) -> ChildGuard | None:
        if isinstance(self._router.listener, ChildGuard):  # a child's child
            return self._router.listener
        if (terms := self._terms()) is None:
            return None
        self._folder = self._folder or tempfile.mkdtemp(prefix="agentreplay-")
        free = hasattr(signal, "SIGUSR2") and signal.getsignal(signal.SIGUSR2) is signal.SIG_DFL
        if free and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGUSR2, lambda *_: self._on_signal())
            self._signalled = os.getpid()
        return ChildGuard(self._folder, self._signalled, *terms, self._router.relays)

    def _before_fork(self) -> None:
        self._forking = self._guard()

    def _after_fork(self) -> None:
        if self._forking:
            self._router.listener, self._router.divert = self._forking, lambda: None  # type: ignore[assignment]

    def _preparing(self, prepare: Callable[[str], dict[str, Any]]) -> Callable[[str], dict[str, Any]]:
        def prepared(name: str) -> dict[str, Any]:
            guard = self._guard()
            return prepare(name) | ({"agentreplay": _InSpawnedChild(guard)} if guard else {})

        return prepared
