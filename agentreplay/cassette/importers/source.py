"""A file's bytes, unzipped as they are read and held to limits that are far above real use."""

from __future__ import annotations

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from functools import partial
from typing import Any, BinaryIO

from agentreplay.core.errors import InputError

MB = 2**20
MAX_DOCUMENT = 256 * MB
MAX_LINE = 64 * MB
"""Twice the largest request that Anthropic accepts. It also bounds one decompressed body."""
MAX_EXPANSION = 300
"""Real recordings shrink 3 to 30 times, and gzip can reach 1,000."""
_FREE_EXPANSION = 16 * MB
GZIP_MAGIC = b"\x1f\x8b"


class _Counted(io.RawIOBase):
    """A stream whose first bytes were taken already, and which counts what it hands out."""

    def __init__(self, start: bytes, rest: BinaryIO) -> None:
        self._start, self._rest = io.BytesIO(start), rest
        self.count = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size: int = self._start.readinto(buffer) or self._rest.readinto(buffer)  # type: ignore[attr-defined]
        self.count += size
        return size


class _Unzipped(io.RawIOBase):
    def __init__(self, packed: _Counted, name: str) -> None:
        self._packed, self._name = packed, name
        self._file = gzip.GzipFile(fileobj=io.BufferedReader(packed))

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            size = self._file.readinto(buffer)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{self._name}: the gzip data is truncated or damaged ({error})") from None
        if self._file.tell() > max(_FREE_EXPANSION, MAX_EXPANSION * self._packed.count):
            raise InputError(f"{self._name}: expands more than {MAX_EXPANSION} times; if it is sound, unzip it first")
        return size


def unzipped(stream: BinaryIO, name: str) -> io.BufferedReader:
    start = stream.read(len(GZIP_MAGIC))  # `peek` may come back short on a pipe
    raw = _Counted(start, stream)
    return io.BufferedReader(_Unzipped(raw, name) if start == GZIP_MAGIC else raw, MB)


def opening(stream: BinaryIO) -> tuple[int, bytes]:
    """The number of blank lines at the start, and the line after them, or as much of it as a log may hold."""
    line, blank = stream.readline(MAX_LINE + 1).removeprefix(codecs.BOM_UTF8), 0
    while line.isspace():
        line, blank = stream.readline(MAX_LINE + 1), blank + 1
    return blank, line


def lines(stream: BinaryIO) -> Iterator[bytes]:
    """A line past the limit is cut one byte after it, for the caller to refuse."""
    return iter(partial(stream.readline, MAX_LINE + 1), b"")


def whole(start: bytes, stream: BinaryIO, name: str) -> bytes:
    chunks, size = [start], len(start)
    while size <= MAX_DOCUMENT:
        if not (chunk := stream.read(MB)):
            return b"".join(chunks)
        chunks.append(chunk)
        size += len(chunk)
    raise InputError(
        f"{name}: larger than the limit of {MAX_DOCUMENT // MB} MB; only a request log, "
        "with a whole JSON object on every line, may be longer"
    )
