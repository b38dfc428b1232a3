"""The cassette: one test's exchanges, each request stored as what it adds to earlier ones.

"system": {"$from": 1}                            this field as in exchange 1
"messages": [{"$from": 4, "items": [0, 7]}, …]    the first seven messages of exchange 4, then new ones
"""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Struct

from agentreplay.core.errors import InputError
from agentreplay.core.model.call import Allowance, Fork
from agentreplay.core.volatile import common_length
from agentreplay.http import jsontext
from agentreplay.http.body import HISTORY_FIELDS, Body, Pieces
from agentreplay.http.exchange import Exchange, Request, Response
from agentreplay.redaction import Redactor
from agentreplay.storage import files
from agentreplay.storage.damage import diagnose
from agentreplay.storage.notation import Packer, Unpacker, pretty

FORMAT = 1
_WORTH_A_REFERENCE = 60  # bytes
_HEAD = 4096  # bytes, which hold all that comes before the exchanges
_MAX_MESSAGES = 100_000  # in one request, which is the API's limit too

_Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e12)]


class Cassette(Struct):
    test: str
    recorded_at: datetime
    exchanges: list[Exchange]
    variables: list[str] | None = None
    """The names of the environment variables that the test needs in order to send its requests."""


class _Message(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    headers: dict[str, str] = {}
    json: Any = None
    text: Any = None
    base64: str | None = None


class _Request(_Message, kw_only=True):
    method: str
    url: str


class _Response(_Message, kw_only=True):
    status: int
    events: list[dict[str, Any]] | None = None


class _Entry(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    number: int
    time: _Seconds
    latency: _Seconds = 0
    idle: _Seconds = 0
    fork: Fork | None = None
    may_cut: Fork | None = None
    allow: tuple[Allowance, ...] = ()
    teardown: bool = False
    request: _Request
    response: _Response | None = None
    ended: Literal["", "closed", "cancelled", "timeout", "dropped"] = ""


class _Document(Struct, forbid_unknown_fields=True):
    agentreplay: int
    test: str
    recorded_at: datetime
    exchanges: list[_Entry]
    variables: list[str] | None = None


def load(path: Path, name: str, pieces: Pieces) -> Cassette:
    data = files.read(path, name)
    try:
        return from_document(json.loads(data), name, pieces)  # each piece's depth is checked when it is read
    except RecursionError:
        raise InputError(f"{name}: {jsontext.too_deep()}") from None
    except ValueError as error:
        diagnose(data, name)
        place = f"{name}, line {error.lineno}" if isinstance(error, json.JSONDecodeError) else name
        raise InputError(f"{place}: the cassette is damaged or cut short ({str(error).partition(':')[0]})") from None


def is_newer(path: Path) -> bool:
    """Such a file is never replaced, since this release cannot tell what would be lost."""
    with suppress(OSError), path.open("rb") as file:
        version = re.search(rb'"agentreplay": *(\d{1,9})', file.read(100))
        return version is not None and int(version[1]) > FORMAT
    return False


def variables(path: Path) -> list[str] | None:
    """Read from the head of the file alone. None for a cassette that does not list them."""
    with suppress(OSError), path.open("rb") as file:
        if listed := re.search(rb'"variables": *\[([^]]*)\]', file.read(_HEAD).partition(b'"exchanges"')[0]):
            return re.findall(r"\w+", listed[1].decode("ascii", "replace"), re.ASCII)
    return None


def from_document(document: Any, name: str, pieces: Pieces) -> Cassette:
    version = document.get("agentreplay") if isinstance(document, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{name}: this is not an agentreplay cassette")
    if version > FORMAT:
        raise InputError(f"{name}: the cassette has format {version}, newer than this release's {FORMAT}; upgrade")
    try:
        stored = msgspec.convert(document, _Document)
    except msgspec.ValidationError as error:
        raise InputError(f"{name}: the cassette is damaged ({error})") from None
    reader = _Reader(pieces)
    exchanges = []
    for entry in stored.exchanges:
        try:
            exchanges.append(reader.exchange(entry))
        except (KeyError, IndexError, TypeError, ValueError, AttributeError):
            raise InputError(
                f"{name}, exchange {entry.number}: the cassette is damaged, or a part is missing"
            ) from None
    recorded_at = stored.recorded_at if stored.recorded_at.tzinfo else stored.recorded_at.replace(tzinfo=UTC)
    return Cassette(stored.test, recorded_at, exchanges, stored.variables)


def dumps(cassette: Cassette, redactor: Redactor) -> str:
    writer, exchanges = _Writer(), redactor.exchanges(cassette.exchanges)
    entries = [writer.entry(number, exchange) for number, exchange in enumerate(exchanges, 1)]
    head = {
        "agentreplay": FORMAT,
        "test": redactor.text(cassette.test),
        "recorded_at": cassette.recorded_at.isoformat(),
        "variables": cassette.variables,
    }
    return pretty(head | {"exchanges": entries}) + "\n"


class _Reader:
    def __init__(self, pieces: Pieces) -> None:
        self._pieces = pieces
        self._unpacker = Unpacker()
        self._bodies: dict[int, Body] = {}

    def exchange(self, entry: _Entry) -> Exchange:
        sent, got = entry.request, entry.response
        body: Body | bytes = self._data(sent)
        if sent.json is not None:
            body = self._bodies[entry.number] = Body({name: self._field(name, v) for name, v in sent.json.items()})
        response = None
        if got:
            events = None if got.events is None else self._unpacker.unpack_events(got.events)
            if not all("data" in event for event in events or ()):
                raise ValueError
            response = Response(got.status, got.headers, self._unpacker.unpack(got.json), events, self._data(got))
        return Exchange(
            request=Request(sent.method, sent.url, sent.headers, body),
            response=response,
            ended=entry.ended,
            time=entry.time,
            latency=entry.latency,
            idle=entry.idle,
            fork=entry.fork,
            may_cut=entry.may_cut,
            allowances=entry.allow,
            teardown=entry.teardown,
            place=f"exchange {entry.number}",
        )

    def _field(self, name: str, value: Any) -> bytes | list[bytes]:
        if isinstance(value, dict) and "$from" in value:
            return self._bodies[value["$from"]].fields[name]
        if name not in HISTORY_FIELDS or not isinstance(value, list):
            return self._piece(value)
        items: list[bytes] = []
        for item in value:
            if isinstance(item, dict) and "$from" in item:
                items += self._bodies[item["$from"]].items(name)[slice(*item["items"])]
            else:
                items.append(self._piece(item))
            if len(items) > _MAX_MESSAGES:
                raise ValueError
        return items

    def _piece(self, value: Any) -> bytes:
        return self._pieces[jsontext.encode(self._unpacker.unpack(value))]

    def _data(self, message: _Message) -> bytes:
        text: str = self._unpacker.unpack(message.text or "")
        return base64.b64decode(message.base64) if message.base64 else text.encode()


class _Writer:
    def __init__(self) -> None:
        self._packer = Packer()
        self._fields: dict[tuple[str, bytes], int] = {}
        self._items: dict[tuple[str, bytes], tuple[int, list[bytes], int]] = {}

    def entry(self, number: int, exchange: Exchange) -> dict[str, Any]:
        request, body = exchange.request, exchange.request.body
        sent = {"method": request.method, "url": request.url, "headers": request.headers}
        if isinstance(body, Body):
            sent["json"] = {name: self._field(number, name, piece) for name, piece in body.fields.items()}
        else:
            sent |= self._data(body)
            sent.pop("base64", None)  # it could hide a secret, and the call is matched by its URL well enough
        entry = {
            "number": number,
            "time": exchange.time or 0.0,
            "latency": exchange.latency,
            "idle": exchange.idle,
            "fork": msgspec.to_builtins(exchange.fork),
            "may_cut": msgspec.to_builtins(exchange.may_cut),
            "allow": msgspec.to_builtins(exchange.allowances),
            "teardown": exchange.teardown,
            "request": sent,
            "response": exchange.response and self._response(exchange.response),
            "ended": exchange.ended,
        }
        return {name: value for name, value in entry.items() if value or name == "time"}

    def _response(self, response: Response) -> dict[str, Any]:
        got: dict[str, Any] = {"status": response.status, "headers": response.headers}
        if response.events is not None:
            return got | {"events": self._packer.pack_events(response.events)}
        return got | (
            self._data(response.data) if response.json is None else {"json": self._packer.pack(response.json)}
        )

    def _field(self, number: int, name: str, piece: bytes | list[bytes]) -> Any:
        if isinstance(piece, list):
            return list(self._history(number, name, piece))
        if len(piece) >= _WORTH_A_REFERENCE and (first := self._fields.setdefault((name, piece), number)) != number:
            return {"$from": first}
        return self._packer.pack(jsontext.loads(piece))

    def _history(self, number: int, name: str, pieces: list[bytes]) -> Iterator[Any]:
        at = 0
        while at < len(pieces):
            source, theirs, start = self._items.get((name, pieces[at]), (0, [], 0))
            length = common_length(pieces[at:], theirs[start:])
            if length > 1 or (length and len(pieces[at]) >= _WORTH_A_REFERENCE):
                yield {"$from": source, "items": [start, start + length]}
            else:
                yield self._packer.pack(jsontext.loads(pieces[at]))
            at += length or 1
        self._items.update(((name, pieces[at]), (number, pieces, at)) for at in reversed(range(len(pieces))))

    def _data(self, data: bytes) -> dict[str, Any]:
        try:
            return {"text": self._packer.pack(data.decode())} if data else {}
        except UnicodeDecodeError:
            return {"base64": base64.b64encode(data).decode()}
