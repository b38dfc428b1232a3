"""Reading any recording as exchanges. The format is found from the content, and from the name only where that fails."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, BinaryIO

from agentreplay.core.errors import InputError
from agentreplay.http.body import Pieces
from agentreplay.http.exchange import Exchange
from agentreplay.importers import documents, har, logs, names, source, vcr
from agentreplay.importers.errors import Faults, NotARecording
from agentreplay.storage import damage
from agentreplay.storage.cassettes import from_document

__all__ = ["NotARecording", "Recording", "read"]

_DOCUMENT_KEYS = frozenset({"agentreplay", "interactions", "responses", "log"})
_OPENS_JSON = re.compile(rb"\s*(?:\{\s*$|\[\s*(?:\{|\]?\s*$))")


class Recording:
    """One file. Its attributes are complete once its exchanges have been read."""

    def __init__(self, name: str, pieces: Pieces) -> None:
        self.name, self._pieces = name, pieces
        self.faults = Faults(name)
        self.is_ours = False
        """An agentreplay cassette, which holds whole requests in the order sent."""
        self.times_are_starts = True
        """False where they are the servers' dates on their responses."""

    def read(self, stream: BinaryIO) -> Iterator[Exchange]:
        """In the file's order. A bad record is left out and added to `faults`; a bad file raises InputError."""
        stream = source.unzipped(stream, self.name)
        blank, first = source.opening(stream)
        gap, second = source.opening(stream)
        start = [*[b"\n"] * blank, first, *[b"\n"] * gap, second]
        if self._opens_a_log(first, second):
            yield from logs.read(chain(start, source.lines(stream)), self.faults, self._pieces)
            return
        data = source.whole(b"".join(start), stream, self.name)
        try:
            yield from self._from_document(documents.parse(data, self.name))
        except NotARecording:
            damage.diagnose(data, self.name)  # a Git LFS pointer is well-formed YAML
            raise

    def _opens_a_log(self, first: bytes, second: bytes) -> bool:
        """A log starts with a JSON object on one line, or with the end of one. A minified document has other keys."""
        try:
            keys = logs.fields(first).keys()
        except (ValueError, InputError):
            if first.rstrip().endswith(b"}") and second.startswith(b'{"'):
                return True
            return names.is_log(self.name) and not _OPENS_JSON.match(first)
        return bool(second) or "request" in keys or _DOCUMENT_KEYS.isdisjoint(keys)

    def _from_document(self, document: Any) -> Iterator[Exchange]:
        faults, pieces = self.faults, self._pieces
        match document:
            case {"agentreplay": _}:
                self.is_ours = True
                yield from from_document(document, self.name, pieces).exchanges
            case {"interactions": list(interactions)}:
                self.times_are_starts = vcr.has_own_times(interactions)
                yield from vcr.read(interactions, faults, pieces)
            case {"requests": list(requests), "responses": list(responses)}:
                self.times_are_starts = False
                yield from vcr.read(vcr.paired(requests, responses), faults, pieces)
            case {"log": {"entries": list(entries)}}:
                yield from har.read(entries, faults, pieces)
            case dict() if logs.holds_request(document):
                yield from logs.read_parsed([document], faults, pieces)
            case list() if any(isinstance(item, dict) and logs.holds_request(item) for item in document):
                yield from logs.read_parsed(document, faults, pieces)
            case _:
                raise NotARecording(self.name)


def read(stream: BinaryIO, name: str, pieces: Pieces) -> Iterator[Exchange]:
    """The exchanges of a file that has to be sound. Raises InputError with the place of its first fault."""
    recording = Recording(name, pieces)
    yield from recording.read(stream)
    if faults := recording.faults.messages():
        raise InputError(faults[0])
