"""The file of a project's accepted findings. Each has a line of its own, so that changes merge."""

from __future__ import annotations

import json
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from agentreplay.core.accepted import Accepted
from agentreplay.core.errors import InputError
from agentreplay.core.rules import RULES
from agentreplay.core.text import visible
from agentreplay.storage import files
from agentreplay.storage.damage import diagnose

NAME = "agentreplay-accepted.toml"
FORMAT = 1
SUITE = "the whole suite"
"""In place of a test's name, for the suite's floors."""

_HEAD = f"""\
# Findings that fail the build only if they hit more requests or lose a larger percent of their test's input.
# `pytest --agent-replay-accept=REASON` writes this file. A reason can be edited, and a line deleted.
format = {FORMAT}
"""


class _Line(Accepted, frozen=True, forbid_unknown_fields=True):
    test: str


class _Document(Struct, forbid_unknown_fields=True):
    format: int
    accepted: list[_Line]


def load(path: Path, name: str) -> dict[str, list[Accepted]]:
    """By test. Empty if there is no file."""
    if not path.exists():
        return {}
    data = files.read(path, name)
    try:
        document = tomllib.loads(data.decode("utf-8-sig"))
        if isinstance(version := document.get("format"), int) and version > FORMAT:
            raise ValueError(f"it has format {version}, newer than this release's {FORMAT}; upgrade")
        lines = msgspec.convert(document, _Document).accepted
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        diagnose(data, name)
        raise InputError(f"{name}: {error}") from None
    by_test: dict[str, list[Accepted]] = {}
    for line in lines:
        if line.rule not in RULES or not line.reason.strip():
            raise InputError(f"{name}: `{line.rule}` in {line.test} is no rule, or has no reason")
        by_test.setdefault(line.test, []).append(Accepted(*msgspec.structs.astuple(line)[:-1]))
    return by_test


def save(path: Path, by_test: Mapping[str, Sequence[Accepted]]) -> None:
    lines = [_line(test, entry) for test in sorted(by_test) for entry in sorted(set(by_test[test]))]
    files.replace(path, "\n".join([_HEAD, "accepted = [", *lines, "]", ""]))


def _line(test: str, entry: Accepted) -> str:
    fields = {"test": test, **msgspec.structs.asdict(entry)}
    values = {key: visible(value) if isinstance(value, str) else value for key, value in fields.items()}
    return "  { " + ", ".join(f"{key} = {json.dumps(v, ensure_ascii=False)}" for key, v in values.items()) + " },"
