"""Encoding values for another process. The text is ASCII, since xdist cannot carry a lone surrogate."""

import json
from typing import TypeVar

import msgspec

T = TypeVar("T")


def pack(value: msgspec.Struct) -> str:
    return json.dumps(msgspec.to_builtins(value))


def unpack(text: str, kind: type[T]) -> T:
    return msgspec.convert(json.loads(text), kind)
