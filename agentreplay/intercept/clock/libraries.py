"""Making time-machine or freezegun ask us for the time on every read, so that we learn who is reading."""

from __future__ import annotations

import datetime as dt
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from types import FrameType, ModuleType, SimpleNamespace
from typing import Any

import time_machine

from agentreplay.intercept.clock.real import datetime_class
from agentreplay.intercept.patches import Patches, require

Reading = Callable[[FrameType | None], float]
"""Gives a time or an offset in seconds, for the frame that reads the clock."""


@cache
def _can_hook_time_machine() -> bool:
    return require(time_machine, "Traveller", "traveller_stack") and require(time_machine.Traveller, "time_ns")


def _frozen_by_the_test() -> bool:
    return dt.datetime is not datetime_class() or any(
        "time_ns" not in vars(other) for other in time_machine.traveller_stack
    )


@contextmanager
def _with_time_machine(now: Reading) -> Iterator[None]:
    if not _can_hook_time_machine() or _frozen_by_the_test():
        yield
        return
    trip = time_machine.travel(0, tick=False)
    traveller = trip.start()
    vars(traveller)["time_ns"] = lambda: round(now(sys._getframe(1)) * 1e6) * 1000
    try:
        yield
    finally:
        stack = time_machine.traveller_stack
        stack.append(stack.pop(stack.index(traveller)))  # the test may have begun a trip of its own that outlasts ours
        trip.stop()


@contextmanager
def _with_freezegun(now: Reading) -> Iterator[None]:
    if not _can_hook_time_machine() or _frozen_by_the_test():
        yield
        return
    from freezegun import api

    patches = Patches()
    _prepare_pydantic(api, patches)
    patches.set(api, "call_stack_inspection_limit", 0)  # or reads near the top of a thread get the real time
    for name in ("monotonic", "monotonic_ns", "perf_counter", "perf_counter_ns"):
        patches.set(api, f"fake_{name}", getattr(api, f"real_{name}"))
    freezer = api.freeze_time("2000-01-01")
    freezer.ignore = ("_pytest", "agentreplay", "pydantic", "time_machine", "six.moves")
    freezer.start()
    factories: list[Any] = api.freeze_factories
    factories[-1] = lambda: (
        datetime_class()(1970, 1, 1) + dt.timedelta(seconds=now(_outside_freezegun(sys._getframe(1))))
    )
    try:
        yield
    finally:
        freezer.stop()
        patches.undo()


def _prepare_pydantic(freezegun: ModuleType, patches: Patches) -> None:
    """pydantic knows dates by their class, which freezegun swaps for a subclass."""
    import pydantic.v1
    from pydantic._internal import _generate_schema

    patches.set(_generate_schema, "datetime", SimpleNamespace(**vars(dt)))  # older ones look it up on each use
    if not hasattr(freezegun.FakeDate, "__get_pydantic_core_schema__"):
        pydantic.TypeAdapter(dt.datetime)  # so that it has met the real class first
        freezegun.FakeDate.__get_pydantic_core_schema__ = classmethod(lambda *_: {"type": "date"})
        freezegun.FakeDatetime.__get_pydantic_core_schema__ = classmethod(lambda *_: {"type": "datetime"})


def _outside_freezegun(frame: FrameType | None) -> FrameType | None:
    while frame and frame.f_globals.get("__name__") == "freezegun.api":
        frame = frame.f_back
    return frame


LIBRARIES: dict[str, Callable[[Reading], AbstractContextManager[None]]] = {
    "time-machine": _with_time_machine,
    "freezegun": _with_freezegun,
}


def shift_tests_own_clocks(offset: Reading, patches: Patches) -> None:
    """For the probe: add `offset` to the clocks that tests set for themselves."""

    def moved_time_machine(time_ns: Callable[[Any], int]) -> Callable[[Any], int]:
        return lambda traveller: time_ns(traveller) + round(offset(sys._getframe(1)) * 1e9)

    def moved_freezegun(current: Callable[[], dt.datetime]) -> Callable[[], dt.datetime]:
        return lambda: current() + dt.timedelta(seconds=offset(_outside_freezegun(sys._getframe(1))))

    if _can_hook_time_machine():
        patches.wrap(time_machine.Traveller, "time_ns", moved_time_machine)
    patches.when_imported("freezegun.api", lambda api: patches.wrap(api, "get_current_time", moved_freezegun))
