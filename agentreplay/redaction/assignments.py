"""Secrets that show by their name: a name, a separator and a literal value, in any common language."""

import re
import string
from collections.abc import Iterator
from typing import NamedTuple

from agentreplay.redaction import values
from agentreplay.redaction.names import STEMS, Kind, kind_of
from agentreplay.redaction.spans import Span, regex

_NAME_CHARACTERS = string.ascii_letters + string.digits + "_.-"
_SCHEME = r"(?: (?i:bearer|basic|token|bot|apikey)[ ] | base64: )?+"
# It passes over a line number or a diff mark.
_NEXT_LINE = r"[ \t]*+\r?\n(?:[\w./:-]{0,80}?\d[:→|\t-]|[ \t]*+\d++[ ]?[→|\t:]|[+-])?[ \t]*+"

# A firm separator gives the name a value. A loose one only may, so it needs a value that looks like a secret.
_SEPARATOR = rf"""(?x)
    (?P<closer> ["'`]? \]? (?:\*\*)? )
    (?: (?P<firm>
            (?: [ ]?:[ ]*+ [\w&] [\w.\[\]|&<>?' ]{{0,40}}          # a type, as in Python, TypeScript and Rust
              | [ ]++(?i:(?:as[ ])?string) | [ ]*+\{{[ a-z;]++\}} | \[\d*\]       # Go, Basic, C# and C
            ) [ ]=[ ]++ (?=\S{{0,60}}["'`])
          | [ \t]++ (?:\w{{1,20}}:)? (?i:value|content)= | </key>\s*+<string>       # XML
          | ,? (?:[ ]"Type":[ ]"\w++",)? (?:{_NEXT_LINE}|[ ]*+)    # a list of names and values
            ["']?[vV]alue["']? [ ]*+[:=][ ]++
          | [ ]*+\{{ [^{{}}]{{0,200}}? \bdefault[ ]*+=[ ]*+        # a Terraform variable
          | :[ ]*+ [|>][+-]? {_NEXT_LINE}                          # a YAML block
          | :- (?=[^\s}}]{{1,200}}\}})                             # a default in the shell
          | [ \t]*+ (?: := | => | [?|]{{0,2}}=(?!=) | <- | :(?!:)(?:\*\*(?=[ ]))? ) [ \t]*+ (?!\(?[\r\n])
        )
      | (?P<tag> (?:[ ][^<>\n]{{0,100}})? > (?:<!\[CDATA\[)? )
      | (?P<loose>
            (?: \)? [ ]*+ (?: \|\| | \?\? | \?: | [=!]==? | [,({{] | (?<=[ ])or | \.unwrap_or\( ) [ ]*+
              | [ ]*+[=,] [ ]*+\(? {_NEXT_LINE}
            ) (?= (?:default=|[a-z])? ["'`] )
          | : {_NEXT_LINE} (?! \S{{1,99}} (?::\s|[ ]=) )
          | [ ]*+\|[ ]*+                                           # a table
          | (?: [ ]for[ ] (?:[^\s:]{{1,60}}[ ]?){{1,3}}+ : | (?:[ ]for[ ]\S{{1,60}})? [ ](?:is|to|was):? ) [ ]
        )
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
_CONTENT = rf"(?:{_NEXT_LINE}|[ ]*+)([^<>\n]*[^<>\s])(?:\]\]>|(?:{_NEXT_LINE}|[ ]*+)</)"
_PARAMETER = r"""(?:[^\s&#?"'`<>\\\x1b]|\?(?![\w.-]{1,99}=))+(?<![.,;)\]])"""
_EXPRESSION = r"""(?x)
    [(\[{*&!@$:<~-]{0,2} [A-Za-z_] \w* (?: (?:\??\.|::|->) [A-Za-z_$]\w* )* (?: [!?>}\])]* $ | !?[(\[<] | [,;:)\]}=|] )
  | [(\[{] (?: [\W\d]* $ | ['*] )
"""
_VARIABLE_FOR_A_SECRET = r"(?:Key|Auth|Credential|Token|_key|_auth|_token|_credential)s?(?:[A-Z_][a-z]+){0,9}\W*$"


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
        if before.endswith(("?", "&")) and text.startswith("=", end) and kind_of(name) is not Kind.PASSWORD:
            span = _parameter(text, end + 1, name)
        elif kind_of(name) and (separator := regex(_SEPARATOR).match(text, end)):
            span = (_element if separator["tag"] else _assigned)(text, before, name, separator)
        else:
            continue
        if span:
            yield span


def in_field(text: str, name: str) -> Iterator[Span]:
    """For a JSON string, which is a literal from end to end."""
    if kind_of(name) and (line := regex(rf"(?x) {_SCHEME} (.+) \n?").fullmatch(text)) and _is_secret(line[1], name):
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
    return Span.of(content, 1) if content and is_start_tag and _is_secret(content[1], name) else None


def _assigned(text: str, before: str, name: str, separator: re.Match[str]) -> Span | None:
    if "," in (separator["loose"] or "") and not name.startswith("-") and not regex(r"[(\[]\s*\W[#/]?$").search(before):
        return None  # `setenv("TOKEN", "…")` gives a value, but the middle of a list of names does not
    if separator["space"] and name.lower() == "pass":
        return None  # the verb
    if before.endswith(('? "', "? '")):
        return None  # the colon of `hidden ? "password" : "text"`
    if not (match := regex(_VALUE).match(text, separator.end())):
        return None
    span = Span.of(match, "quoted") if match["quote"] else _trimmed(Span.of(match, "bare"))
    found = _Assignment(before, name, separator, span.secret, text[span.end : span.end + 40])
    if not (values.is_cryptic(found.value) or (_is_firm(found) and not match["call"])):
        return None
    is_literal = not _is_between_strings(found.value) if match["quote"] else _is_bare_literal(found)
    return span if is_literal and _is_secret(found.value, name) else None


def _trimmed(span: Span) -> Span:
    """Without the punctuation of the sentence or call around it."""
    unopened = "".join(closer for opener, closer in ("()", "[]", "{}") if opener not in span.secret)
    value = span.secret.rstrip(f".:{unopened}")
    return Span(span.start, span.start + len(value), value)


def _is_secret(value: str, name: str) -> bool:
    if name.lower() in ("key", "keys") and not regex(r"(?=.*[a-z])(?=.*[A-Z])[\w+/=-]{20,}$").match(value):
        return False  # records are keyed by hashes, UUIDs and paths
    if name.lower().endswith("cookie") and "=" in value.rstrip("="):
        return False  # a list of cookies is read one at a time
    kind = kind_of(name)
    return kind is not None and values.is_secret(value, kind, name)


def _is_firm(found: _Assignment) -> bool:
    """A space is enough after a flag, or in a command that sets a variable."""
    if found.separator["space"]:
        return found.name.startswith("--") or bool(regex(r"\b(?:ENV|setenv|set -\w+) +$").search(found.before))
    return bool(found.separator["firm"])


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
    return not _could_be_code(value) or (_is_firm(found) and _is_setting(found))


def _could_be_code(value: str) -> bool:
    """Whether it reads as a variable, a type or a call."""
    if values.is_scrambled(value) or not (expression := regex(_EXPRESSION).match(value)):
        return False
    code = expression[0]
    if regex(_VARIABLE_FOR_A_SECRET).search(code):
        return True
    is_call = regex(r"[a-z]{4}\d*[(\[=]$").search(code)
    return not values.is_generated(code) and ("." in code or bool(is_call) or not values.is_cryptic(code))


def _is_setting(found: _Assignment) -> bool:
    """Whether a bare word stands where only a configuration file or a command line would put it."""
    before, name, separator, value, after = found
    if not regex(r"[^\W_]\w*[!?]*").fullmatch(value):
        return False
    if name.startswith("--"):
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
