"""What a value looks like: generated, chosen as a password, or something that only stands in for a secret."""

from agentreplay.redaction.names import Kind, kind_of, words
from agentreplay.redaction.spans import regex

_STAND_IN = r"""(?xi)
    [\W_]* $ | .{0,12} (?: \*{3} | x{6} | \.{3}$ | … | • )              # empty or masked
  | \$ (?-i: [A-Z_][A-Z\d_]* | [a-z_]+ (?:[A-Z][a-z]+)* | \d | env:\w+ ) $
  | \$\( .* | %\w+% $ | (?:@|__) \w+ (?:@|__) $
  | .* (?: [$\#]\{ [a-z_{] [^}]* \} | \{\{ .* \}\} | %\(\w+\)[sr] | <%= ) | [$\#]\{ | \{\{ | \\\( | %[sdqrv] $
  | [\w\ :/.-]* (?: \{ (?: \d? | [a-z_][a-z_.\ ]* \d? (?: [(\[!:] .* )? | [\w.]+ \( .* ) \}
      | %s (?: [\ :/.-] | $ ) )  # format strings
  | < [\w\ .:/-]+ > (?: \W | $ ) | \[ [a-z_\ -]+ \] $
  | .* (?: \[ [^\]]* (?-i: a-[fz] | A-[FZ] | 0-9 ) | \(\?[:P] )        # regular expressions
  | (?: [a-z]+ [\ _-]{1,2} ){0,3} (?: your | insert | replace | placeholder | redacted ) (?: [\ _-]? [a-z] )* $
  | [a-z\ _-]+ [\ _-] here $ | (?-i: [\w.:]+ (?: PublicKey | PrivateKey | Auth | Credentials? ) (?:[A-Z][a-z]+)* $ )
  | [\^~v]? \d+ \. \d+ \. \d+ (?: - [\w.]+ )? $ | (?-i: [a-z_]+ \. ){2,} \w+ $  # a version, or a dotted path
  | (?: true | false | none | null | nil | undefined | yes | no | on | off | required | optional | hidden | empty
      | str | string | text | bytes | bool | boolean | int | integer | number | any | object | unknown
      | include | omit | same-origin | bearer | basic | n/a | todo | change[_-]?(?:me|this) ) $
"""
_LOCATION = r"""(?x)
    (?: [a-z][\w+.-]*:// | (?:arn|urn|env|file|vault): | ~?\.{0,2}/ | [A-Z]:\\ ) .*
  | [\w./-]+ \. (?:[a-z]{2,4}|p12) | [\w-]+ (?:/[\w.-]+){2,}
"""
_IDENTIFIER = (
    r"[a-z]+\d{0,3}(?:[_.][a-z\d]+)+|[a-z]+(?:-[a-z]+\d*){2,}|[A-Z][A-Z\d]*_[A-Z\d_]+|(?i:pass(?:word)?)\d|[\W\d]+"
    r"|[\w.+-]+@[a-z\d.-]+\.[a-z]{2,}"
)
_PADDED_BASE64 = r"(?=.*[a-z])(?=.*[A-Z\d]{2})[A-Za-z\d+/]{10,}==?"
_EXPRESSION = r"""(?x)
    [(\[{*&!@$:<~-]{0,2} [A-Za-z_] \w* (?: (?:\??\.|::|->) [A-Za-z_$]\w* )* (?: [!?>}\])]* $ | !?[(\[<] | [,;:)\]}=|] )
  | [(\[{] (?: [\W\d]* $ | ['*] )
"""
_VARIABLE_FOR_A_SECRET = r"(?:Key|Auth|Credential|Token|_key|_auth|_token|_credential)s?(?:[A-Z_][a-z]+){0,9}\W*$"
_PROSE = (
    r"(?i)\b(?:the|an?|to|of|for|is|are|was|be|not|no|or|and|in|if|with|must|your|enter|invalid|password|token|key)\b"
)


def is_secret(value: str, kind: Kind, name: str = "") -> bool:
    """Whether a literal with a name of this kind is a secret."""
    if is_stand_in(value):
        return False
    if is_generated(value) and not regex(r"[a-z]+://|arn:|0x[\da-fA-F]{40}$|.*\s").match(value):
        return not _is_location(value) and (kind is not Kind.KEY or len(value) >= 16)
    if kind is Kind.KEY or _is_location(value) or _is_prose(value) or _is_name(value, kind, name):
        return False
    if kind is Kind.PASS:
        return is_cryptic(value)
    if kind is Kind.TOKEN:
        return len(value) >= 12 and _has_digit(value) and not regex(r"[\s(]|^[a-z\d]+_\w+$|^[A-Z\d_]+$").search(value)
    return kind is Kind.PASSWORD or len(value) >= 8 or (len(value) >= 6 and _has_digit(value))


def is_secret_under(value: str, name: str) -> bool:
    if name.lower() in ("key", "keys") and not regex(r"(?=.*[a-z])(?=.*[A-Z])[\w+/=-]{20,}$").match(value):
        return False  # records are keyed by hashes, UUIDs and paths
    if name.lower().endswith("cookie") and "=" in value.rstrip("="):
        return False  # a list of cookies is read one at a time
    kind = kind_of(name)
    return kind is not None and is_secret(value, kind, name)


def is_stand_in(value: str) -> bool:
    """A template, a mask, a type or a constant."""
    return value == "agentreplay-placeholder" or bool(regex(_STAND_IN).match(value[:200]))


def is_generated(value: str) -> bool:
    """Whether most of it is neither words nor numbers."""
    if regex(r"(?i)[\da-f]{16,}|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}").fullmatch(value):
        return True
    if is_scrambled(value) or (len(value) % 4 == 0 and regex(_PADDED_BASE64).fullmatch(value)):
        return True
    chunks = regex(r"[A-Za-z\d]+").findall(value[:200])
    noise = sum(len(chunk) for chunk in chunks if not _is_readable(chunk))
    return noise >= 10 and noise >= 0.4 * sum(map(len, chunks))


def is_scrambled(value: str) -> bool:
    """Whether cases and symbols change as often as in a password manager's output, and more often than in code."""
    if not regex(r"(?=.*[a-z])(?=.*[A-Z])(?=.*[\d!@#$%^&*+~])\S{12,128}$").match(value):
        return False
    return len(parts := words(value)) >= 5 and sum(map(len, parts)) < 2.2 * len(parts)


def is_cryptic(value: str) -> bool:
    """Whether it is generated or written as people write passwords, such as `Summer2026` and `open!sesame`."""
    if len(value) < 8 or regex(r"\s").search(value):
        return False
    if is_generated(value):
        return True
    if regex(_IDENTIFIER).fullmatch(value):
        return False
    return bool(
        regex(r"[A-Za-z]{3}\d|[A-Za-z]\d+[A-Za-z][A-Za-z\d]|[A-Za-z]\d\d[A-Za-z]|\w[!@#$%^&*](?!\*)").search(value)
    )


def is_distinctive(value: str) -> bool:
    """Whether it can be removed wherever it stands, with no fear of hitting ordinary words."""
    return is_cryptic(value) or (len(value) >= (12 if _has_digit(value) else 20) and not value.isdigit())


def could_be_code(value: str) -> bool:
    """Whether it reads as a variable, a type or a call."""
    if is_scrambled(value) or not (expression := regex(_EXPRESSION).match(value)):
        return False
    code = expression[0]
    if regex(_VARIABLE_FOR_A_SECRET).search(code):
        return True
    is_call = regex(r"[a-z]{4}\d*[(\[=]$").search(code)
    return not is_generated(code) and ("." in code or bool(is_call) or not is_cryptic(code))


def _is_readable(chunk: str) -> bool:
    if len(chunk) <= 3 or chunk.isdigit():
        return True
    parts = words(regex(r"(?i)https?").sub("Web", chunk))  # the commonest word with no vowel
    vowels = len(regex(r"(?i)[aeiouy]").findall(chunk))
    return (
        len(chunk) / len(parts) >= 3
        and (len(chunk) < 20 or len(chunk) / len(parts) >= 4.5 or vowels >= 0.3 * len(chunk))
        and sum(map(str.isdigit, parts)) <= 1
        and not any(regex(r"[^aeiouy\d]{6}|q[^ul]\w|^[^aeiouy\d]{5}").search(part) for part in parts)
    )


def _has_digit(value: str) -> bool:
    return any(map(str.isdigit, value))


def _is_location(value: str) -> bool:
    """Base64 can start with a slash too, but it has no readable folder and no dot or dash."""
    if not regex(_LOCATION).fullmatch(value):
        return False
    return not is_generated(value) or bool(regex(r"/[A-Z]?[a-z]{3,}/|/.*[._-]|[~.]+/|[A-Z]:\\").match(value))


def _is_prose(value: str) -> bool:
    return value != value.strip() or (" " in value and (bool(regex(_PROSE).search(value)) or value[-1] in ".:?"))


def _is_name(value: str, kind: Kind, name: str) -> bool:
    """Code often gives a secret's name in place of the secret: `API_KEY = "OPENAI_API_KEY"`."""
    if not regex(r"[A-Za-z_.:-]+").fullmatch(value):
        return False
    if regex(r"[A-Z]+(?:_[A-Z]+)+|(?:\w+\.){2,}\w+").fullmatch(value):
        return True
    if set(words(value)) <= set(words(name)) and kind_of(value):
        return True
    is_identifier = regex(r"[_.]|[a-z][A-Z]" if kind is Kind.PASSWORD else r"[_.-]|[a-z][A-Z]").search(value)
    return bool(is_identifier and kind_of(value))
