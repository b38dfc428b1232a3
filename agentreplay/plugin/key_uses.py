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
_SKIPS = {"skipif", "skipIf", "skipUnless"}
_SETS = re.compile(r"""environ(?:\.setdefault\(\s*|\[(?=[^]]+\]\s*=[^=]))["'](\w+)""")


class KeyUses:
    """How the user's loaded modules use the variables that were lent."""

    def __init__(self, lent: set[str], root: Path) -> None:
        self._lent = lent
        self._sources = {path: path.read_text("utf-8-sig", "replace") for path in frames.user_modules(root)}
        self._body = cache(lambda path: ast.parse(self._sources.get(path, "")).body)
        self._dependent_in = cache(self._find_dependent_in)

    def set_by_the_suite(self) -> set[str]:
        """Those that it would have given a value of its own, had they been unset."""
        return self._lent.intersection(name for source in self._sources.values() for name in _SETS.findall(source))

    def skips_without_key(self, item: pytest.Item, lent_to: set[str]) -> bool:
        """Whether a mark of the test's, or one of the fixtures in `lent_to`, skips it for want of a lent key."""
        if not self._skipping_fixtures.isdisjoint(lent_to.intersection(getattr(item, "fixturenames", ()))):
            return True
        if not (item.get_closest_marker("skipif") or hasattr(getattr(item, "cls", None), "skipTest")):
            return False
        dependent = self._dependent_in(item.path)
        return any(_conditions(mark) & dependent or _used(mark) & self._guards for mark in self._marks(item))

    def _marks(self, item: pytest.Item) -> Iterator[ast.expr]:
        """As they are written on the test's module, classes and function."""
        body = self._body(item.path)
        for node in item.listchain():
            name = getattr(node, "originalname", node.name)
            definition = next((each for each in body if isinstance(each, _DEFINITIONS) and each.name == name), None)
            yield from (each.value for each in body if isinstance(each, ast.Assign) and "pytestmark" in _bound(each))
            if definition:
                yield from definition.decorator_list
                body = definition.body

    @cached_property
    def _statements(self) -> dict[str, ast.stmt]:
        """Those that work something out from a key, such as `HAS_KEY`, by the name that they give it."""
        found: dict[str, ast.stmt] = {}
        new = self._lent
        while new:
            files = (path for path, source in self._sources.items() if any(name in source for name in new))
            using = (each for path in files for each in self._body(path) if _used(each) & new)
            more = {name: each for each in using for name in _bound(each) - {"pytestmark", *found}}
            found, new = found | more, set(more)
        return found

    @cached_property
    def _guards(self) -> set[str]:
        """The names of marks that are kept for many tests, such as `needs_key`."""
        dependent = {*self._lent, *self._statements}
        return {name for name, statement in self._statements.items() if _conditions(statement) & dependent}

    @cached_property
    def _skipping_fixtures(self) -> set[str]:
        """Only wider ones matter, since a function's fixture is lent nothing."""
        return {name for name, statement in self._statements.items() if _used(statement) >= {"skip", "scope"}}

    def _find_dependent_in(self, module: Path) -> set[str]:
        """A module may have a name of its own that another module uses for something else."""
        names = {*self._lent, *self._statements}
        return names.difference(*(_bound(each) for each in self._body(module) if not _used(each) & names))


def _used(tree: ast.AST) -> set[str]:
    """The names, attributes, keywords and whole strings in it."""
    values = (getattr(node, field, None) for node in ast.walk(tree) for field in ("id", "attr", "arg", "value"))
    return {value for value in values if isinstance(value, str)}


def _conditions(tree: ast.AST) -> set[str]:
    """What the conditions of its skip marks use."""
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call) and _used(node.func) & _SKIPS)
    conditions = (call.args[:1] or [each.value for each in call.keywords if each.arg == "condition"] for call in calls)
    return {name for found in conditions for condition in found for name in _used(condition)}


def _bound(statement: ast.stmt) -> set[str]:
    """The names that a statement gives a value to. Nothing is worked out from a test."""
    if isinstance(statement, _DEFINITIONS):
        return set() if statement.name.lower().startswith("test") else {statement.name}
    return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
