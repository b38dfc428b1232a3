"""Telling the user's code from libraries on the call stack."""

from __future__ import annotations

import sys
import sysconfig
from functools import cache
from pathlib import Path
from types import FrameType

from msgspec import Struct

_NOT_THE_USERS = (str(Path(__file__).parent.parent), sysconfig.get_path("stdlib"), "<")
_RUNNERS = ("pluggy", "_pytest")  # nothing of the user's is above these


class Origin(Struct, frozen=True):
    """Where a request came from."""

    line: str | None = None
    callers: tuple[str, ...] = ()
    """Every function on the stack as `module:function`, innermost first."""
    caller: str | None = None
    """The innermost of them that is the user's."""


@cache
def user_file(filename: str, root: Path) -> str | None:
    """The name to show for a file of the user's; None for a library's."""
    path = Path(filename)
    if filename.startswith(_NOT_THE_USERS) or {"site-packages", "dist-packages"} & set(path.parts):
        return None
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def origin(root: Path) -> Origin:
    line = caller = None
    callers = []
    frame: FrameType | None = sys._getframe(1)
    while frame and not (module := frame.f_globals.get("__name__", "")).startswith(_RUNNERS):
        callers.append(f"{module}:{frame.f_code.co_qualname}")
        if line is None and (file := user_file(frame.f_code.co_filename, root)):
            line, caller = f"{file}:{frame.f_lineno}", callers[-1]
        frame = frame.f_back
    return Origin(line, tuple(callers), caller)
