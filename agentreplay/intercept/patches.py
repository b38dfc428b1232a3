"""Replacing attributes of other packages for a while, without importing those packages."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from types import MethodType, ModuleType
from typing import Any

from wrapt.importer import ImportHookFinder, register_post_import_hook

moved: dict[str, None] = {}
"""What was to be hooked in this process and is not there. Any of them fails the run."""


def require(target: Any, *names: str) -> bool:
    """Whether `target` has them all. This does not raise, since it may run inside an import of the user's."""
    missing = [name for name in names if not hasattr(target, name)]
    owner = target.__name__ if isinstance(target, ModuleType) else f"{target.__module__}.{target.__qualname__}"
    moved.update(dict.fromkeys(f"{owner}.{name}" for name in missing))
    return not missing


def release(package: ModuleType) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", package.__version__)[:2]))


class Patches:
    """A set of replacements that can be undone together."""

    def __init__(self) -> None:
        self._undo: list[Callable[[], None]] = []
        self._open = True

    def set(self, target: Any, name: str, value: Any) -> None:
        if not require(target, name):
            return
        if name in vars(target):
            original = vars(target)[name]
            self._undo.append(lambda: setattr(target, name, original))
        else:
            self._undo.append(lambda: delattr(target, name))
        setattr(target, name, value)

    def wrap(self, target: Any, name: str, wrapper: Callable[[Any], Any]) -> None:
        """`wrapper` makes the replacement from the original."""
        if require(target, name):
            self.set(target, name, wrapper(getattr(target, name)))

    def wrap_on_top(self, type_: type, name: str, wrapper: Callable[[Any], Any]) -> None:
        """Wraps a method as instances look it up, and so stays above whatever a mock later puts on the class."""
        look_up: Callable[..., Any] = type_.__getattribute__

        def looking_up(instance: object, attribute: str) -> Any:
            value = look_up(instance, attribute)
            if attribute == name and isinstance(value, MethodType):
                return MethodType(wrapper(value.__func__), value.__self__)
            return value

        if require(type_, name):
            self.set(type_, "__getattribute__", looking_up)

    def when_imported(self, module: str, patch: Callable[[ModuleType], None]) -> None:
        def hook(loaded: ModuleType) -> None:
            try:
                if self._open:
                    patch(loaded)
            except (AttributeError, KeyError) as error:
                moved[f"{module}.{getattr(error, 'name', error)}"] = None

        register_post_import_hook(hook, module)
        if not any(isinstance(finder, ImportHookFinder) for finder in sys.meta_path):  # pytester resets the list
            sys.meta_path.insert(0, ImportHookFinder())

    def undo(self) -> None:
        self._open = False
        while self._undo:
            self._undo.pop()()
