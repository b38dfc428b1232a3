"""The hosts that a test may call without recording."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from fnmatch import fnmatch
from urllib.parse import urlsplit

from agentreplay.intercept.raw import address
from agentreplay.intercept.router import Router
from agentreplay.intercept.sockets import Sockets


class Hosts:
    """Those listed in `watch_hosts`, and the servers that this process runs itself."""

    def __init__(self, listed: Sequence[str], sockets: Sockets, router: Router) -> None:
        self._listed, self._sockets, self._router = listed, sockets, router

    def may_reach(self, host: str, port: int) -> bool:
        """For a model call. A loopback port is not enough, since it may be a gateway to a paid API."""
        return self.listed(host, port) or self._sockets.served_here(host, port)

    def listed(self, host: str, port: int) -> bool:
        """A listed host is looked up by its name and then connected to by its address, so both count."""
        return any(matches(name, port, self._listed) for name in self._sockets.names(host))

    def is_our_endpoint(self, host: str, port: int) -> bool:
        return f"http://{host}:{port}/" in self._router.relays

    def patterns(self) -> tuple[str, ...]:
        """What `may_reach` allows now, for use with `matches` in another process."""
        ports = self._sockets.served_ports()
        return (*self._listed, *(f"{host}:{port}" for port in ports for host in ("127.0.0.1", "localhost")))


def matches(host: str, port: int, patterns: Iterable[str]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns for name in (host, f"{host}:{port}"))


def shown(url: str) -> str:
    """Without the parts of a URL that may be secret."""
    return "{}:{}".format(*address(url)) + urlsplit(url).path
