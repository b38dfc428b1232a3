"""Request logs: JSON Lines, each a bare request body or a record around one.

A log may run to gigabytes, so it is read a line at a time and a request is never parsed whole.
"""

from __future__ import annotations

import codecs
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from agentreplay.cassette import damage
from agentreplay.cassette.importers import documents, messages, times
from agentreplay.cassette.importers.errors import NotARecording, located, shaped
from agentreplay.cassette.importers.source import MAX_LINE, MB
from agentreplay.wire import jsontext
from agentreplay.wire.body import HISTORY_FIELDS, Pieces
from agentreplay.wire.exchange import Exchange, Request

_PATIENCE = 1000  # lines without any request, after which the file is taken for other data
_cut = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class _Record(msgspec.Struct):
    url: str | None = None
    time: Any = None
    status: int | None = None
    response: Any = None


def fields(line: bytes) -> dict[str, Any]:
    """A line's top-level fields, left unparsed where that is possible."""
    try:
        return _cut(line)
    except (ValueError, RecursionError):  # msgspec refuses lone surrogates and NaN, which clients do send
        value = jsontext.loads(line.decode())
    if not isinstance(value, dict):
        raise ValueError("each line of a request log must be a JSON object")
    return value


def holds_request(record: Mapping[str, Any]) -> bool:
    return "request" in record or any(name in record for name in HISTORY_FIELDS)


def read(lines: Iterable[tuple[int, bytes]], name: str, pieces: Pieces) -> Iterator[Exchange]:
    """`lines` come with their numbers."""
    found = False
    filled = ((number, line) for number, line in lines if not line.isspace())
    for count, (number, line) in enumerate(filled, 1):
        place = f"line {number}"
        line = line.removeprefix(codecs.BOM_UTF8)  # logs get concatenated
        if not line.startswith(b"{"):
            damage.diagnose(line, name, number)
        with located(name, place):
            record = _checked_fields(line)
            exchange = _exchange(record, msgspec.Raw(line), place, pieces)
        found = found or holds_request(record)
        if not found and count > _PATIENCE:
            break
        yield exchange
    if not found:
        raise NotARecording(name)


def read_parsed(records: list[Any], name: str, pieces: Pieces) -> Iterator[Exchange]:
    """A log that was saved as one JSON array."""
    for number, record in enumerate(records, 1):
        place = f"item {number}"
        with located(name, place):
            exchange = _exchange(shaped(record, dict[str, Any]), record, place, pieces)
        yield exchange


def _checked_fields(line: bytes) -> dict[str, Any]:
    if len(line) > MAX_LINE:
        raise ValueError(f"longer than the limit of {MAX_LINE // MB} MB")
    try:
        if not line.isascii():
            line.decode()  # msgspec does not look inside the strings that it skips
        return fields(line)
    except UnicodeDecodeError:
        raise ValueError("not UTF-8 text; save the file as UTF-8") from None
    except json.JSONDecodeError as error:
        raise ValueError(f"invalid JSON at {documents.explain(error)}") from None


def _exchange(values: dict[str, Any], whole: Any, place: str, pieces: Pieces) -> Exchange:
    if "request" not in values:
        return Exchange(request=_request("", whole, pieces), place=place)
    record = shaped({key: _parsed(values[key]) for key in _Record.__struct_fields__ if key in values}, _Record)
    exchange = Exchange(
        request=_request(record.url or "", values["request"], pieces), time=times.seconds(record.time), place=place
    )
    if record.status or record.response is not None:
        exchange.response = messages.response(record.status or 200, {}, messages.content_of(record.response))
    return exchange


def _request(url: str, value: Any, pieces: Pieces) -> Request:
    if isinstance(value, msgspec.Raw) and (body := pieces.cut(value)):
        return Request("POST", url, {}, body)
    return messages.request("POST", url, {}, messages.content_of(_parsed(value)), pieces)


def _parsed(value: Any) -> Any:
    return jsontext.loads(bytes(value)) if isinstance(value, msgspec.Raw) else value
