"""Stopping a test that waits for a thread or a process which a blocked call has ended."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from agentreplay.intercept.router import Blocked


class Interrupts:
    """Raises `Blocked` in the user's code on a signal. That needs `SIGUSR2` to exist, and to be otherwise unused."""

    def __init__(self, from_children: Callable[[], Blocked | None]) -> None:
        self.process: int | None = None
        """The one to signal, once it listens."""
        self._from_children = from_children
        self._from_thread: Blocked | None = None
        self._allowed = False

    @contextmanager
    def allowed(self) -> Iterator[None]:
        """Around the user's code."""
        free = hasattr(signal, "SIGUSR2") and signal.getsignal(signal.SIGUSR2) is signal.SIG_DFL
        if free and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGUSR2, self._on_signal)
            self.process = os.getpid()
        self._allowed, self._from_thread = True, None
        try:
            yield
        finally:
            self._allowed = False
            self._from_children()

    def from_thread(self, blocked: Blocked) -> None:
        if self.process and signal.getsignal(signal.SIGUSR2) == self._on_signal:
            self._from_thread = blocked
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGUSR2)

    def _on_signal(self, *_: object) -> None:
        if self._allowed and (blocked := self._from_children() or self._from_thread):
            raise blocked
