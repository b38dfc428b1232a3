"""When placeholder credentials are in force: in the whole run, while tests are collected, or in one test."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pytest

from agentreplay.intercept.credentials import environment, libraries
from agentreplay.intercept.patches import Patches
from agentreplay.plugin import fakes, wants_replay
from agentreplay.plugin.invocation import Invocation
from agentreplay.plugin.key_uses import KeyUses
from agentreplay.plugin.paths import ours_among
from agentreplay.storage import cassettes

_FAKED = ("ANTHROPIC_API_KEY", "OPENAI_API_KEY")
_LOADS_DOTENV = "set_as_environment_variables"
_REPLACED = f"{libraries.PLACEHOLDER}-kept"  # unlike a lent key, it is not taken back


class Credentials:
    """A run that checks every test and records none has no real model key from start to end.

    A test with a cassette may use a client that an import or a wider fixture has made. So the keys that the cassettes
    need are lent to those too, and are taken back before any other test can see them.
    """

    def __init__(self, config: pytest.Config, invocation: Invocation) -> None:
        self._paths, self._recording = invocation.paths, bool(invocation.record)
        self._everything = invocation.everything and not self._recording
        self._whole_run, self._collection = ExitStack(), ExitStack()
        self._fake = invocation.fake
        self._lent: set[str] = set()
        self._searched: set[Path] = set()
        self._fixtures: set[str] = set()
        """Those of the tests that have a cassette."""
        config.add_cleanup(self._whole_run.close)
        config.add_cleanup(self._collection.close)
        patches = Patches()
        config.add_cleanup(patches.undo)
        patches.when_imported("dotenv.main", lambda main: patches.wrap(main.DotEnv, _LOADS_DOTENV, self._loading))
        if self._everything:
            self._whole_run.enter_context(environment.placeholders(environment.model_keys()))
            if invocation.fake:
                self._whole_run.enter_context(for_fake_model())
            # Cloud credentials serve more than models, so tests that are not replayed get theirs back.
            self._collection.enter_context(libraries.stand_ins())
            named = (config.invocation_params.dir / path for path in config.known_args_namespace.file_or_dir)
            for folder in (self._paths.root, *named):
                self._lend_to_project(folder)

    @contextmanager
    def collecting(self, collector: pytest.Collector) -> Iterator[None]:
        """Around the import of a folder's conftest or of a test module."""
        with ExitStack() as stack:
            if isinstance(collector, pytest.Directory) and self._everything:
                self._lend_to_project(collector.path)
            elif isinstance(collector, pytest.Module) and not self._recording:
                if (own := list(self._paths.cassettes_of(collector.path))) or fakes(collector.path):
                    stack.enter_context(self._lending(own, _FAKED if fakes(collector.path) else ()))
                    stack.enter_context(libraries.stand_ins())
                elif self._lent:  # a module that looks for a key itself may be one of live tests
                    source = collector.path.read_text(errors="replace")
                    stack.enter_context(environment.withholding(name for name in self._lent if name in source))
            yield

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, None, None]:
        self._collection.close()
        if self._lent:
            uses = KeyUses(self._lent, self._paths.root)
            self._whole_run.enter_context(environment.lending(uses.set_by_the_suite()))
            recorded = set(filter(self._is_answered, items))
            self._fixtures = {name for item in recorded for name in getattr(item, "fixturenames", ())}
            for item in items:
                if item not in recorded and uses.skips_without_key(item, self._fixtures):
                    item.add_marker(pytest.mark.skip(reason="it needs a key, and has no cassette"))
        yield

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        if fixturedef.scope == "function" or fixturedef.argname not in self._fixtures:
            return (yield)
        with environment.lending(self._lent):
            return (yield)

    def _is_answered(self, item: pytest.Item) -> bool:
        faked = self._fake or (wants_replay(item) and fakes(item.path))
        return faked or self._paths.cassette(item, self._paths.cassette_name(item)).exists()

    def _loading(self, load: Callable[..., Any]) -> Callable[..., Any]:
        """A key in a `.env` file counts as one that is set: a lent one does not hide it, and the flag replaces it."""

        def loaded(*arguments: Any) -> Any:
            with environment.withholding(self._lent):
                before, result = set(os.environ), load(*arguments)
                new = environment.model_keys().keys() - before
            self._lent -= new
            if self._everything:
                self._whole_run.enter_context(environment.placeholders(dict.fromkeys(new, _REPLACED)))
            return result

        return loaded

    def _lend_to_project(self, folder: Path) -> None:
        for store in {store.folder for store in self._paths.stores(folder)} - self._searched:
            self._searched.add(store)
            self._collection.enter_context(self._lending(ours_among(store.rglob("*.json"))))

    @contextmanager
    def _lending(self, cassette_files: Iterable[Path], more: Iterable[str] = ()) -> Iterator[None]:
        needed = {name for path in cassette_files for name in _variables(path)}.union(more)
        unset = {name for name in needed if not os.environ.get(name)}
        self._lent |= unset
        with environment.lending(unset):
            yield


@contextmanager
def offline(invocation: Invocation, cassette: Path | None) -> Iterator[None]:
    """Around a test that must not go live. While others are recorded, real keys stay: they may share its client."""
    keys = {name: value for name, value in environment.all_keys().items() if cassette or name in os.environ}
    with (
        environment.placeholders(keys, replace=not invocation.record),
        environment.lending(_variables(cassette) if cassette else ()),
        libraries.stand_ins(),
    ):
        yield


def for_fake_model() -> AbstractContextManager[None]:
    return environment.lending(_FAKED)


def _variables(cassette: Path) -> Iterable[str]:
    listed = cassettes.variables(cassette)
    return environment.USUAL if listed is None else listed
