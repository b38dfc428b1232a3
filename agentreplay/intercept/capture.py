"""Copying a response while the client reads it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from agentreplay.http.exchange import Exchange, Response
from agentreplay.intercept.clock.real import milliseconds
from agentreplay.intercept.raw import Decode, gunzipped, is_compressed


class Capture:
    """Fills in an exchange's response from the chunks that the client reads, so a stream is not held up."""

    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange
        self.headers: list[tuple[str, str]] = []
        self._status = 0
        self._decode: Decode | None = None
        self._chunks: list[bytes] = []
        self.started = milliseconds()
        self._ended: str | None = None
        self.refused_by: str | None = None
        """The package of the exception, if it was refused."""

    def begin(self, status: int, headers: Iterable[tuple[str, str]], decode: Decode | None = gunzipped) -> None:
        """`decode` is None if the client has decompressed what will be fed."""
        self._status, self.headers, self._decode = status, list(headers), decode
        self.exchange.latency = (milliseconds() - self.started) / 1000

    def feed(self, chunk: bytes) -> None:
        self._chunks.append(chunk)

    def whole(self, status: int, headers: Iterable[tuple[str, str]], data: bytes, decode: Decode | None = None) -> None:
        """For a response that has been read already."""
        self.begin(status, headers, decode)
        self.feed(data)
        self.end()

    def end(self, how: str = "") -> None:
        """Only the first call counts. `how` is as in `Exchange.ended`."""
        if self._ended is None:
            self._ended = how
            self.exchange.latency = self.exchange.latency or (milliseconds() - self.started) / 1000

    def fail(self, error: BaseException) -> None:
        names = " ".join(type_.__name__ for type_ in type(error).__mro__)
        self.end("timeout" if "Timeout" in names else "dropped" if isinstance(error, Exception) else "cancelled")

    def refuse(self, error: Exception) -> None:
        """A mock or another recorder raised this in place of a response."""
        self.refused_by = type(error).__module__.partition(".")[0]
        self.fail(error)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Around the reading of the whole body, to note how that ended."""
        try:
            yield
        except GeneratorExit:
            self.end("closed")
            raise
        except BaseException as error:
            self.fail(error)
            raise
        self.end()

    def so_far(self) -> Exchange:
        """The exchange, with as much of its response as has been read."""
        self.exchange.ended = self._ended if self._ended is not None else "closed" if self._status else "cancelled"
        if self._status:
            data = b"".join(self._chunks)
            if self._decode and is_compressed(self.headers):
                data = self._decode(data, self.headers)
            self.exchange.response = Response.decode(self._status, self.headers, data)
        return self.exchange
