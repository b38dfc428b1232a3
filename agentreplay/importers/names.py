"""What a file's name tells: whether it is worth opening, and which log it was rotated out of."""

import re
from pathlib import Path

_PACKED = re.compile(r"\.(?:gz|bz2|xz|zst|zip|lz4)$", re.IGNORECASE)
_DATE = r"[-._]20\d\d-?[01]\d-?[0-3]\d(?:[-._T]?\d)*Z?"
_ROTATED = (
    re.compile(r"(?P<stem>.+)(?P<suffix>\.(?:log|jsonl|ndjson|json))(?P<mark>[-._]\d[-._:T\d]*Z?|\.old)", re.I),
    re.compile(rf"(?P<stem>.+?)(?P<mark>{_DATE})(?P<suffix>\.(?:log|jsonl|ndjson))", re.I),
    re.compile(r"(?P<stem>.+)(?P<mark>\.\d+)(?P<suffix>\.log)", re.I),
    re.compile(r"(?P<stem>[^.]+)(?P<suffix>)(?P<mark>\.\d{1,3})"),
)
# `run.1.jsonl` may as well be one of several runs, so it counts as rotated only beside `run.jsonl`.
_NUMBERED = re.compile(r"(?P<stem>.+)(?P<mark>\.\d+)(?P<suffix>\.(?:jsonl|ndjson))", re.I)
_LOGS = (".log", ".jsonl", ".ndjson")
_DOCUMENTS = (".json", ".yaml", ".yml", ".toml", ".har")


def live(path: str) -> str:
    """The path before it was rotated or compressed: `gateway.log` for `gateway.log.2.gz`."""
    return _split(path)[0]


def is_log(path: str) -> bool:
    return live(path).lower().endswith(_LOGS)


def may_hold_any_text(path: str) -> bool:
    """True of a `.log`, and of a rotated file with no suffix, such as `gateway.1`."""
    name, mark = _split(path)
    return name.lower().endswith(".log") or bool(mark and not Path(name).suffix)


def is_worth_opening(path: str) -> bool:
    return live(path).lower().endswith(_LOGS + _DOCUMENTS) or may_hold_any_text(path)


def age(path: str) -> tuple[bool, list[int]]:
    """Sorts the files of one log from the oldest to the live one. Dates count up, and numbers count down."""
    mark = _split(path)[1]
    numbers = [int(digits) for digits in re.findall(r"\d+", mark)]
    return not mark, numbers if re.match(_DATE, mark) else [-number for number in numbers]


def _split(path: str) -> tuple[str, str]:
    folder, name = Path(path).parent, _PACKED.sub("", Path(path).name)
    for pattern in _ROTATED:
        if found := pattern.fullmatch(name):
            return str(folder / (found["stem"] + found["suffix"])), found["mark"]
    if (found := _NUMBERED.fullmatch(name)) and (plain := folder / (found["stem"] + found["suffix"])).exists():
        return str(plain), found["mark"]
    return str(folder / name), ""
