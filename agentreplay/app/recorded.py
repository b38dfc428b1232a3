"""From the paths that a user gives to the traffic of each run."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path

from msgspec import Struct

from agentreplay import providers
from agentreplay.app.order import Turn, in_order
from agentreplay.core.errors import InputError
from agentreplay.http.body import Body, Pieces
from agentreplay.http.exchange import Exchange
from agentreplay.importers import NotARecording, Recording, names

Progress = Callable[[str, Iterable[Exchange]], Iterable[Exchange]]


class Source(Struct):
    """One file, or the files of one rotated log."""

    paths: list[str]
    """Oldest first."""
    named: bool
    """The user asked for it by name, so it has to hold a recording."""

    @property
    def name(self) -> str:
        return f"{names.live(self.paths[0])}*" if len(self.paths) > 1 else _shown(self.paths[0])


def find(paths: Iterable[str]) -> list[Source]:
    files: dict[str, dict[str, str]] = {}  # by log, then by absolute path, so that no file is read twice
    named = set()
    for path in paths:
        is_folder = path != "-" and Path(path).is_dir()
        for file in _search(Path(path)) if is_folder else [path]:
            absolute = os.path.abspath(file)  # noqa: PTH100, since a link belongs to the log that its own name tells
            files.setdefault(log := names.live(absolute), {}).setdefault(absolute, file)
            if not is_folder:
                named.add(log)
    return [Source(sorted(found.values(), key=names.age), log in named) for log, found in files.items()]


def _search(folder: Path) -> Iterator[str]:
    for file in sorted(folder.rglob("*")):
        hidden = any(part.startswith(".") or part == "node_modules" for part in file.relative_to(folder).parts)
        rotated_away = not file.suffix and file.with_suffix(".1").exists()
        if not hidden and (rotated_away or names.is_worth_opening(file.name)) and file.is_file():
            yield str(file)


def _shown(path: str) -> str:
    return "standard input" if path == "-" else path


class Traffic:
    """The model requests of one source, and an account of all else that it holds."""

    def __init__(self, source: Source, pieces: Pieces, progress: Progress) -> None:
        self.faults: list[str] = []
        self.headers: set[tuple[str, str]] = set()
        """Those that are not stored, and may be keys."""
        self.skipped = 0
        self.passed_over = 0
        self.places: dict[int, str] = {}
        """Where the requests are, by their numbers, for those whose number does not tell."""
        self._source, self._progress = source, progress
        self._recordings = [Recording(_shown(path), pieces) for path in source.paths]
        self._turns: list[Turn] = []
        self._doubtful: set[Turn] = set()
        for path, recording in zip(source.paths, self._recordings, strict=True):
            self._read(path, recording)
            self.faults += recording.faults.messages()
        self._settle_doubts()
        if source.named and self.passed_over == len(source.paths):
            self.faults, self.passed_over = [str(NotARecording(source.name))], 0

    @property
    def is_foreign(self) -> bool:
        """It was found in a folder and is no recording. Any text may be in a `.log`, and only JSON in the others."""
        if self._source.named or self._turns or any(file.faults.hide_requests for file in self._recordings):
            return False
        if names.may_hold_any_text(self._source.paths[0]):
            return True
        return self.passed_over == len(self._recordings)

    def exchanges(self) -> Iterator[Exchange]:
        turns = self._turns
        if not any(file.is_ours for file in self._recordings):
            turns = in_order(turns, by_time=all(file.times_are_starts for file in self._recordings))
        for number, turn in enumerate(turns, 1):
            if len(self._recordings) > 1 or not turn.exchange.place.endswith(f" {number}"):
                self.places[number] = turn.exchange.place
            yield turn.unpacked()

    def _read(self, path: str, recording: Recording) -> None:
        try:
            with nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as stream:
                for exchange in self._progress(recording.name, recording.read(stream)):
                    self._add(exchange, recording)
        except NotARecording:
            self.passed_over += 1
        except (OSError, InputError) as error:
            recording.faults.add(f"{recording.name}: {error.strerror}" if isinstance(error, OSError) else str(error))
            recording.faults.hide_requests = True

    def _add(self, exchange: Exchange, recording: Recording) -> None:
        self.headers.update(exchange.request.other_headers)
        doubtful = not recording.is_ours and providers.may_have_lost_prompt(exchange)
        if not doubtful and not providers.is_model_request(exchange.request):
            self.skipped += 1
            return
        if len(self._recordings) > 1:
            exchange.place = f"{recording.name}, {exchange.place}"
        self._turns.append(turn := Turn(exchange))
        if doubtful:
            self._doubtful.add(turn)

    def _settle_doubts(self) -> None:
        """Tell the model requests whose prompt was not kept from other traffic, now that the whole has been seen."""
        endpoints = {providers.endpoint(turn.exchange.request) for turn in self._turns if turn not in self._doubtful}
        other = set()
        for turn in self._doubtful:
            request = turn.exchange.request
            if providers.lost_prompt(turn.unpacked(), endpoints):
                turn.exchange.request = providers.as_unreadable(request)
            elif not (isinstance(request.body, Body) and providers.is_model_request(request)):
                other.add(turn)
        self._turns = [turn for turn in self._turns if turn not in other]
        self.skipped += len(other)
