"""A test's forks and allowances, and which of them were used."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextvars import ContextVar

from agentreplay.app.analysis import declared_fork
from agentreplay.app.settings import ForkSetting
from agentreplay.core.model.call import Allowance, Fork
from agentreplay.core.model.finding import Finding
from agentreplay.core.model.prompt import Prompt
from agentreplay.core.rules.unchecked import UNUSED_DECLARATION

_inside: ContextVar[Declaration | None] = ContextVar("inside", default=None)


class Declaration:
    """A fork that applies to the calls inside its `with` block, or to those that its `match` describes.

    A compaction with neither makes no summary call, and applies to the cuts that come after it.
    """

    def __init__(self, fork: Fork, match: ForkSetting | None, line: str | None) -> None:
        self.fork, self.match, self.line = fork, match, line
        self.opened_in: int | None = None
        self.has_request = False

    def __enter__(self) -> None:
        self._token, self.opened_in = _inside.set(self), threading.get_ident()

    def __exit__(self, *_: object) -> None:
        _inside.reset(self._token)
        self.opened_in = None


class Declarations:
    """What a test has declared, on top of the forks in the project's settings."""

    def __init__(self, project_forks: Sequence[ForkSetting]) -> None:
        self.forks: list[Declaration] = []
        self.allowances: list[Allowance] = []
        self._project_forks = project_forks
        self._used: set[Declaration] = set()

    def surrounding(self) -> Declaration | None:
        """The `with` block that the current call is in.

        A task inherits the block that it was made in. A thread inherits nothing, so any open block counts for it.
        """
        if (inside := _inside.get()) in self.forks:
            return inside
        here = threading.get_ident()
        return next((own for own in reversed(self.forks) if own.opened_in not in (None, here)), None)

    def without_request(self) -> Declaration | None:
        """The latest compaction that stands for no summary call."""
        compactions = (own for own in reversed(self.forks) if own.fork.kind == "compaction")
        return next((own for own in compactions if not (own.match or own.has_request or own.opened_in)), None)

    def use(self, declaration: Declaration) -> Fork:
        self._used.add(declaration)
        return declaration.fork

    def resolve(self, surrounding: Declaration | None, prompt: Prompt, callers: Sequence[str]) -> Fork | None:
        """The fork that a request belongs to: its block's, else the test's first match, else the project's."""
        matching = [own for own in self.forks if own.match and declared_fork([own.match], prompt, callers)]
        if surrounding and not surrounding.match:
            matching.insert(0, surrounding)
        self._used.update(matching)
        if matching:
            return matching[0].fork
        shared = declared_fork(self._project_forks, prompt, callers)
        return Fork(shared.name, shared.kind) if shared else None

    def unused(self) -> Iterator[Finding]:
        for own in self.forks:
            if own not in self._used:
                message = f"{own.fork.kind} `{own.fork.name}` is declared, but no request matches it"
                yield UNUSED_DECLARATION.finding(message, sent_from=own.line)
