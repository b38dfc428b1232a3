"""Importing the user's code so that no `assert` fails.

`python -O` would not do: it also drops the call in `assert agent.run()`.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from agentreplay.intercept.frames import user_file


def disregard_assertions(root: Path) -> None:
    """For the rest of this process, in which pytest must not rewrite them."""
    finders: list[object] = list(sys.meta_path)
    sys.meta_path.insert(finders.index(PathFinder), _Finder(root))


class _Finder:
    def __init__(self, root: Path) -> None:
        self._root = root

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if not (spec and isinstance(spec.loader, SourceFileLoader) and user_file(spec.loader.path, self._root)):
            return None
        spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str | None) -> CodeType:
        """Cached bytecode is neither read nor written."""
        tree = _Evaluate().visit(ast.parse(self.get_data(self.path), self.path))
        code: CodeType = compile(tree, self.path, "exec", dont_inherit=True)
        return code


class _Evaluate(ast.NodeTransformer):
    def visit_Assert(self, node: ast.Assert) -> ast.Expr:
        return ast.copy_location(ast.Expr(node.test), node)
