"""The rules of a prompt cache, as a value. Providers supply them, and the simulator can be given any."""

from enum import Enum, auto

from msgspec import Struct

SIGNIFICANT = 1024
"""Tokens. A loss of this size is worth failing a build for, and a text of this size is worth watching."""


class Entries(Enum):
    """Where a request writes cache entries."""

    AT_MARKERS = auto()
    AT_MARKERS_AND_END = auto()  # also after the last input, unless the request asks for its markers only
    AT_EVERY_TOKEN = auto()  # markers mean nothing, and even the start of a block can be read


class CachePolicy(Struct, frozen=True, kw_only=True):
    entries: Entries = Entries.AT_MARKERS
    minimum: int = 1024
    """A shorter prefix is not cached."""
    lookback: int = 20
    """Positions searched from each breakpoint, its own included."""
    lifetime: int = 300
    """Seconds that an entry lasts from its last use, unless the request asks for another time."""
    max_breakpoints: int = 4
    granularity: int = 1
    """Reads are rounded down to a multiple of this."""
    best_effort: bool = False
    """The provider may miss on a perfect request, so the simulated rate is an upper bound."""
