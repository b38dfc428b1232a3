"""Errors that say which file is at fault, and where."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import msgspec

from agentreplay.core.errors import InputError

T = TypeVar("T")


class NotARecording(InputError):
    """A well-formed file that holds something else, such as a project's settings."""

    def __init__(self, name: str) -> None:
        super().__init__(f"{name}: not a cassette, a HAR file or a request log")


@contextmanager
def located(name: str, place: str = "") -> Iterator[None]:
    """Turn a complaint about a value into one about a place in a file."""
    try:
        yield
    except (ValueError, InputError) as error:
        raise InputError(f"{name}, {place}: {error}" if place else f"{name}: {error}") from None


def shaped(value: Any, shape: type[T]) -> T:
    """Check a value against a structure. Numbers may be quoted."""
    try:
        return msgspec.convert(value, shape, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(f"incomplete or malformed: {error}") from None
