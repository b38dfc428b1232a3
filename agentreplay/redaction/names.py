"""What a name says about the value that it is given."""

from enum import Enum, auto
from functools import lru_cache

from agentreplay.redaction.spans import regex


class Kind(Enum):
    PASSWORD = auto()
    """Chosen by a person, so it can look like anything."""
    PASS = auto()
    """Perhaps a password, as in `bindpw` but not in `first_pass`, so the value must look like one."""
    SECRET = auto()
    """The name leaves no doubt, as with `api_key`."""
    TOKEN = auto()
    """Parsers, models and blockchains have tokens too, so the value must not be a word."""
    KEY = auto()
    """Anything has keys, so the value must look generated."""


STEMS = "key|secret|token|pass|pw|cred|auth|login|cookie|sig|salt|pepper|assertion|organi|sess|jwt|psk|pat(?![a-z])"
"""Every name that has a kind holds one of these in lower case."""

IDENTIFYING = "ids?|name|arn|ref|url|uri|path|file|dir|type|hash|digest|sha|checksum|fingerprint|version|address|commit"
"""Words for what points to a secret or describes it."""

_QUALIFIER = (
    r"(?: (?:\d+|v|value|val|str|string|text|raw|plain|plaintext|data|bytes|base|b|hex|encoded"
    r"|confirm|confirmation|old|new|default|prod|production|live|staging|dev|test|local))+$"
)
# The first rule to match the name's words decides. As in English, the last word says what the thing is.
_RULES = {
    r"(?:page|paging|pagination|next|prev|previous|continuation|cursor|sync|delta|resume|idempotency|cancel\w*"
    r"|eos|bos|pad|unk|sep|cls|mask|stop|start|end|from|to|base|quote|change|lock|task|request|progress)"
    r" ?tokens?$": None,
    r"\b(?:public|pub|publishable|cache|idempotency|primary|foreign|partition|sort|row|object|s 3|dedup\w*|routing"
    r"|lookup|unique|issue|project|file|item|host|site|web socket|websocket|gpg|next|start|evaluated) ?keys?$": None,
    r"(?:by|com|sur|over|under)pass$": None,
    r"^(?:reset|forgot|change|show|hide|enter|use|has|is|requires?|needs?|ask|prompt) .*password$": Kind.PASS,
    r"(?:pass ?(?:word|phrase|code)s?|passwd|pwd"
    r"|(?:db|sql|pg|redis|mongo|mq|smtp|mail|ftp|ssh|proxy|admin|root|user|auth|store|key)"
    r" ?(?:pass|pw))$": Kind.PASSWORD,
    r"(?:pass|pw|\bpsk|secrets)$": Kind.PASS,
    r"(?:secret|\b(?:credentials?|creds)|authorization"
    r"|(?:api|access|secret|private|signing|encryption|master|account|subscription|license|auth|shared|jwt)"
    r" ?keys?"
    r"|(?:api|access|auth|authorization|refresh|bearer|session|security|secret|private|bot) ?token)$": Kind.SECRET,
    r"(?:token|\b(?:auth|cookie|jwt))$": Kind.TOKEN,
    r"(?:\w keys?|^key|appkey|tokens|\b(?:pat|login|salt|pepper|assertion|dockerconfigjson)"
    r"|access key id|organi[sz]ation (?:id|uuid)|^j?sessionid|sessid)$": Kind.KEY,
    rf"\b(?:{IDENTIFYING})$": None,
    r"\b(?:password|secret|api ?key|token)\b": Kind.KEY,
}


def words(name: str) -> list[str]:
    return [word.lower() for word in regex(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+").findall(name)]


@lru_cache(maxsize=4096)
def kind_of(name: str) -> Kind | None:
    if len(name) > 100 or not regex(STEMS).search(name.lower()):
        return None
    if regex(r"[A-Z\d_]+_(?:PASS|PW)").fullmatch(name) and not regex(r"(?:FIRST|SECOND|LAST|TEST|RENDER)_").search(
        name
    ):
        return Kind.PASSWORD  # the usual short form in the environment
    phrase = regex(_QUALIFIER).sub("", " ".join(words(name)))
    return next((kind for rule, kind in _RULES.items() if regex(rule).search(phrase)), None)
