"""Which test a thread works for, so that a call made after its test has ended is not taken for the next test's.

A thread works for the test that started it. That changes when it is handed new work through a pool, a queue or an
event loop, since a worker that one test happened to start serves the later ones too.
"""

from __future__ import annotations

import queue
import socket
import sys
import threading
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from agentreplay.intercept.patches import Patches


class Owner:
    """What a thread works for: a test, or the whole run."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.ended = False


class Threads:
    """Tracks the owner of each thread, event loop and queue."""

    def __init__(self, patches: Patches) -> None:
        self.run = Owner("the run")
        """Owns the threads that no test started, and those that serve a socket. They work for any running test."""
        self.current: Owner | None = None
        """What the thread that runs pytest works for. None while it runs a test that is left alone."""
        self._main = threading.current_thread()
        self._owners: WeakKeyDictionary[object, Owner] = WeakKeyDictionary()  # of threads, event loops and queues
        patches.wrap(threading.Thread, "start", self._giving_owner)
        patches.wrap(queue.Queue, "put", self._giving_owner)
        patches.wrap(queue.Queue, "get", self._taking_queues_owner)
        patches.wrap(socket.socket, "accept", self._serving)
        patches.when_imported(
            "asyncio", lambda asyncio: patches.wrap(asyncio.BaseEventLoop, "call_soon_threadsafe", self._waking)
        )
        patches.when_imported(
            "concurrent.futures.thread",
            lambda pools: patches.wrap(pools.ThreadPoolExecutor, "submit", self._submitting),
        )

    def owner(self) -> Owner | None:
        """Of the calling thread."""
        thread = threading.current_thread()
        if thread is self._main:
            return self.current
        return self._owners.get(_worker()) or self._owners.get(thread)

    def _assign(self, holder: object, owner: Owner | None) -> None:
        if owner:
            self._owners[holder] = owner
        else:
            self._owners.pop(holder, None)

    def _giving_owner(self, method: Callable[..., Any]) -> Callable[..., Any]:
        def given(receiver: object, *arguments: Any, **options: Any) -> Any:
            self._assign(receiver, self.owner())
            return method(receiver, *arguments, **options)

        return given

    def _taking_queues_owner(self, get: Callable[..., Any]) -> Callable[..., Any]:
        def got(source: object, *arguments: Any, **options: Any) -> Any:
            work = get(source, *arguments, **options)
            # A LIFO queue holds resources such as connections, and not work.
            if (owner := self.owner()) and owner.ended and not isinstance(source, queue.LifoQueue):
                self._assign(_worker(), self._owners.get(source))
            return work

        return got

    def _serving(self, accept: Callable[..., Any]) -> Callable[..., Any]:
        def accepted(server: socket.socket) -> Any:
            connection = accept(server)
            self._assign(_worker(), None if self.run.ended else self.run)
            return connection

        return accepted

    def _waking(self, call_soon: Callable[..., Any]) -> Callable[..., Any]:
        def woken(loop: object, *arguments: Any, **options: Any) -> Any:
            owner = self.owner()
            if not (owner and owner.ended) and (self._owners.get(loop) is not self.run or self.run.ended):
                self._assign(loop, owner)
            return call_soon(loop, *arguments, **options)

        return woken

    def _submitting(self, submit: Callable[..., Any]) -> Callable[..., Any]:
        def submitted(pool: object, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
            owner = self.owner()

            def work() -> Any:
                self._assign(threading.current_thread(), owner)
                return function(*arguments, **options)

            return submit(pool, work)

        return submitted


def _worker() -> object:
    """The running event loop, which is handed work as a whole, or else the thread."""
    asyncio = sys.modules.get("asyncio.events")
    return (asyncio and asyncio._get_running_loop()) or threading.current_thread()
