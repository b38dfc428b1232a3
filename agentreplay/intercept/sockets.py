"""Hooks on sockets. They catch the clients that are not hooked, and note which ports this process serves."""

from __future__ import annotations

import gc
import ipaddress
import re
import socket
import ssl
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakSet

from agentreplay.intercept.patches import Patches
from agentreplay.intercept.router import Router

_REQUEST_LINE = re.compile(rb"(POST|GET(?=(?is:.*\nupgrade:))) (?:https?://[^/ ]+)?(/[^ ?]*)")


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host in ("", "localhost") or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


class Sockets:
    """Tells the router's listener of connections and requests that no hooked client made."""

    def __init__(self, router: Router, patches: Patches) -> None:
        self._router = router
        self._servers: WeakSet[socket.socket] = WeakSet()
        self._searched = False
        self._names: defaultdict[str, set[str]] = defaultdict(set)  # by the address that they were resolved to
        patches.wrap(socket.socket, "listen", self._noting_server)
        patches.wrap(socket, "getaddrinfo", self._guarding_lookup)
        patches.wrap(socket, "gethostbyname", self._noting_name)
        for name in ("connect", "connect_ex"):
            patches.wrap(socket.socket, name, self._guarding_connect)
        for type_, name in ((socket.socket, "send"), (socket.socket, "sendall"), (ssl.SSLSocket, "send")):
            patches.wrap(type_, name, partial(self._guarding_write, _peer))
        if hasattr(socket.socket, "sendmsg"):  # asyncio writes with it from Python 3.12 on
            patches.wrap(socket.socket, "sendmsg", self._guarding_gathered_write)
        patches.wrap(
            ssl.SSLObject, "write", partial(self._guarding_write, lambda tls: (tls.server_hostname or "?", 443))
        )

    def names(self, host: str) -> list[str]:
        """The host as given, and the names that were looked up to get that address."""
        return [host, *self._names.get(host, ())]

    def served_here(self, host: str, port: int) -> bool:
        """Whether this process itself listens there, as a test's fake server does."""
        if not is_loopback(host):
            return False
        if port not in self.served_ports() and not self._searched:  # it may have been started before the hooks
            self._searched = True
            self._servers |= {o for o in gc.get_objects() if socket.socket in type(o).__mro__ and _is_listening(o)}
        return port in self.served_ports()

    def served_ports(self) -> list[int]:
        names = [server.getsockname() for server in list(self._servers) if server.fileno() >= 0]
        return [name[1] for name in names if isinstance(name, tuple)]

    def _noting_server(self, listen: Callable[..., None]) -> Callable[..., None]:
        def noted(server: socket.socket, *arguments: Any) -> None:
            listen(server, *arguments)
            self._servers.add(server)

        return noted

    def _check(self, host: Any, port: Any) -> None:
        if (listener := self._router.active) and port and not is_loopback(_text(host)):
            listener.connecting(_text(host), port)

    def _guarding_lookup(self, lookup: Callable[..., Any]) -> Callable[..., Any]:
        def guarded(host: Any, port: Any, *arguments: Any, **options: Any) -> Any:
            self._check(host, port)
            found = lookup(host, port, *arguments, **options)
            for *_, (resolved, *_) in found:
                self._names[resolved].add(_text(host))
            return found

        return guarded

    def _noting_name(self, lookup: Callable[[str], str]) -> Callable[[str], str]:
        def noted(host: str) -> str:
            resolved = lookup(host)
            self._names[resolved].add(_text(host))
            return resolved

        return noted

    def _guarding_connect(self, connect: Callable[..., Any]) -> Callable[..., Any]:
        def guarded(client: socket.socket, address: Any) -> Any:
            if client.family in (socket.AF_INET, socket.AF_INET6) and client.type == socket.SOCK_STREAM:
                self._check(*address[:2])
            return connect(client, address)

        return guarded

    def _guarding_write(self, peer: Callable[[Any], tuple[str, int]], write: Callable[..., Any]) -> Callable[..., Any]:
        def guarded(stream: Any, data: Any, *arguments: Any, **options: Any) -> Any:
            self._inspect(data, partial(peer, stream))
            return write(stream, data, *arguments, **options)

        return guarded

    def _guarding_gathered_write(self, write: Callable[..., Any]) -> Callable[..., Any]:
        def guarded(client: socket.socket, buffers: Any, *arguments: Any) -> Any:
            buffers = list(buffers)
            self._inspect(buffers[0] if buffers else b"", partial(_peer, client))
            return write(client, buffers, *arguments)

        return guarded

    def _inspect(self, data: Any, peer: Callable[[], tuple[str, int]]) -> None:
        if (line := _REQUEST_LINE.match(memoryview(data)[:4096].tobytes())) and (listener := self._router.active):
            listener.bypassed(line[1].decode(), *peer(), line[2].decode("latin-1"), watched=self._router.watched)


def _text(host: str | bytes | None) -> str:
    return host.decode() if isinstance(host, bytes) else host or ""


def _peer(client: socket.socket) -> tuple[str, int]:
    address = client.getpeername()
    if not isinstance(address, tuple):
        return str(address), 0
    return getattr(client, "server_hostname", None) or address[0], address[1]


def _is_listening(candidate: socket.socket) -> bool:
    try:
        return bool(candidate.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN))
    except OSError:
        return False
