"""Searching text through its escapes, with each result traced back to the characters that spell it."""

import html
import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator

from agentreplay.redaction.spans import Span, regex

Finder = Callable[[str, str], list[Span]]
"""Takes plain text and the name of the JSON field that holds it, if there is one."""

_JSON_ESCAPE = r'\\(?:u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|["\\/bfnrt])'
_STRING = rf'"((?:[^"\\\n]++|{_JSON_ESCAPE})*+)(?:"|\Z)'
# Only the tokens are checked, so JSON Lines and a stream's unfinished tool input pass too.
_JSON = (
    rf'(?=\s*[\[{{"])(?:{_STRING}|[\s\[\]{{}},:]++|-?\d[\d.]*+(?:[eE][+-]?\d+)?(?!-)|true|false|null|NaN|-?Infinity)*+'
)
_ESCAPE = (
    r"\x1b\[[\d;]*[mK]"
    r"|\\\\*+(?:(?:u001[bB]|x1[bB]|033|e)\[[\d;]*[mK]|u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|[nrt\"'/])?"
    r"|%[02-7][0-9A-Fa-f]"
    r"|&(?:quot|apos|amp|lt|gt|#\d\d|#x[0-9a-fA-F]{2});"
)


def search(text: str, name: str, find: Finder) -> list[Span]:
    """JSON is searched a string at a time, so no span can take in a quote or half of an escape."""
    if regex(_JSON).fullmatch(text):
        return list(_search_json(text, name, find))
    spans = find(text, name)
    plain = regex(_ESCAPE).sub(_unescape, text) if any(mark in text for mark in "\\%&\x1b") else text
    if plain != text and (more := find(plain, name)):
        return [*spans, *_traced(more, text, _ESCAPE, _unescape)]
    return spans


def _search_json(text: str, name: str, find: Finder) -> Iterator[Span]:
    for string, value, owner in _strings(text, name):
        if spans := search(value, owner, find):
            for start, end, secret in _traced(spans, string[1], _JSON_ESCAPE, _unescape_json):
                yield Span(string.start(1) + start, string.start(1) + end, secret)


def _strings(text: str, key: str) -> Iterator[tuple[re.Match[str], str, str]]:
    """Each string of some JSON, with its decoded value and the name that it goes by."""
    label = previous = ""
    at = 0
    for string in regex(rf"{_STRING}(\s*:)?").finditer(text):
        value = json.loads(f'"{string[1]}"', strict=False) if "\\" in string[1] else string[1]
        gap, at = text[at : string.start()], string.end()
        if "}" in gap:
            key = label = ""
        elif gap.strip() == "{":  # {"db_password": {"sensitive": true, "value": "…"}}
            label = key
        if string[2]:
            key, previous = label if label and value.lower() in ("value", "parametervalue") else value, ""
            yield string, value, ""
            continue
        is_argument = previous.startswith(("-", "x-", "X-")) and "," in gap  # ["--password", "…"], or a header
        yield string, value, previous if is_argument else key
        if key.lower().endswith(("name", "key")):  # {"name": "DB_PASSWORD", "value": "…"}
            label = value
        previous = value


def _unescape_json(escape: re.Match[str]) -> str:
    return str(json.loads(f'"{escape[0]}"'))


def _unescape(escape: re.Match[str]) -> str:
    """Any number of backslashes count as one, which undoes all levels of quoting at once. Colour codes vanish."""
    code = escape[0].lstrip("\\")
    if "[" in code:
        return ""
    if code.startswith(("u", "x", "%")):
        return chr(int(code[1:], 16))
    return {"": "\\", "n": "\n", "r": "\r", "t": "\t"}.get(code) or html.unescape(code)


def _traced(spans: list[Span], source: str, pattern: str, unescape: Callable[[re.Match[str]], str]) -> Iterator[Span]:
    """Moves spans from decoded text to its source."""
    ends, shifts = [0], [0]  # where each escape ends once decoded, and how far the source is ahead from there on
    for escape in regex(pattern).finditer(source):
        shifts.append(shifts[-1] + len(escape[0]) - len(unescape(escape)))
        ends.append(escape.end() - shifts[-1])
    for start, end, secret in spans:
        last = bisect_left(ends, end)
        if last == len(ends) or ends[last] > end or "[" in source[end + shifts[last - 1] - 1 : end + shifts[last]]:
            last -= 1  # a colour code that follows the secret stays
        yield Span(start + shifts[bisect_right(ends, start) - 1], end + shifts[last], secret)
