"""Model calls made after their test, or the whole run, has ended."""

from __future__ import annotations

import os
import threading

from agentreplay.intercept.credentials import environment
from agentreplay.intercept.threads import Threads
from agentreplay.session.guards.guard import Guard, LateGuard


class LateCalls:
    """Keeps a late call from going live, and from being taken for a call of the test that is running by then."""

    def __init__(self, threads: Threads, outside_tests: Guard) -> None:
        self._threads, self._outside = threads, outside_tests
        self._exiting = False

    def guard(self) -> Guard | None:
        """For the calling thread, if what it works for has ended."""
        owner = self._threads.run if self._exiting else self._threads.owner()
        return LateGuard(self._outside.hosts, self._outside.incidents, owner.name) if owner and owner.ended else None

    def end_run(self) -> None:
        """From now on the run's threads are late, and so is every call once the interpreter starts to exit."""
        self._threads.run.ended = True
        # Unlike an `atexit` hook, this is called before Python waits for the threads that are left.
        threading._register_atexit(self._at_exit)  # type: ignore[attr-defined]

    def _at_exit(self) -> None:
        self._exiting = True
        os.environ.update(environment.model_keys())
