"""Secrets that stand near their name. The syntax between the two is not understood, so the value must look secret."""

import re
from collections.abc import Iterator

from agentreplay.redaction import values
from agentreplay.redaction.names import IDENTIFYING, Kind, kind_of, words
from agentreplay.redaction.spans import NEXT_LINE, Span, regex, trimmed

_REACH = 400  # characters after the name; a bound keeps the time linear
_WORD = r"""(?: (?P<quote>["'`]) | \*\* )? (?P<value> (?(quote) [^\s"'`]{8,} | [^\s"'`,;<\\-] [^\s"'`,;<\\]{7,} ) )"""
# In a sentence or a table. The words between must keep the secret as their subject, as `password hash is` does not.
_SAID = rf"""(?x) ["'`*]*+
    (?: (?P<gap> [ ](?:provided|given|used|set|reset|changed|updated) | ,[ ]the[ ]\w++[ ]one
          | [ ](?:for|of|on) (?: [ ][\w'@.-]{{1,60}}+(?<!\.) ){{1,4}}?
        )? (?: :\** | [ ](?:is|was|to):? )
      | [ \t]*+[|│]
    )? [ \t]++ {_WORD} (?!:|=[^=\s])
"""
# The value has a later line to itself, perhaps after a notebook's prompt.
_BELOW = rf"""(?x) (?P<gap> [^\r\n]{{0,60}}+ ) (?:{NEXT_LINE}){{1,2}} (?:Out\[\d+\]:[ ])? (?:b(?=["']))? {_WORD}
    (?<!:) (?(quote) (?P=quote) [,;)]* ) [ \t]*+ (?![^\r\n])
"""
_PRINTS = r"(?:\$ (?:echo|printenv|cat)|>>>|\(i?[Pp]db\)|In \[\d+\]:) .*$"
# In code the value is a later string, unless another name or the end of the statement comes first.
_CODE = r"""(?x) (?<=[ (\[{,=]) [bf]? (?P<quote>["']) (?P<value>[^\s"'`]{8,}) (?P=quote) (?!:[ ]?\S)
  | \n | [;}][ ] | \b (?!(?i:default|value)) \w++ ["']? [ ]? (?: :(?!:) | =(?!=) )
"""


def find(text: str, before: str, name: str, at: int) -> Span | None:
    """`before` is what leads up to the name, and `at` is where the name ends."""
    looks_secret = values.is_generated if kind_of(name) is Kind.TOKEN else values.is_cryptic
    for span in (_said(text, at), _below(text, before, at), *_in_code(text, at)):
        if span and looks_secret(span.secret) and values.is_secret_under(span.secret, name):
            return None if _leads_nowhere(before, name, text[at : at + 2]) else span
    return None


def _leads_nowhere(before: str, name: str, after: str) -> bool:
    """The verb `pass`, one name in a list of names, or a variable that is handed to a call."""
    is_listed = after in ('",', "',") and regex(r"""(?:,\s*|\n\s+)["']$""").search(before) and name[0] != "-"
    is_argument = after.startswith((",", ")")) and before.endswith(("(", ", ")) and not regex(_PRINTS).search(before)
    return name.lower() == "pass" or bool(is_listed) or is_argument


def _said(text: str, at: int) -> Span | None:
    match = regex(_SAID).match(text, at)
    return _literal(match) if match else None


def _below(text: str, before: str, at: int) -> Span | None:
    """The name's line must lead on to it, or be a command that prints it."""
    match = regex(_BELOW).match(text, at)
    leads_on = match and (regex(r"[\w ]*: *|\W*[=(,\[] *").fullmatch(match["gap"]) or regex(_PRINTS).search(before))
    return _literal(match) if match and leads_on else None


def _in_code(text: str, at: int) -> Iterator[Span]:
    """A password must be the next thing. A generated key stands out even after other words."""
    for string in regex(_CODE).finditer(text, at, at + _REACH):
        if not (value := string["value"]):
            return
        is_next = regex(r"\W*(?:(?:or|default\w*|value)\W+)?").fullmatch(text, at, string.start())
        if is_next or (regex(r"[\w+/=.-]{16,}").fullmatch(value) and values.is_generated(value)):
            yield Span.of(string, "value")


def _literal(match: re.Match[str]) -> Span | None:
    """Backticks mark code as often as they quote a value."""
    if any(regex(IDENTIFYING).fullmatch(word) for word in words(match["gap"] or "")):
        return None  # `the token's id is …`
    if match["quote"] in ('"', "'"):
        return Span.of(match, "value")
    span = trimmed(Span.of(match, "value"))
    return None if values.could_be_code(span.secret) else span
