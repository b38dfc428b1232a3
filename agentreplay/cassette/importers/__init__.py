"""Reading any recording as exchanges. The format is found from the content, never from the name."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from typing import Any, BinaryIO

from agentreplay.cassette import damage
from agentreplay.cassette.format import from_document
from agentreplay.cassette.importers import documents, har, logs, source, vcr
from agentreplay.cassette.importers.errors import NotARecording
from agentreplay.core.errors import InputError
from agentreplay.wire.body import Pieces
from agentreplay.wire.exchange import Exchange

__all__ = ["SUFFIXES", "NotARecording", "read"]

_PLAIN = (".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".toml", ".har")
SUFFIXES = (*_PLAIN, *(f"{suffix}.gz" for suffix in _PLAIN))
"""How the names of the files worth opening in a folder end."""

_DOCUMENT_KEYS = frozenset({"agentreplay", "interactions", "responses", "log"})


def read(stream: BinaryIO, name: str, pieces: Pieces) -> Iterator[Exchange]:
    """Raises InputError with the file and the place, which for a log may be after some exchanges were yielded."""
    stream = source.unzipped(stream, name)
    blank, line = source.opening(stream)
    if _opens_a_log(line, alone=not stream.peek().strip()):
        yield from logs.read(enumerate(chain([line], source.lines(stream)), blank + 1), name, pieces)
        return
    data = source.whole(b"\n" * blank + line, stream, name)
    try:
        yield from _from_document(documents.parse(data, name), name, pieces)
    except NotARecording:
        damage.diagnose(data, name)  # a Git LFS pointer is well-formed YAML
        raise


def _opens_a_log(line: bytes, *, alone: bool) -> bool:
    """A log starts with a whole JSON object on one line. So does a minified document, but with other keys."""
    try:
        keys = logs.fields(line).keys()
    except (ValueError, InputError):
        return False
    return not alone or "request" in keys or _DOCUMENT_KEYS.isdisjoint(keys)


def _from_document(document: Any, name: str, pieces: Pieces) -> Iterator[Exchange]:
    match document:
        case {"agentreplay": _}:
            return iter(from_document(document, name, pieces).exchanges)
        case {"interactions": list(interactions)}:
            return vcr.read(interactions, name, pieces)
        case {"requests": list(requests), "responses": list(responses)}:
            return vcr.read(vcr.paired(requests, responses), name, pieces)
        case {"log": {"entries": list(entries)}}:
            return har.read(entries, name, pieces)
        case dict() if logs.holds_request(document):
            return logs.read_parsed([document], name, pieces)
        case [dict(first), *_] if logs.holds_request(first):
            return logs.read_parsed(document, name, pieces)
    raise NotARecording(name)
