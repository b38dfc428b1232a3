"""The last defence, against clients that are not hooked, and a way to tell a fake server here from a gateway."""

from __future__ import annotations

import gc
import ipaddress
import re
import socket
import ssl
from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakSet

from agentreplay.capture.patches import Patches
from agentreplay.capture.switchboard import Switchboard

_REQUEST_LINE = re.compile(rb"POST (?:https?://[^/ ]+)?(/[^ ?]*)")


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host in ("", "localhost") or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


class Sockets:
    def __init__(self, board: Switchboard, patches: Patches) -> None:
        self.board = board
        self._servers: WeakSet[socket.socket] = WeakSet()
        self._searched = False
        patches.wrap(socket.socket, "listen", self._noting_server)
        patches.wrap(socket, "getaddrinfo", self._guarding_lookup)
        for name in ("connect", "connect_ex"):
            patches.wrap(socket.socket, name, self._guarding_connect)
        for type_, name in ((socket.socket, "send"), (socket.socket, "sendall"), (ssl.SSLSocket, "send")):
            patches.wrap(type_, name, partial(self._guarding_write, _peer))
        patches.wrap(
            ssl.SSLObject, "write", partial(self._guarding_write, lambda tls: (tls.server_hostname or "?", 443))
        )

    def served_here(self, host: str, port: int) -> bool:
        if not is_loopback(host):
            return False
        if not self._listening_on(port) and not self._searched:  # it may have been started before the hooks
            self._searched = True
            self._servers |= {o for o in gc.get_objects() if socket.socket in type(o).__mro__ and _is_listening(o)}
        return self._listening_on(port)

    def _listening_on(self, port: int) -> bool:
        return any(server.fileno() >= 0 and server.getsockname()[1:2] == (port,) for server in list(self._servers))

    def _noting_server(self, listen: Callable[..., None]) -> Callable[..., None]:
        def noted(server: socket.socket, *arguments: Any) -> None:
            listen(server, *arguments)
            self._servers.add(server)

        return noted

    def _check(self, host: Any, port: Any) -> None:
        host = host.decode() if isinstance(host, bytes) else host or ""
        if (listener := self.board.active) and port and not is_loopback(host):
            listener.connecting(host, port)

    def _guarding_lookup(self, lookup: Callable[..., Any]) -> Callable[..., Any]:
        def guarded(host: Any, port: Any, *arguments: Any, **options: Any) -> Any:
            self._check(host, port)
            return lookup(host, port, *arguments, **options)

        return guarded

    def _guarding_connect(self, connect: Callable[..., Any]) -> Callable[..., Any]:
        def guarded(client: socket.socket, address: Any) -> Any:
            if client.family in (socket.AF_INET, socket.AF_INET6) and client.type == socket.SOCK_STREAM:
                self._check(*address[:2])
            return connect(client, address)

        return guarded

    def _guarding_write(self, peer: Callable[[Any], tuple[str, int]], write: Callable[..., Any]) -> Callable[..., Any]:
        def guarded(stream: Any, data: Any, *arguments: Any, **options: Any) -> Any:
            if (listener := self.board.active) and (line := _REQUEST_LINE.match(memoryview(data)[:2048].tobytes())):
                listener.bypassed(*peer(stream), line[1].decode("latin-1"))
            return write(stream, data, *arguments, **options)

        return guarded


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
