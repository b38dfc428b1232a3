"""Names for the parts of a prompt that hold when it is edited, and while its conversation grows."""

import re

BETWEEN_RUNS = ", between runs"
"""Ends the place of what only the probe can see."""

STRETCHED = ", stretched"
"""Ends the place of what only a stretched run can see."""

_AREA = re.compile(r"tools|messages|input|[^.,]*")


def area_of(path: str) -> str:
    """All tools are one area, and so are all messages. Any other block or parameter is its own."""
    found = _AREA.match(path)
    return found[0] if found else ""


def place_of(path: str | None, tool: str = "") -> str:
    return f"tools.{tool}" if tool else area_of(path or "")
