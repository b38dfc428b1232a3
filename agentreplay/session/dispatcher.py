"""Who hears the calls of this process at each moment."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from agentreplay.app.settings import Settings
from agentreplay.core.decide import decide_for_suite
from agentreplay.core.model.finding import Finding
from agentreplay.core.rules.unchecked import HOOK_MOVED
from agentreplay.intercept import handovers
from agentreplay.intercept.clients import CLIENTS
from agentreplay.intercept.patches import Patches, moved
from agentreplay.intercept.router import Blocked, Listener, Router
from agentreplay.intercept.sockets import Sockets
from agentreplay.intercept.threads import Owner, Threads
from agentreplay.session.guards.children import Children
from agentreplay.session.guards.guard import Guard, PlaceholderGuard
from agentreplay.session.guards.late import LateCalls
from agentreplay.session.hosts import Hosts
from agentreplay.session.incidents import Incidents
from agentreplay.session.session import Session


class Dispatcher:
    """Hooks the process, and sends its calls to the running test's session or else to a guard."""

    def __init__(
        self, settings: Settings, root: Path, exception: Callable[[str], Blocked], *, everything: bool
    ) -> None:
        """`exception` makes what a blocked call raises. Without `everything`, calls outside a session may go live."""
        self._settings, self._root, self._exception, self._everything = settings, root, exception, everything
        self.patches = Patches()  # never undone, since a thread or an exit hook may call a model after the run
        self.router = Router()
        self._sockets = Sockets(self.router, self.patches)
        self._threads = Threads(self.patches, self._thread_blocked)
        self.children = Children(self.router, self.patches, self._threads, self._current_guard)
        handovers.install(self.patches)
        for client in CLIENTS:
            client.install(self.router, self.patches)
        self._outside = self.new_guard(settings, Guard if everything else PlaceholderGuard)
        self._late = LateCalls(self._threads, self._outside)
        self.router.divert = self._late.guard
        self._test: tuple[Session, Owner] | None = None
        self._fixtures: list[Session] = []  # that are being set up, one within another
        self._suspended_for: list[object] = []
        self._between_tests()

    def new_guard(self, settings: Settings, kind: type[Guard] = Guard) -> Guard:
        """With incidents of its own."""
        return kind(Hosts(settings.watch_hosts, self._sockets, self.router), Incidents(self._root, self._exception))

    def begin_test(self, name: str, session: Session) -> None:
        self._test = session, Owner(name)
        self._enter(*self._test)

    def end_test(self) -> None:
        """From now on, calls by the threads that the test started are late."""
        if self._test:
            (session, owner), self._test = self._test, None
            self._suspended_for.clear()
            self._between_tests()
            owner.ended = True
            session.clock.stop()

    def suspend_test(self, cause: object) -> None:
        """For code that runs during a test without belonging to it. It gets the test's guard and the real clock."""
        if self._test:
            session, _ = self._test
            self._suspended_for.append(cause)
            self._switch(self._fixtures[-1] if self._fixtures else session.guard, self._threads.run)
            session.clock.stop()

    def resume_test(self, cause: object) -> None:
        if self._test and cause in self._suspended_for:
            self._suspended_for.remove(cause)
            if not self._suspended_for:
                self._enter(*self._test)

    @property
    def in_test(self) -> bool:
        return self._test is not None

    @contextmanager
    def hearing(self, session: Session) -> Iterator[None]:
        """For a wider fixture's set-up, while any test is suspended."""
        listener, owner = self.router.listener, self._threads.current
        self._fixtures.append(session)
        self._switch(session, self._threads.run)
        try:
            yield
        finally:
            self._fixtures.pop()
            self._switch(listener, owner)

    def catch_up(self, instant: float) -> None:
        """Puts the running test's clock no earlier than this."""
        if self._test:
            self._test[0].clock.catch_up(instant)

    def findings(self) -> list[Finding]:
        """About model calls that belong to no test, and those that may have gone unseen."""
        self.children.read_notes()
        incidents = self._outside.incidents
        hooks = (HOOK_MOVED.finding(f"`{name}` is not in the installed release") for name in moved)
        return decide_for_suite([*hooks, *incidents.fatal, *incidents.unchecked], self._settings.rules)

    def close(self) -> None:
        """The program that started the run may go on to call a model. Nothing that the run left behind may."""
        self.end_test()
        self._switch(None, None)
        self._late.end_run()
        self.children.close()

    def _thread_blocked(self, blocked: Blocked) -> None:
        """The test has failed anyway, and may be waiting for that thread's result."""
        if self._test and self._test[0].stopped:
            self.children.interrupts.from_thread(blocked)

    def _enter(self, session: Session, owner: Owner) -> None:
        session.clock.start()
        self._switch(session, owner)

    def _between_tests(self) -> None:
        self._switch(self._outside, self._threads.run if self._everything else None)

    def _switch(self, listener: Listener | None, owner: Owner | None) -> None:
        self.router.listener, self._threads.current = listener, owner

    def _current_guard(self) -> Guard:
        return self._test[0].guard if self._test else self._outside
