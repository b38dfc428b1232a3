"""The frozen clock's arithmetic. The real time that it consults is a number that each test sets."""

import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from agentreplay.intercept.clock import real
from agentreplay.intercept.clock.stepping import Clock

START = 1_000_000


@pytest.fixture
def outside(monkeypatch):
    outside = SimpleNamespace(seconds=0)
    monkeypatch.setattr(real, "monotonic", lambda: outside.seconds)
    return outside


@pytest.fixture
def clock(outside):
    clock = Clock(Path(__file__).parent, "time-machine", START, step=61)
    clock.start()
    yield clock
    clock.stop()


def elapsed():
    return round(time.time() - START, 3)


def test_it_steps_once_for_each_turn(clock):
    clock.end_turn()
    clock.end_turn()
    assert elapsed() == 122


def test_the_real_clock_never_steps():
    assert Clock(Path(), "time-machine", None, step=61).step == 0


def test_the_fourth_read_from_one_line_sees_real_time_pass(clock, outside):
    reads = [elapsed()]
    outside.seconds = 10
    assert reads + [elapsed() for _ in range(3)] == [0, 0, 0, 10]


@pytest.mark.parametrize(("seconds", "seen"), [(0.049, 0), (0.05, 0.05)])
def test_a_polling_loop_sees_nothing_under_50_milliseconds(clock, outside, seconds, seen):
    assert [elapsed() for _ in range(5)] == [0] * 5
    outside.seconds = seconds
    assert elapsed() == seen


def test_reads_in_different_turns_are_not_polling(clock, outside):
    for turn in range(5):
        assert elapsed() == 61 * turn
        outside.seconds += 10
        clock.end_turn()
