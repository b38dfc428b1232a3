"""Stopping a test that waits for a thread or a process which a blocked call has ended."""

from __future__ import annotations

import _thread
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from agentreplay.intercept.router import Blocked

# Seconds. Most tests fail by themselves within them, and a pool that is torn down while a worker answers can deadlock.
_GRACE = 1


class Interrupts:
    """Raises `Blocked` in the user's code on a signal. That needs `SIGUSR2` to exist, and to be otherwise unused."""

    def __init__(self, from_children: Callable[[], Blocked | None]) -> None:
        self.process: int | None = None
        """The one to signal, once it listens."""
        self._from_children = from_children
        self._from_thread: Blocked | None = None
        self._period: object = None
        self._overdue = False

    @contextmanager
    def allowed(self) -> Iterator[None]:
        """Around the user's code."""
        free = hasattr(signal, "SIGUSR2") and signal.getsignal(signal.SIGUSR2) is signal.SIG_DFL
        if free and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGUSR2, self._on_signal)
            self.process = os.getpid()
        self._period, self._overdue, self._from_thread = object(), False, None
        try:
            yield
        finally:
            self._period = None
            self._from_children()

    def from_thread(self, blocked: Blocked) -> None:
        self._from_thread = blocked
        self._begin_grace()

    def _on_signal(self, *_: object) -> None:
        if not self._overdue:
            self._begin_grace()
        elif self._period:
            blocked = self._from_children() or self._from_thread
            self._overdue, self._from_thread = False, None
            if blocked:
                raise blocked

    def _begin_grace(self) -> None:
        if self._period:
            _thread.start_new_thread(self._after_grace, (self._period,))  # `threading` takes locks, unsafe in a handler

    def _after_grace(self, period: object) -> None:
        threading.Event().wait(_GRACE)
        if self._period is period and self.process and signal.getsignal(signal.SIGUSR2) == self._on_signal:
            self._overdue = True
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGUSR2)
