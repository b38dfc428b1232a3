"""A file's bytes, unzipped as they are read and held to limits that are far above real use."""

from __future__ import annotations

import codecs
import io
from collections.abc import Iterator
from functools import partial
from importlib import import_module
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
_MODULES = {GZIP_MAGIC: "gzip", b"BZh": "bz2", b"\xfd7zXZ": "lzma"}  # imported late, as some Pythons lack the last two
_NOT_READ = (b"\x28\xb5\x2f\xfd", b"PK\x03\x04", b"\x04\x22\x4d\x18")  # Zstandard, zip and LZ4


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
    def __init__(self, packed: _Counted, name: str, module: str) -> None:
        self._packed, self._name, self._module = packed, name, module
        self._file = import_module(module).open(io.BufferedReader(packed))

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            size: int = self._file.readinto1(buffer)  # `readinto` would lose what comes just before a cut
        except Exception as error:  # each module raises its own kinds
            raise InputError(f"{self._name}: the {self._module} data is truncated or damaged ({error})") from None
        if self._file.tell() > max(_FREE_EXPANSION, MAX_EXPANSION * self._packed.count):
            raise InputError(f"{self._name}: expands more than {MAX_EXPANSION} times; if it is sound, unzip it first")
        return size


def unzipped(stream: BinaryIO, name: str) -> io.BufferedReader:
    start = stream.read(max(map(len, _MODULES)))  # `peek` may come back short on a pipe
    if start.startswith(_NOT_READ):
        raise InputError(f"{name}: only gzip, bzip2 and xz are read; unzip it first")
    raw = _Counted(start, stream)
    module = next((module for magic, module in _MODULES.items() if start.startswith(magic)), None)
    return io.BufferedReader(_Unzipped(raw, name, module) if module else raw, MB)


def opening(stream: BinaryIO) -> tuple[int, bytes]:
    """The number of blank lines that come next, and the line after them, or as much of it as a log may hold."""
    line, blank = stream.readline(MAX_LINE + 1).removeprefix(codecs.BOM_UTF8), 0
    while line.isspace():
        line, blank = stream.readline(MAX_LINE + 1), blank + 1
    return blank, line


def lines(stream: BinaryIO) -> Iterator[bytes]:
    """A line past the limit is cut one byte after it, for the caller to refuse."""
    return iter(partial(_line, stream), b"")


def _line(stream: BinaryIO) -> bytes:
    line = rest = stream.readline(MAX_LINE + 1)
    while len(rest) > MAX_LINE and not rest.endswith(b"\n"):
        rest = stream.readline(MAX_LINE + 1)
    return line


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
