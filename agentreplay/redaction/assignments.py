"""Secrets that show by their name: a name, a separator and a literal value, in any common language."""

import re
import string
from collections.abc import Iterator
from typing import NamedTuple

from agentreplay.redaction import nearby, values
from agentreplay.redaction.names import STEMS, Kind, kind_of
from agentreplay.redaction.spans import NEXT_LINE, Span, regex, trimmed

_NAME_CHARACTERS = string.ascii_letters + string.digits + "_.-"
_SCHEME = r"(?: (?i:bearer|basic|token|bot|apikey)[ ] | base64: )?+"

# What gives a name its value.
_SEPARATOR = rf"""(?x)
    (?P<closer> ["'`]? \]? (?:\*\*)? )
    (?: (?P<firm>
            (?: [ ]?:[ ]*+ [\w&] [\w.\[\]|&<>?' ]{{0,40}}          # a type, as in Python, TypeScript and Rust
              | [ ]++(?i:(?:as[ ])?string) | [ ]*+\{{[ a-z;]++\}} | \[\d*\]       # Go, Basic, C# and C
            ) [ ]=[ ]++ (?=\S{{0,60}}["'`])
          | [ \t]++ (?:\w{{1,20}}:)? (?i:value|content)= | </key>\s*+<string>       # XML
          | ,? (?:[ ]"Type":[ ]"\w++",)? (?:{NEXT_LINE}|[ ]*+)    # a list of names and values
            ["']?[vV]alue["']? [ ]*+[:=][ ]++
          | [ :=]*+\{{ [^{{}}]{{0,200}}? (?: \bdefault[ ]*+= | "value": ) [ ]*+     # a block that describes the name
          | :[ ]*+ [|>][+-]? {NEXT_LINE}                          # a YAML block
          | :- (?=[^\s}}]{{1,200}}\}})                             # a default in the shell
          | [ \t]*+ (?: := | => | [?|]{{0,2}}=(?!=) | <- | :(?!:)(?:\*\*(?=[ ]))? ) [ \t]*+ (?!\(?[\r\n])
        )
      | (?P<tag> (?:[ ][^<>\n]{{0,100}})? > (?:<!\[CDATA\[)? )
      | (?P<fallback> \)? [ ]*+ (?: \|\| | \?\? | \?: | (?<=[^"'`][ ])or | [,({{] ) [ ]*+ (?=(?:default=)?["']) )
      | (?P<space> [ \t]++ )
    )
"""
_VALUE = rf"""(?x)
    (?P<call> (?: (?:new[ ])? [\w.:!\[\]]{{1,40}} \( ){{0,2}} \[? (?:default=)? (?=[a-z]?["']) )?
    (?: (?:[bBrRuUfL@]|br|rb)? (?P<quote> \"\"\" | \'\'\' | ["'`] ) {_SCHEME}
        (?P<quoted> (?: (?!(?P=quote)) [^\\\n] | \\[^nr\n] )*+ ) (?: (?:\\[nr])* (?P=quote) (?!\w) | \Z )
      | {_SCHEME}
        (?P<bare>
            (?: [^\s"'`\\<,;&?\x1b] | '(?=\w) | \\(?![nrtuxe0"'\\\s]) | <(?![/>]|br)
              | [,;&?] (?! [\w.-]{{1,40}}(?:[ ]\w+)?[=:] | [\s"'\\\x1b] | $ )  # unless it ends the item of a list
            ){{1,200}}+ [\w+/.~%-]*+ =*+
        )
    )
"""
# `SecretStr("…")` holds the value itself, where `settings.get("…")` holds only its name.
_WRAPPER = r"(?i)(?:str|string|bytes?|::from)\($|default=$"
_CONTENT = rf"(?:{NEXT_LINE}|[ ]*+)([^<>\n]*[^<>\s])(?:\]\]>|(?:{NEXT_LINE}|[ ]*+)</)"
_PARAMETER = r"""(?:[^\s&#?"'`<>\\\x1b]|\?(?![\w.-]{1,99}=))+(?<![.,;)\]])"""


class _Assignment(NamedTuple):
    before: str
    name: str
    separator: re.Match[str]
    value: str
    after: str


def find(text: str, lower: str) -> Iterator[Span]:
    for stem in regex(rf"(?:{STEMS})[a-z\d_.-]{{0,60}}+").finditer(lower):
        start, end = stem.span()
        head = text[max(0, start - 80) : start]
        before = head.rstrip(_NAME_CHARACTERS)
        name = head[len(before) :] + text[start:end]
        if before.lower().endswith(("api ", "access ", "secret ", "license ")) and name.lower() in ("key", "token"):
            name = f"api {name}"
        if text.startswith(":", end) and (name == "PASS" or regex(r"arn:\S*$").search(before)):
            continue  # a test's verdict, or a part of an address in AWS
        if before.endswith(("?", "&")) and text.startswith("=", end) and kind_of(name) is not Kind.PASSWORD:
            span = _parameter(text, end + 1, name)
        elif kind_of(name):
            span = _assigned(text, before, name, end) or nearby.find(text, before, name, end)
        else:
            continue
        if span:
            yield span


def in_field(text: str, name: str) -> Iterator[Span]:
    """For a JSON string, which is a literal from end to end."""
    if (
        kind_of(name)
        and (line := regex(rf"(?x) {_SCHEME} (.+) \n?").fullmatch(text))
        and values.is_secret_under(line[1], name)
    ):
        yield Span.of(line, 1)


def _parameter(text: str, at: int, name: str) -> Span | None:
    """In a URL or a form every value is a literal, however short, and a signature is a credential."""
    kind = Kind.TOKEN if name == "key" else kind_of(name)
    if kind is Kind.SECRET or regex(r"(?i)(?:^|[_-])sig(?:nature)?$").search(name):
        kind = Kind.PASSWORD
    value = kind and regex(_PARAMETER).match(text, at)
    return Span.of(value) if kind and value and values.is_secret(value[0], kind, name) else None


def _element(text: str, before: str, name: str, tag: re.Match[str]) -> Span | None:
    content = regex(_CONTENT).match(text, tag.end())
    is_start_tag = not before.endswith("/") and not regex(r"secret-\d+").fullmatch(name)
    return Span.of(content, 1) if content and is_start_tag and values.is_secret_under(content[1], name) else None


def _assigned(text: str, before: str, name: str, at: int) -> Span | None:
    if not (separator := regex(_SEPARATOR).match(text, at)):
        return None
    if separator["tag"]:
        return _element(text, before, name, separator)
    if before.endswith(('? "', "? '")):
        return None  # the colon of `hidden ? "password" : "text"`
    if not (match := regex(_VALUE).match(text, separator.end())):
        return None
    span = Span.of(match, "quoted") if match["quote"] else trimmed(Span.of(match, "bare"))
    found = _Assignment(before, name, separator, span.secret, text[span.end : span.end + 40])
    is_lookup = match["call"] and not regex(_WRAPPER).search(match["call"])
    if not _is_firm(found) or (is_lookup and not values.is_cryptic(found.value)):
        return None
    is_literal = not _is_between_strings(found.value) if match["quote"] else _is_bare_literal(found)
    return span if is_literal and values.is_secret_under(found.value, name) else None


def _is_firm(found: _Assignment) -> bool:
    """Whether the separator can mean nothing else here, so that even a plain word after it is the value."""
    before, name, separator = found.before, found.name, found.separator
    if separator["space"]:  # after a flag, or in a command that sets a variable
        return _is_flag(found) or bool(regex(r"\b(?:ENV|define|setenv|set -\w+) +$").search(before))
    if "," in (separator["fallback"] or ""):  # `getenv("TOKEN", "…")`, but not a list of names
        return bool(regex(r"(?i)(?:env\w*|get\w*|set\w*|put|fetch|define|config)\(.$").search(before))
    if regex(r"[({]").search(separator["fallback"] or ""):
        return bool(regex(r"(?i)(?:^|\.)(?:set|with)").search(name))
    return True


def _is_flag(found: _Assignment) -> bool:
    """One dash that starts a line is a diff mark."""
    return found.name.startswith("--") or (found.name.startswith("-") and bool(regex(r"\w $").search(found.before)))


def _is_between_strings(value: str) -> bool:
    """In `"password=" + password + "&"` the quotes enclose code."""
    return bool(regex(r"[+.].*[+.]$|[,;)\]}](?:\s|$)").match(value))


def _is_bare_literal(found: _Assignment) -> bool:
    value, separator = found.value, found.separator
    is_json_number = separator["closer"].startswith('"') and value.isdigit()
    is_next_flag = separator["space"] and value.startswith("-")
    is_sentence = ":" in separator[0] and regex(r" [A-Za-z]").match(found.after) and not values.is_cryptic(value)
    if len(value) < 4 or is_json_number or is_next_flag or is_sentence:
        return False
    return not values.could_be_code(value) or _is_setting(found)


def _is_setting(found: _Assignment) -> bool:
    """Whether a bare word stands where only a configuration file or a command line would put it."""
    before, name, separator, value, after = found
    if not regex(r"[^\W_]\w*[!?]*").fullmatch(value):
        return False
    if _is_flag(found):
        is_usage = value.isupper() or regex(r"(?:option|flag|argument|parameter)s?|with|when|from").fullmatch(value)
        return not is_usage and (separator[0] == "=" or kind_of(name) is Kind.PASSWORD)
    if separator["space"]:
        return True
    ends_line = bool(regex(r"[ \t]*(?:\r?\n|$| #)").match(after))
    if separator[0] == "=" and not after.startswith((",", ")")):  # the shell, a connection string or a form
        return (
            name.isupper() or ends_line or before.endswith((";", "&", "?")) or bool(regex(r"&|;\w| \w+=").match(after))
        )
    if regex(r"(?!(?i:pass\w*|pw\w*)\d$)[^\W\d_]{2,}(?:\d+!*|!+)").fullmatch(value):
        return ends_line
    is_yaml_or_ini = "=" not in separator[0] or (regex(r"(?:^|[\n\t→])$").search(before) and "self." not in name)
    return ends_line and value.isalpha() and value.islower() and bool(is_yaml_or_ini)
