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

from agentreplay.intercept.patches import Patches
from agentreplay.intercept.router import Blocked

_OWNER = "_agentreplay_owner"  # an attribute of threads, event loops and queues, which need not be hashable


class Owner:
    """What a thread works for: a test, or the whole run."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.ended = False


class Threads:
    """Tracks the owner of each thread, event loop and queue."""

    def __init__(self, patches: Patches, on_blocked: Callable[[Blocked], None]) -> None:
        """`on_blocked` is called in a thread that a blocked call is about to end."""
        self._on_blocked = on_blocked
        self.run = Owner("the run")
        """Owns the threads that no test started, and those that serve a socket. They work for any running test."""
        self.current: Owner | None = None
        """What the thread that runs pytest works for. None while it runs a test that is left alone."""
        self._main = threading.current_thread()
        patches.wrap(threading.Thread, "start", self._starting)
        # The built-in class cannot be patched, so it is replaced with a subclass.
        patches.set(queue, "SimpleQueue", type("SimpleQueue", (queue.SimpleQueue,), {"__module__": "queue"}))
        patches.wrap(queue.SimpleQueue, "put_nowait", self._giving_owner)
        patches.wrap(queue.SimpleQueue, "get_nowait", self._taking_queues_owner)
        for kind in (queue.Queue, queue.SimpleQueue):
            patches.wrap(kind, "put", self._giving_owner)
            patches.wrap(kind, "get", self._taking_queues_owner)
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
        return _owner_of(_worker()) or _owner_of(thread)

    def _starting(self, start: Callable[[threading.Thread], None]) -> Callable[[threading.Thread], None]:
        def started(thread: threading.Thread) -> None:
            run = thread.run

            def run_and_tell() -> None:
                vars(thread).pop("run", None)  # so that the thread is freed without the garbage collector
                try:
                    run()
                except Blocked as blocked:
                    self._on_blocked(blocked)
                    raise

            _assign(thread, self.owner())
            vars(thread)["run"] = run_and_tell
            start(thread)

        return started

    def _giving_owner(self, method: Callable[..., Any]) -> Callable[..., Any]:
        def given(receiver: object, *arguments: Any, **options: Any) -> Any:
            _assign(receiver, self.owner())
            return method(receiver, *arguments, **options)

        return given

    def _taking_queues_owner(self, get: Callable[..., Any]) -> Callable[..., Any]:
        def got(source: object, *arguments: Any, **options: Any) -> Any:
            work = get(source, *arguments, **options)
            # A LIFO queue holds resources such as connections, and not work.
            if (owner := self.owner()) and owner.ended and not isinstance(source, queue.LifoQueue):
                _assign(_worker(), _owner_of(source))
            return work

        return got

    def _serving(self, accept: Callable[..., Any]) -> Callable[..., Any]:
        def accepted(server: socket.socket) -> Any:
            connection = accept(server)
            _assign(_worker(), None if self.run.ended else self.run)
            return connection

        return accepted

    def _waking(self, call_soon: Callable[..., Any]) -> Callable[..., Any]:
        def woken(loop: object, *arguments: Any, **options: Any) -> Any:
            owner = self.owner()
            if not (owner and owner.ended) and (_owner_of(loop) is not self.run or self.run.ended):
                _assign(loop, owner)
            return call_soon(loop, *arguments, **options)

        return woken

    def _submitting(self, submit: Callable[..., Any]) -> Callable[..., Any]:
        def submitted(pool: object, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
            owner = self.owner()

            def work() -> Any:
                _assign(threading.current_thread(), owner)
                return function(*arguments, **options)

            return submit(pool, work)

        return submitted


def _owner_of(holder: object) -> Owner | None:
    return getattr(holder, "__dict__", {}).get(_OWNER)


def _assign(holder: object, owner: Owner | None) -> None:
    getattr(holder, "__dict__", {})[_OWNER] = owner


def _worker() -> object:
    """The running event loop, which is handed work as a whole, or else the thread."""
    asyncio = sys.modules.get("asyncio.events")
    return (asyncio and asyncio._get_running_loop()) or threading.current_thread()
