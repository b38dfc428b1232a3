"""The real time, whatever a clock library has replaced."""

import datetime as dt
import time

import time_machine

# In a tuple, where freezegun does not find and replace them.
_REAL = (time.time, time.monotonic, dt.datetime)


def now() -> float:
    return time_machine.escape_hatch.time.time() if time_machine.escape_hatch.is_travelling() else _REAL[0]()


def monotonic() -> float:
    return _REAL[1]()


def milliseconds() -> int:
    """Monotonic, at the precision that cassettes keep, so that calls overlap in replay as they did while recording."""
    return int(monotonic() * 1000)


def datetime_class() -> type[dt.datetime]:
    return _REAL[2]
