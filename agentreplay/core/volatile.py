"""Naming the difference between two texts: a time, another order, an id.

These patterns only choose the name of a finding. Whether there is one never depends on how the text looks.
"""

import re
from bisect import bisect_left
from collections.abc import Sequence
from typing import Literal

Volatility = Literal["time", "order", "value"]

_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t|tember)?|Oct(?:ober)?"
    r"|Nov(?:ember)?|Dec(?:ember)?)"
)
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_TIME = re.compile(
    rf"""(?<![0-9])(?:
        \d{{4}}[-/.]\d\d?[-/.]\d\d?(?!\d)T? | \d\d?[-/.]\d\d?[-/.](?:19|20)\d\d\b
      | \d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?!\d)(?:\ ?[AaPp][Mm]\b)?(?:Z\b|\ ?[+-]\d\d:?\d\d\b|\ [A-Z]{{2,4}}T\b|\ UTC\b)?
      | 20\d\d[01]\d[0-3]\d(?:[T_-]?[0-2]\d[0-5]\d(?:[0-5]\d)?Z?)?\b
      | \b[12]\d{{9}}(?:\d{{3}}){{0,3}}(?:\.\d+)?\b
      | \b(?:{_DAY}\ (?:of\ )?{_MONTH}|{_MONTH}\.?\ +{_DAY}\b|{_MONTH}(?=\ \d{{4}}))(?:,?\ \d{{4}})?\b
      | \b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)(?:day|sday|nesday|rsday|urday)?\b
      | \b(?:\d+(?:\.\d+)?|an?)\ ?(?:[smhd]|sec|second|min|minute|hour|day|week|month|year)s?\ (?:ago|old|elapsed)\b
      | \bjust\ now\b
      | \d{{1,4}}\ ?[年月日时時点分秒년월일시분초] | (?:星期|周|週)[一二三四五六日天] | [月火水木金土日]曜日
      | datetime\([\d,\ ]+
    )""",
    re.VERBOSE,
)
_VALUE = re.compile(
    r"""\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b
      | (?:/tmp|/var/folders|/private/var|\\Temp)[/\\][^\s"']*
      | \b0x[0-9a-f]{6,}\b
      | (?<![0-9A-Za-z])(?:(?=[a-f]*\d)[0-9a-f]{8,}|(?=[A-Za-z]*\d[0-9A-Za-z]*[A-Za-z]\d)[0-9A-Za-z]{12,})(?![^\W_])
      | <secret-\d+>""",
    re.VERBOSE,
)
_PATH = re.compile(r"(?<![\w:/])(?:/[\w.@-]+){2,}")
_WORD = re.compile(r"\w+")
_TOKEN = re.compile(r"\w+|[^\w\s]")
_ESCAPE = re.compile(r"\\[nrt]")  # in JSON text, the letter of an escape would cling to the next word
_MARGIN = 200  # characters around a change, which hold any time or id that it is part of


def volatility(old: str, new: str) -> Volatility | None:
    """What kind of change turns one text into the other, if it is nothing but that."""
    old, new = _changed_lines(old, new)
    old_tokens, new_tokens = _TOKEN.findall(old), _TOKEN.findall(new)
    if old_tokens == new_tokens:
        return None
    if _TIME.sub("", old) == _TIME.sub("", new):
        return "time"
    if sorted(old_tokens) == sorted(new_tokens):
        return "order"
    return "value" if masked(old) == masked(new) else None


def same_message(old: str, new: str) -> bool:
    """Equal but for times, ids and the folder that the run was in."""
    old, new = _changed_lines(old, new)
    return without_paths(masked(old)) == without_paths(masked(new))


def resemblance(one: str, other: str) -> float:
    """The share of words that two texts have in common, from 0 to 1."""
    if one == other:
        return 1
    ours, theirs = set(_WORD.findall(one, 0, 50_000)), set(_WORD.findall(other, 0, 50_000))
    return len(ours & theirs) / (len(ours | theirs) or 1)


def words_shared(part: str, whole: str) -> float:
    """The share of one text's words that another holds."""
    words = set(_WORD.findall(part, 0, 50_000))
    return len(words.intersection(_WORD.findall(whole))) / (len(words) or 1)


def without_paths(text: str) -> str:
    return _PATH.sub("", text)


def masked(text: str) -> str:
    """Without its times and ids."""
    return _TIME.sub("", _VALUE.sub("", text))


def _changed_lines(old: str, new: str) -> tuple[str, str]:
    """Both texts without most of what they have in common, since the patterns are slow on a whole prompt."""
    start, end = (max(length - _MARGIN, 0) for length in common_ends(old, new))
    ours, theirs = (_ESCAPE.sub("\n", text[start : len(text) - end]).split("\n") for text in (old, new))
    if len(ours) == len(theirs):
        differing = [at for at, line in enumerate(ours) if line != theirs[at]]
        ours, theirs = [ours[at] for at in differing], [theirs[at] for at in differing]
    return "\n".join(ours), "\n".join(theirs)


def common_ends(old: str, new: str) -> tuple[int, int]:
    """How many characters two texts start with, and how many of the rest they end with."""
    start = common_length(old, new)
    return start, common_length(old[start:][::-1], new[start:][::-1])


def common_length(one: Sequence[object], other: Sequence[object]) -> int:
    """How many items two sequences start with. Bisection leaves the comparing to C."""
    return bisect_left(range(min(len(one), len(other))), True, key=lambda at: one[: at + 1] != other[: at + 1])
