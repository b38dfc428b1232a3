"""Errors that say which file is at fault, and where."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import msgspec

from agentreplay.core.errors import InputError
from agentreplay.core.text import count

T = TypeVar("T")

_SHOWN = 5


class NotARecording(InputError):
    """A well-formed file that holds something else, such as a project's settings."""

    def __init__(self, name: str) -> None:
        super().__init__(f"{name}: not a cassette, a HAR file or a request log")


class Faults:
    """The records of one file that could not be read. They fail the check, and the others are still judged."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.hide_requests = False
        """What could not be read shows signs of a model request, or could hold anything."""
        self._first: list[str] = []
        self._rest = 0
        self._last = ""

    def add(self, message: str) -> None:
        if len(self._first) < _SHOWN:
            self._first.append(message)
        else:
            self._rest, self._last = self._rest + 1, message

    def messages(self) -> list[str]:
        between = [f"{self.name}: {count(self._rest - 1, 'more record')} could not be read"] if self._rest > 1 else []
        return [*self._first, *between, self._last] if self._rest else self._first

    def sound(self, records: Iterable[Any], noun: str, read: Callable[[Any, str], T]) -> Iterator[T]:
        """What `read` makes of each record and its place."""
        for number, record in enumerate(records, 1):
            place = f"{noun} {number}"
            try:
                yield read(record, place)
            except (ValueError, InputError) as error:
                self.add(f"{self.name}, {place}: {error}")


@contextmanager
def located(name: str) -> Iterator[None]:
    """Turn a complaint about a value into one about a file."""
    try:
        yield
    except (ValueError, InputError) as error:
        raise InputError(f"{name}: {error}") from None


def shaped(value: Any, shape: type[T]) -> T:
    """Check a value against a structure. Numbers may be quoted."""
    try:
        return msgspec.convert(value, shape, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(f"incomplete or malformed: {error}") from None
