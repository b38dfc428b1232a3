"""The ways in which recorders and logs spell a time."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

_EPOCH = re.compile(r"\d{1,19}(?:\.\d+)?(?:e\+?\d\d?)?")
_COMPACT = re.compile(r"(20\d\d[01]\d[0-3]\d)(\d{6})")
_YEAR_FIRST = re.compile(r"^(\d{4})[/.](\d\d)[/.](\d\d)")
_YEAR_LAST = re.compile(r"\d\d?[-/.]\d\d?[-/.]\d{2,4}\b")
_TWELVE_HOUR = re.compile(r"(?<![a-z])[ap]\.?m\b", re.IGNORECASE)
_LATEST = 1e11  # in seconds the year 5138, in milliseconds 1973


def seconds(value: object) -> float | None:
    """Since the epoch; None for no value. A time without a zone is taken as UTC, since only gaps matter."""
    text = "" if value is None else str(value).strip()
    if not text:
        return None
    if compact := _COMPACT.fullmatch(text):
        text = "T".join(compact.groups())
    if _EPOCH.fullmatch(text):
        number = float(text)
        while number >= _LATEST:  # milliseconds, microseconds or nanoseconds
            number /= 1000
        return number
    moment = _moment(text)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _moment(text: str) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(_YEAR_FIRST.sub(r"\1-\2-\3", text).upper().removesuffix(" UTC"))
    if not _TWELVE_HOUR.search(text):  # the parser of HTTP dates would take `PM` for a zone
        with suppress(ValueError, OverflowError):
            return parsedate_to_datetime(text)
    cause = "is ambiguous, as day and month can come in either order" if _YEAR_LAST.match(text) else "is not understood"
    raise ValueError(f"the time {text[:60]!r} {cause}; write it as 2027-01-31T10:00:00Z or as epoch seconds")
