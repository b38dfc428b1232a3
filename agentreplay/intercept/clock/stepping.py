"""A wall clock that stands still within a turn, steps between turns, and notes who reads it.

Monotonic time is never touched, so timeouts and event loops run as usual.
"""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

from agentreplay.intercept.clock import real
from agentreplay.intercept.clock.libraries import LIBRARIES
from agentreplay.intercept.frames import user_file
from agentreplay.intercept.patches import Patches

# These read the clock for their own purposes, so the read is not blamed on the user's line that called them.
_IGNORED_READERS = frozenset(
    {"logging", "structlog", "loguru", "opentelemetry", "http", "httpx", "httpx2", "botocore", "anthropic", "openai"}
    | {"pluggy", "_pytest", "importlib", "waitress"}
)
_POLLS = 3  # reads from one place in one turn, after which that place is taken to wait for a deadline
_POLLING_SECONDS = 0.05  # how far real time must be ahead before such a loop is shown it

Shift = Callable[[str | None], float]
"""Seconds to add to a read, by the user's line that makes it."""


class Clock:
    """Replaces the process's wall clock between `start` and `stop`."""

    def __init__(
        self, root: Path, library: str, instant: float | None, step: float = 0, shift: Shift | None = None
    ) -> None:
        """It is frozen at `instant`. With None it is the real clock, which never steps but can be moved."""
        self.instant = instant
        self.step = 0 if instant is None else step
        self._root, self._library, self._shift = root, library, shift
        self._moved = 0.0
        self._slept = 0.0
        self._polls: dict[object, tuple[int, float, float]] = {}
        self._reads: dict[str, None] = {}
        self._retrying: set[int] = set()
        self._running: ExitStack | None = None
        self._wanted = False
        self.readers: dict[str, None] = {}
        """Each of the user's lines that has read it, in order."""

    @classmethod
    @contextmanager
    def noting(cls, root: Path) -> Iterator[Clock]:
        """The real clock, which only notes who reads it."""
        clock = cls(root, "time-machine", None)

        def now(frame: FrameType | None) -> float:
            clock._note(frame)
            return real.now()

        with LIBRARIES["time-machine"](now):
            yield clock

    def freeze(self, step: float) -> None:
        """Makes the real clock one that stands and steps, from now on."""
        if self.instant is None:
            wanted = self._wanted
            self.stop()
            self.instant, self.step = real.now(), step
            if wanted:
                self.start()

    def catch_up(self, instant: float) -> None:
        if self.instant is not None:
            self.instant = max(self.instant, instant)

    def start(self) -> None:
        self._wanted = True
        if self._running or (self.instant is None and not self._moved):
            return
        self._running = ExitStack()
        self._running.enter_context(LIBRARIES[self._library](self._now))
        if self.instant is not None:
            self._running.enter_context(self._patching_time())

    def stop(self) -> None:
        self._wanted = False
        if self._running:
            self._running.close()
            self._running = None

    def move(self, seconds: float) -> None:
        self._moved += seconds
        self._polls.clear()
        if self._wanted:
            self.start()

    def end_turn(self) -> None:
        if self.step:
            self.move(self.step)

    def skip_next_sleep(self, skip: bool) -> None:
        """After a replayed failure, this thread's next sleep is the wait before its retry."""
        (self._retrying.add if skip else self._retrying.discard)(threading.get_ident())

    def take_reads(self) -> tuple[str, ...]:
        """The user's lines that have read it since this was last asked."""
        reads, self._reads = self._reads, {}
        return tuple(reads)

    def offset(self, frame: FrameType | None) -> float:
        """For a clock of the test's own: how far the probe moves the read that `frame` makes."""
        return self._moved + self._note(frame)

    def _now(self, frame: FrameType | None) -> float:
        if self.instant is None:
            return real.now() + self._moved
        shift = self._note(frame)
        return self.instant + self._moved + self._slept + shift

    def _note(self, frame: FrameType | None) -> float:
        """Notes the user's line behind a read, and returns that line's shift."""
        reader, line = frame, None
        while frame and line is None:
            if frame.f_globals.get("__name__", "").partition(".")[0] in _IGNORED_READERS:
                reader = None
                break
            if file := user_file(frame.f_code.co_filename, self._root):
                line = f"{file}:{frame.f_lineno}"
                self._reads[line] = self.readers[line] = None
            frame = frame.f_back
        if reader:
            self._keep_up_with((reader.f_code, reader.f_lasti, line))
        return self._shift(line) if self._shift else 0

    def _keep_up_with(self, poller: object) -> None:
        """A loop that waits for a deadline without sleeping must see it come, so it is shown real time passing."""
        count, since, slept = self._polls.get(poller) or (0, real.monotonic(), self._slept)
        self._polls[poller] = count + 1, since, slept
        if count >= _POLLS and (due := slept + real.monotonic() - since) - self._slept >= _POLLING_SECONDS:
            self._slept = due

    @contextmanager
    def _sleeping(self, seconds: float) -> Iterator[float]:
        """Yields how long to really wait. Sleeps that overlap move the clock once."""
        until, retrying = self._slept + seconds, threading.get_ident() in self._retrying
        self.skip_next_sleep(False)
        yield 0 if retrying else seconds
        self._slept = max(self._slept, until)

    @contextmanager
    def _patching_time(self) -> Iterator[None]:
        def following(sleep: Callable[[float], None]) -> Callable[[float], None]:
            def followed(seconds: float) -> None:
                with self._sleeping(seconds) as wait:
                    sleep(wait)

            return followed

        def following_async(sleep: Callable[..., Any]) -> Callable[..., Any]:
            async def followed(delay: float, *arguments: Any, **options: Any) -> Any:
                with self._sleeping(delay) as wait:
                    return await sleep(wait, *arguments, **options)

            return followed

        patches = Patches()
        patches.wrap(time, "sleep", following)
        # With no argument these two ask the system for the time, past every clock library.
        patches.wrap(time, "ctime", lambda ctime: lambda at=None: ctime(time.time() if at is None else at))
        patches.wrap(time, "asctime", lambda asctime: lambda at=None: asctime(at or time.localtime()))
        for library in filter(None, map(sys.modules.get, ("asyncio", "anyio"))):  # the SDKs wait with anyio's
            patches.wrap(library, "sleep", following_async)
        try:
            yield
        finally:
            patches.undo()
