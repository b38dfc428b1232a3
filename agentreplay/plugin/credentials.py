"""When placeholder credentials are in force: in the whole run, during an import, or in one test."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import pytest

from agentreplay.intercept.credentials import environment, libraries
from agentreplay.plugin.invocation import Invocation


class Credentials:
    """A run that checks every test and records none has no real model key from start to end."""

    def __init__(self, config: pytest.Config, invocation: Invocation) -> None:
        self._recording = bool(invocation.record)
        whole_run, self._collection = ExitStack(), ExitStack()
        config.add_cleanup(whole_run.close)
        if invocation.everything and not self._recording:
            whole_run.enter_context(environment.placeholders(environment.model_keys()))
            # Cloud credentials serve more than models, so tests that are not replayed get theirs back.
            whole_run.enter_context(self._collection).enter_context(libraries.stand_ins())

    def pytest_collection_finish(self) -> None:
        self._collection.close()

    @contextmanager
    def importing(self) -> Iterator[None]:
        """Around the import of a module that has cassettes, which may make its client at once."""
        with ExitStack() as stack:
            if not self._recording:
                stack.enter_context(environment.placeholders(environment.model_keys(), replace=False))
                stack.enter_context(environment.without_clouds())
            yield


@contextmanager
def offline(invocation: Invocation) -> Iterator[None]:
    """Around a test that must not go live. While others are recorded, real keys stay: they may share its client."""
    with environment.placeholders(environment.all_keys(), replace=not invocation.record), environment.without_clouds():
        yield
