"""Where secrets stand in a text, and how they are cut out of it."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import accumulate
from typing import NamedTuple

regex: Callable[[str], re.Pattern[str]] = cache(re.compile)
"""Compiles a pattern when it is first used, since the plugin is imported by test runs that never use it."""

NEXT_LINE = (
    r"[ \t]*+\r?\n(?:[\w./:-]{0,80}?\d[:→|\t]|(?:[\w/-]{0,80}+\.[\w./-]{1,80}?-)?\d{1,6}-"
    r"|[ \t]*+\d++[ ]?[→|\t:]|[+-])?[ \t]*+"
)
"""A line break, with the line number or diff mark and the indent that follow it."""


class Span(NamedTuple):
    start: int
    end: int
    secret: str
    """Decoded, so it is the same however the text spells it."""

    @classmethod
    def of(cls, match: re.Match[str], group: int | str = 0) -> "Span":
        return cls(*match.span(group), match[group])


def by_line(span: Span) -> Iterator[Span]:
    """Replacing each line on its own keeps the text's line numbers."""
    for line in regex(r"[^\r\n]+").finditer(span.secret):
        yield Span(span.start + line.start(), span.start + line.end(), line[0])


def trimmed(span: Span) -> Span:
    """Without the punctuation of the sentence or call around it."""
    unopened = "".join(closer for opener, closer in ("()", "[]", "{}") if opener not in span.secret)
    value = span.secret.rstrip(f".:{unopened}")
    return Span(span.start, span.start + len(value), value)


def merged(spans: Iterable[Span]) -> list[Span]:
    """In order and without overlaps. Of two readings of one place the shorter wins, as it is the more decoded."""
    result: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end, len(span.secret))):
        if not result or span.start >= result[-1].end:
            result.append(span)
        elif span.end > (last := result[-1]).end:
            result[-1] = Span(last.start, span.end, last.secret + span.secret[last.end - span.end :])
    return result


def overlapped(span: Span, others: list[Span]) -> Span | None:
    """The first of some merged spans that shares a character with this one."""
    index = bisect_right(others, span.start, key=lambda other: other.end)
    return others[index] if index < len(others) and others[index].start < span.end else None


def replace(pieces: list[str], spans: list[Span], placeholder: Callable[[str], str]) -> list[str]:
    """Spans count through the joined pieces. A placeholder goes in the piece where its secret starts."""
    text, ends = "".join(pieces), list(accumulate(map(len, pieces)))
    parts: list[list[str]] = [[] for _ in pieces]
    at = 0
    for start, end, secret in [*spans, Span(len(text), len(text), "")]:
        while at < start:
            index = bisect_right(ends, at)
            stop = min(start, ends[index])
            parts[index].append(text[at:stop])
            at = stop
        if secret:
            parts[bisect_right(ends, start)].append(placeholder(secret))
        at = end
    return ["".join(part) for part in parts]
