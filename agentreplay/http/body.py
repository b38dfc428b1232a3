"""A request's JSON body, cut into pieces that are parsed only when they are new.

An agent resends nearly everything on each turn. Cutting a body at its top-level fields and at each message costs far
less than parsing it, and a piece that was seen before is recognised by its bytes.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import msgspec

from agentreplay.http import jsontext

HISTORY_FIELDS = ("messages", "input", "contents")

_cut_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_cut_list = msgspec.json.Decoder(list[msgspec.Raw]).decode


class Body(msgspec.Struct, frozen=True):
    fields: dict[str, bytes | list[bytes]]
    """In the order sent. A list of messages is held as its items."""

    def __contains__(self, name: str) -> bool:
        return name in self.fields

    def get(self, name: str, default: Any = None) -> Any:
        """A field's parsed value; `default` if it is absent or null."""
        value = jsontext.loads(self.raw(name)) if name in self.fields else None
        return default if value is None else value

    def raw(self, name: str) -> bytes:
        piece = self.fields.get(name, b"null")
        return piece if isinstance(piece, bytes) else b"[%s]" % b",".join(piece)

    def items(self, name: str) -> list[bytes]:
        pieces = self.fields.get(name)
        return pieces if isinstance(pieces, list) else []

    def parsed(self) -> dict[str, Any]:
        return {name: self.get(name) for name in self.fields}


class Pieces(dict[bytes, bytes]):
    """Cuts the bodies of one run, keeping one copy of each piece."""

    def __init__(self) -> None:
        self._last_history: tuple[bytes, list[bytes]] = b"[", []

    def __missing__(self, piece: bytes) -> bytes:
        self[piece] = piece
        return piece

    def cut(self, data: bytes | msgspec.Raw) -> Body | None:
        """None unless `data` is a JSON object."""
        try:
            return Body({name: self._cut_field(name, raw) for name, raw in _cut_object(data).items()})
        except RecursionError:
            raise jsontext.too_deep() from None
        except (ValueError, msgspec.DecodeError):
            pass
        try:  # msgspec refuses lone surrogates and NaN, which clients do send
            value = jsontext.loads(bytes(data))
        except ValueError:
            return None
        return self.of(value) if isinstance(value, dict) else None

    def of(self, value: Mapping[str, Any]) -> Body:
        """The body that holds an already parsed object."""
        return Body(
            {
                name: [self[jsontext.encode(item)] for item in field]
                if name in HISTORY_FIELDS and isinstance(field, list)
                else self[jsontext.encode(field)]
                for name, field in value.items()
            }
        )

    def _cut_field(self, name: str, raw: msgspec.Raw) -> bytes | list[bytes]:
        if name in HISTORY_FIELDS and memoryview(raw)[0] == ord("["):
            return self._cut_history(bytes(raw))
        return self[bytes(raw)]

    def _cut_history(self, data: bytes) -> list[bytes]:
        """Most often it starts like the last one, up to the message that held the marker, and only the rest is cut."""
        start, kept = self._last_history if data.startswith(self._last_history[0]) else (b"[", [])
        rest = list(map(bytes, _cut_list(b"[" + data[len(start) :])))
        pieces = kept + list(map(self.__getitem__, rest))
        if rest:
            self._last_history = data[: data.rindex(rest[-1], 0, -1)], pieces[:-1]
        return pieces
