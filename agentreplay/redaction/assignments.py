"""Secrets that show by their name: a name, a separator and a literal value, in any common language."""

import re
import string
from collections.abc import Iterator

from agentreplay.redaction import values
from agentreplay.redaction.names import STEMS, Kind, kind_of, words
from agentreplay.redaction.spans import Span, regex

_NAME_CHARACTERS = string.ascii_letters + string.digits + "_.-"
_NEXT_LINE = (
    r"[ \t]*\r?\n(?:[\w./:-]{0,80}?\d+[:→|\t-]|[ \t]*\d+[ ]?[→|\t:]|[+-])?[ \t]*"  # past a line number or diff mark
)

_SEPARATOR = rf"""(?x)
    (?P<closer> ["'`]? \]? (?:\*\*)? )
    (?: (?P<firm>
            (?: [ ]?:[ ]* [\w&] [\w.\[\]|&<>?' ]{{0,40}} | [ ]+string | [ ]*\{{[ a-z;]+\}} | \[\d*\] ) [ ]+=[ ]+ (?=\S*["'`])
          | [ \t]+ (?i:value|content) = | (?i:</key>\s{{0,40}}<string>)    # <add key="Password" value="…"/>
          | ,? (?:{_NEXT_LINE}|[ ]*) ["']?value["']? [ ]*[:=][ ]+          # name: PASSWORD ⏎ value: …
          | [ ]*\{{ [^{{}}]{{0,200}}? \bdefault[ ]*=[ ]*                   # variable "password" {{ default = …
          | :[ ]* [|>][+-]? {_NEXT_LINE}
          | [ \t]* (?: := | :-(?=[^\s}}]+\}}) | => | [?|]{{0,2}}=(?!=) | <- | :(?!:)(?:\*\*(?=[ ]))? ) [ \t]*+ (?!\(?[\r\n])
        )
      | (?P<tag> (?:[ ][^<>\n]{{0,100}})? > (?:<!\[CDATA\[)? )
      | (?P<loose>
            (?: \)? [ ]* (?: \|\| | \?\? | \?: | [=!]==? | , | [ ]or | \.unwrap_or\( | \( ) [ ]*
              | [ ]*[=,] [ ]*\(? {_NEXT_LINE}
            ) (?= (?:default=|[a-z])? ["'`] )
          | : {_NEXT_LINE} (?! \S+[:=][ \r\n] ) | [ ]*\|[ ]* | [ ](?:is|to|was):?[ ]
        )
      | (?P<space> [ \t]+ )
    )
"""
_VALUE = r"""(?x)
    (?P<call> (?: (?:new[ ])? [\w.:!\[\]]{1,40} \( ){1,2} (?=[a-z]?["']) | \[ (?=["']) | default= )?
    (?: (?:[bBrRuUfL@]|br|rb)? (?P<quote> \"\"\" | ''' | ["'`] )
        (?: (?:Bearer|Basic|[Tt]oken|Bot|ApiKey)[ ] )?
        (?P<quoted> (?: (?!(?P=quote)) [^\\\n] | \\[^nr\n] )*+ ) (?: (?:\\[nr])* (?P=quote) (?!\w) | \Z )
      | (?: (?:Bearer|Basic|[Tt]oken|Bot|ApiKey)[ ] )?+
        (?P<bare>
            (?: [^\s"'`\\<,;&?\x1b] | '(?=\w) | \\(?![nrtuxe0"'\\\s]) | <(?![/>]|br)
              | [,;&?] (?! [\w.-]{1,40}(?:[ ]\w+)?[=:] | [\s"'\\] | $ )
            ){1,200}+ [\w+/.~%-]*+ =*+
        )
    )
"""
_EXPRESSION = r"""(?x)
    [(\[{*&!@$:<~-]{0,2} [A-Za-z_] \w* (?: (?:\??\.|::|->) [A-Za-z_$]\w* )* (?: [!?>}\])]* $ | !?[(\[<] | [,;:)\]}=|] )
  | [(\[{] (?: [\W\d]* $ | ['*] ) | \w+ = \w+ \(
"""


def find(text: str, lower: str) -> Iterator[Span]:
    for stem in regex(rf"(?:{STEMS})[a-z\d_.-]{{0,60}}+").finditer(lower):
        before = text[max(0, stem.start() - 80) : stem.start()]
        lead = before.rstrip(_NAME_CHARACTERS)
        name = before[len(lead) :] + text[stem.start() : stem.end()]
        if lead.endswith(("?", "&")) and text.startswith("=", stem.end()) and not lead.endswith("&&"):
            yield from _parameter(text, stem.end() + 1, name)
        elif (kind := kind_of(name)) and (separator := regex(_SEPARATOR).match(text, stem.end())):
            yield from _assigned(text, lead, name, kind, separator)


def in_field(text: str, name: str) -> Iterator[Span]:
    """For a JSON string, which is a literal from end to end."""
    if (kind := kind_of(name)) and "\n" not in text.rstrip("\n") and not _is_cookie_list(name, text):
        scheme = regex(r"(?:(?i:bearer|basic|token|bot|apikey) )?").match(text)
        value = text[(start := scheme.end() if scheme else 0) :].rstrip("\n")
        if _is_secret(value, kind, name):
            yield Span(start, start + len(value), value)


def _parameter(text: str, at: int, name: str) -> Iterator[Span]:
    """In a URL or a form every value is a literal, and a signature is a credential."""
    kind = Kind.SECRET if regex(r"(?i)(?:^|[_-])sig(?:nature)?$").search(name) else kind_of(name)
    if kind and (value := regex(r"""[^\s&#"'`<>\\\x1b]*[^\s&#"'`<>\\\x1b.,;)\]]""").match(text, at, at + 8192)):
        kind = Kind.TOKEN if name == "key" else Kind.PASSWORD if kind is Kind.SECRET else kind
        if values.is_secret(value[0], kind, name):
            yield Span.of(value)


def _assigned(text: str, lead: str, name: str, kind: Kind, separator: re.Match[str]) -> Iterator[Span]:
    if lead.endswith("<") and regex(r"secret-\d+").fullmatch(name):
        return
    if separator["tag"]:
        content = regex(r"\s*+([^<\n]*?[^<\s])(?:\]\]>|\s*</)").match(text, separator.end())
        if content and not lead.endswith("/") and _is_secret(content[1], kind, name):
            yield Span.of(content, 1)
        return
    if "," in (separator["loose"] or "") and not name.startswith("-") and not regex(r"[(\[]\s*\W$").search(lead):
        return  # `setenv("TOKEN", "…")` gives a value, but the middle of a list of names does not
    if not (match := regex(_VALUE).match(text, separator.end())):
        return
    span = Span.of(match, "quoted") if match["quote"] else _trimmed(Span.of(match, "bare"))
    value = span.secret
    is_argument = name.startswith("--") or bool(regex(r"\b(?:ENV|setenv|set -\w+|login \S+) +$").search(lead))
    is_firm = (separator["firm"] or (separator["space"] and is_argument)) and not match["call"]
    if _is_cookie_list(name, value) or not _is_secret(value, kind, name):
        return
    if not is_firm and (not values.is_cryptic(value) or regex(r"=[\"'{]").search(value)):
        return
    if match["quote"]:
        is_literal = not regex(r"[+.].*[+.]$|[,;)\]}](?:\s|$)").match(value)  # the code between two strings
    elif separator["closer"].startswith('"') and value.isdigit():  # a JSON number
        is_literal = False
    elif len(value) < 4 or (value.startswith("-") and separator["space"]):  # a count, or the next flag
        is_literal = False
    elif (
        ":" in separator[0] and not values.is_cryptic(value) and regex(r" [A-Za-z]").match(text, span.end)
    ):  # a sentence
        is_literal = False
    else:
        is_literal = not _is_code(value) or bool(is_firm and _is_setting(text, lead, name, separator[0], span))
    if is_literal:
        yield span


def _is_secret(value: str, kind: Kind, name: str) -> bool:
    if name.lower() in ("key", "keys") and not regex(r"(?=.*[a-z])(?=.*[A-Z])[\w+/=-]{20,}$").match(value):
        return False  # records are keyed by hashes, UUIDs and paths
    return values.is_secret(value, kind, name)


def _is_cookie_list(name: str, value: str) -> bool:
    """Those are read cookie by cookie, among the shapes."""
    return name.lower().endswith("cookie") and "=" in value.rstrip("=")


def _trimmed(span: Span) -> Span:
    """Without the punctuation of the sentence or call around it."""
    value = span.secret.rstrip(".:")
    while value.endswith((")", "]", "}")) and "([{"[")]}".index(value[-1])] not in value:
        value = value[:-1]
    return Span(span.start, span.start + len(value), value)


def _is_code(value: str) -> bool:
    """Whether something without quotes could be a variable, a type or a call."""
    if not (expression := regex(_EXPRESSION).match(value)):
        return False
    code = expression[0]
    if regex(r"(?:Key|Auth|Credential|Token|_key|_auth|_token|_credential)s?(?:[A-Z_][a-z]+)*\W*$").search(code):
        return True
    if values.is_generated(code):
        return False
    return (
        "." in code or not values.is_cryptic(code) or bool(regex(r"(?:\d[A-Z][a-z]+|[a-z]{4}\d*[(\[])$").search(code))
    )


def _is_setting(text: str, lead: str, name: str, separator: str, span: Span) -> bool:
    """Whether a bare word stands where only a configuration file or a command line would put it."""
    value, after = span.secret, text[span.end : span.end + 40]
    if not regex(r"[^\W_]\w*[!?]*").fullmatch(value):
        return False
    if name.startswith("--"):
        is_prose = value.isupper() or regex(r"(?:option|flag|argument|parameter|switch)s?|with|when|from").fullmatch(
            value
        )
        return not is_prose and (separator == "=" or kind_of(name) is Kind.PASSWORD or values.is_cryptic(value))
    if separator.isspace():
        return True
    if separator == "=" and not after.startswith((",", ")")):
        return name.isupper() or lead.endswith(";") or bool(regex(r"&|[ \t]*(?:\r?\n|$)|;\w| \w+=").match(after))
    if not regex(r"[ \t]*(?:\r?\n|$| #)").match(after):
        return False
    if regex(r"[A-Za-z]+\d+[!?]*|\w+[!]").fullmatch(value) and not regex(r"(?i)(?:pass\w*|pw\w*|\w)\d").fullmatch(
        value
    ):
        return True
    is_word = len(words(value)) == 1 and value.islower() and "_" not in value and len(value) >= 4
    is_unindented = bool(regex(r"(?:^|[\n\t→])$").search(lead)) and not name.startswith("self.")
    return is_word and ("=" not in separator or is_unindented)
