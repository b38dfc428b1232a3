"""What a suite would have done if no key had been lent to it while it was imported.

An import cannot be repeated, so this is read from the source.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path

import pytest

from agentreplay.intercept import frames

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class KeyUses:
    """How the user's loaded modules use the variables that were lent."""

    def __init__(self, lent: set[str], root: Path) -> None:
        self._lent = lent
        self._sources = {path: path.read_text("utf-8-sig", "replace") for path in frames.user_modules(root)}
        self._tree = cache(lambda path: ast.parse(self._sources.get(path, "")))

    def set_by_the_suite(self) -> set[str]:
        """Those that it would have given a value of its own, had they been unset."""
        source = "\n".join(self._sources.values())
        defaults = re.findall(r"""environ(?:\.setdefault\(\s*|\[(?=[^]]+\]\s*=[^=]))["'](\w+)""", source)
        return self._lent if "load_dotenv(" in source else self._lent.intersection(defaults)

    def skips_without_key(self, item: pytest.Item) -> bool:
        """Whether the test has a condition for skipping that depends on a lent key."""
        if not (item.get_closest_marker("skipif") or _is_unittest(item)):
            return False
        return any(self._is_key_guard(mark) for mark in self._marks(item))

    def _is_key_guard(self, mark: ast.expr) -> bool:
        words = _words(mark)
        is_skip = not isinstance(mark, ast.Call) or words & {"skipif", "skipIf", "skipUnless"}
        return bool(is_skip and words & self._dependent)

    def _marks(self, item: pytest.Item) -> Iterator[ast.expr]:
        """As they are written on the test's module, classes and function."""
        body = self._tree(item.path).body
        for node in item.listchain():
            name = getattr(node, "originalname", node.name)
            definition = next((each for each in body if isinstance(each, _DEFINITIONS) and each.name == name), None)
            yield from (each.value for each in body if isinstance(each, ast.Assign) and "pytestmark" in _bound(each))
            if definition:
                yield from definition.decorator_list
                body = definition.body

    @cached_property
    def _dependent(self) -> set[str]:
        """The variables, and the names that modules work out from them, such as `HAS_KEY` and `needs_key`."""
        names, new = set[str](), self._lent
        while new:
            names |= new
            files = (path for path, source in self._sources.items() if any(name in source for name in new))
            statements = (each for path in files for each in self._tree(path).body if _words(each) & new)
            new = {name for statement in statements for name in _bound(statement)} - names - {"pytestmark"}
        return names


def _is_unittest(item: pytest.Item) -> bool:
    return hasattr(getattr(item, "cls", None), "skipTest")


def _words(node: ast.AST) -> set[str]:
    return set(re.findall(r"\w+", ast.unparse(node)))


def _bound(statement: ast.stmt) -> set[str]:
    """The names that a statement gives a value to. Nothing is worked out from a test."""
    if isinstance(statement, _DEFINITIONS):
        return set() if statement.name.lower().startswith("test") else {statement.name}
    return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
