"""The call stack, continued through the tasks and thread pools that the work was handed to.

A task's own stack ends at the event loop. A library that awaits its request in a new task, as LangChain's `ainvoke`
does, would otherwise hide who called it.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any
from weakref import WeakKeyDictionary

from agentreplay.intercept.patches import Patches

Stack = list[tuple[CodeType, int, str]]
"""Each function with its current line and its module, innermost first."""

_RUNNERS = ("pluggy", "_pytest")  # nothing of the user's is above these
_DEPTH = 400  # frames, so that a task which starts its own successor leaves no endless trail

_tasks: WeakKeyDictionary[object, Stack] = WeakKeyDictionary()
_pool_work = threading.local()


def install(patches: Patches) -> None:
    patches.when_imported("asyncio", lambda asyncio: patches.wrap(asyncio.BaseEventLoop, "create_task", _creating))
    patches.when_imported(
        "concurrent.futures.thread", lambda pools: patches.wrap(pools.ThreadPoolExecutor, "submit", _submitting)
    )


def stack() -> Stack:
    found: Stack = []
    frame: FrameType | None = sys._getframe(1)
    while frame and not (module := frame.f_globals.get("__name__") or "").startswith(_RUNNERS):
        if module == "asyncio.events" and (creator := _of_current_task()) is not None:
            return (found + creator)[:_DEPTH]
        found.append((frame.f_code, frame.f_lineno, module))
        frame = frame.f_back
    submitter: Stack = getattr(_pool_work, "stack", [])
    return (found + submitter)[:_DEPTH]


def _of_current_task() -> Stack | None:
    asyncio = sys.modules["asyncio"]
    task = asyncio._get_running_loop() and asyncio.current_task()
    return _tasks.get(task) if task else None


def _creating(create_task: Callable[..., Any]) -> Callable[..., Any]:
    def created(*arguments: Any, **options: Any) -> Any:
        task = create_task(*arguments, **options)
        _tasks[task] = stack()
        return task

    return created


def _submitting(submit: Callable[..., Any]) -> Callable[..., Any]:
    def submitted(pool: object, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        submitter = stack()

        def work() -> Any:
            _pool_work.stack = submitter
            return function(*arguments, **options)

        return submit(pool, work)

    return submitted
