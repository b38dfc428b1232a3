"""Telling the user's code from libraries on the call stack."""

from __future__ import annotations

import re
import sys
import sysconfig
from functools import cache
from pathlib import Path
from types import ModuleType

from msgspec import Struct

from agentreplay.intercept import handovers

_NOT_THE_USERS = (str(Path(__file__).parent.parent), sysconfig.get_path("stdlib"), "<")
_INSTALLED = re.compile(r"(?:site|dist)-packages[/\\]")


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
    if filename.startswith(_NOT_THE_USERS) or _INSTALLED.search(filename):
        return None
    path = Path(filename)
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def user_modules(root: Path) -> list[Path]:
    """The files of the user's modules that this process has imported."""
    namespaces = (_namespace(module) for module in list(sys.modules.values()) if issubclass(type(module), ModuleType))
    files = {file for namespace in namespaces if isinstance(file := namespace.get("__file__"), str)}
    own = (Path(file) for file in sorted(files) if file.endswith(".py") and user_file(file, root))
    return [path for path in own if path.is_file()]


def _namespace(module: ModuleType) -> dict[str, object]:
    """Asking a lazy module for any attribute would import it."""
    namespace: dict[str, object] = object.__getattribute__(module, "__dict__")
    return namespace


def origin(root: Path) -> Origin:
    line = caller = None
    callers = []
    for code, number, module in handovers.stack():
        callers.append(f"{module}:{code.co_qualname}")
        if line is None and (file := user_file(code.co_filename, root)):
            line, caller = f"{file}:{number}", callers[-1]
    return Origin(line, tuple(callers), caller)
