"""Secrets that show by their own form or by the syntax around them, with no name to go by."""

from collections.abc import Iterator

from agentreplay.redaction import values
from agentreplay.redaction.names import Kind
from agentreplay.redaction.spans import Span, regex

# Prefixes that no word or identifier starts with.
_VENDORS = r"""
    sk-(?:ant|proj|or|svcacct|admin)-[\w-]{6,} | A[KS]IA[A-Z\d]{12,20}\b | AIza[\w-]{35}(?![\w-]) | ya29\.[\w.-]{19,}[\w-]
  | (?: gh[pousr]_ | github_pat_ | gl(?:pat|dt|rt|ptt|cbt|oas)- | xox[a-z]- | xapp-\d- | [sr]k_(?:live|test)_ ) [\w-]{10,}
  | eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*(?:\.[\w-]{16,})* | SG\.[\w-]{16,}+\.[\w-]{16,} | AGE-SECRET-KEY-1\w{50,}
  | (?: ABSK | bedrock-api-key- | ops_eyJ | sntrys_ ) [\w+/]{50,}=* | ATATT3[\w=-]{50,} | pypi-AgE[\w-]{40,}
  | (?:bot)?+ \d{8,10}:AA[\w-]{32,} | [MNO][\w-]{23,25}\.[\w-]{6}\.[\w-]{27,38}\b | [\w~.]{3}\dQ~[\w~.-]{31,34}
  | (?:SK|key-|dapi)[\da-f]{32}\b | [\da-f]{32}-us\d{1,2}\b | pat[A-Za-z\d]{14}\.[\da-f]{64} | \w{14}\.atlasv1\.[\w=-]{50,}
  | 1//0[\w-]{30,} | LTAI[A-Za-z\d]{12,20}\b | AKCp[A-Za-z\d]{60,}
"""
# Prefixes that identifiers have too, so what follows must look generated.
_PREFIXES = r"""
    sk[_-] | hf_ | gsk_ | xai- | pplx- | r8_ | nvapi- | csk- | fw_ | tvly- | pcsk_ | lsv2_ | GOCSPX- | npm_ | dckr_pat_
  | whsec_ | shp(?:at|ca|pa|ss)_ | sq0(?:atp|csp)- | do[opr]_v1_ | hv[sbr]\. | dp\.(?:pt|st|sa)\. | lin_api_ | ntn_ | secret_
  | PMAK- | NRAK- | glsa_ | glc_ | sntryu_ | sbp_ | sb_secret_ | pscale_(?:tkn|pw)_ | pul- | rubygems_ | xkeysib- | figd_
  | tskey- | nfp_ | fo1_ | HRKU- | sq[uap]_ | CLOJARS_ | p8e-
"""
# A token starts a word or follows a colour code.
_TOKEN = rf"(?x) (?: (?<![A-Za-z\d]) | (?<=[\[;\d]\dm) ) (?: ({_VENDORS}) | (?:{_PREFIXES}) ([\w-]{{20,}}) )"

_WORD = r"""(?:"([^"\n]+)"|'([^'\n]+)'|([^\s"'`\\;|-][^\s"'`\\]*))"""  # as a shell reads it
_SAME_COMMAND = r"\b(?:[^\n|;]|(?<=\\)\n){0,200}?[ ]"
_LITERAL = r"""["']([^"'\s]+)["']"""

# Text that holds none of the cues skips the pattern. The last group to match is the value.
_SYNTAX = [
    ("://", Kind.PASSWORD, r"""://[^\s/:"'?]{0,200}:(?!\d+[/?])([^\s/"'`\\]{1,500})@[\w\[${]"""),
    ("://", Kind.KEY, r"://([\w-]{20,500})(?::[\w-]{0,20})?@"),
    ("@tcp(", Kind.PASSWORD, r"""\w:([^\s:"'`]{1,200})@tcp\("""),
    ("jdbc:oracle", Kind.PASSWORD, r"jdbc:oracle:\w+:\w+/([^\s@]{1,200})@"),
    (":5432:", Kind.PASSWORD, r":5432:[\w*-]+:[\w*-]+:([^\s\"'\\]+)"),
    ("hooks.slack.com /api/webhooks/", Kind.KEY, r"(?:hooks\.slack\.com/\w+/\w+/\w+|/api/webhooks/\d+)/([\w-]+)"),
    ("?code= &code=", Kind.KEY, r"[?&]code=([\w/%.~-]+=*)"),
    ("bearer", Kind.TOKEN, r"(?i)\bbearer +([\w+/.~-]*[\w+/~-]=*)"),
    ("bearer", Kind.SECRET, r"(?i)\bbearer +((?=[\w+/.~-]{0,20}\d|[\w+/~-]{20})[\w+/.~-]*[\w+/~-]=*)"),
    ("basic", Kind.KEY, r"\bBasic +([A-Za-z\d+/]+=*)"),
    ("basic", Kind.SECRET, r"(?i)authorization\W{1,6}basic +([\w+/]{8,}=*)"),
    (
        "curl",
        Kind.PASSWORD,
        rf"""curl{_SAME_COMMAND}(?:-[uU] ?|--(?:proxy-)?user[ =])["']?[^\s:]{{0,99}}:([^\s"'`\\]+)""",
    ),
    ("curl", Kind.KEY, rf"""curl{_SAME_COMMAND}(?:-u|--user) ["']?([\w-]+):(?!\w)"""),
    ("mysql mariadb", Kind.PASSWORD, rf"(?:mysql[a-z]*|mariadb){_SAME_COMMAND}-p{_WORD}"),
    ("sshpass", Kind.PASSWORD, rf"sshpass +-p ?{_WORD}"),
    (
        "login mongo sqlcmd",
        Kind.PASSWORD,
        rf"(?:[ ]login|\bmongo[a-z]*|sqlcmd){_SAME_COMMAND}-[pP] (?![\d:]+\s){_WORD}",
    ),
    ("redis-cli", Kind.PASSWORD, rf"redis-cli{_SAME_COMMAND}-a {_WORD}"),
    (
        "identified password",
        Kind.PASSWORD,
        r"(?:(?i:(?:user|grant) .{0,200}? (?:identified (?:with \w+ )?by|password))|\bPASSWORD) '([^'\s]+)'",
    ),
    ("machine default", Kind.PASSWORD, r"(?:machine \S+|default)[\s\d→|+-]+login \S+[\s\d→|+-]+password ([^\s\"\\]+)"),
    (
        "auth login( credential",
        Kind.PASSWORD,
        rf"""(?:[aA]uth(?: ?= ?)?|\.login|(?:Network|Password)Credentials?)\(["'][^"'\s]+["'], ?{_LITERAL}\)""",
    ),
    ("securestring", Kind.PASSWORD, rf"ConvertTo-SecureString (?:-String )?{_LITERAL}"),
]


def find(text: str, lower: str) -> Iterator[Span]:
    yield from _tokens(text)
    for cues, kind, pattern in _SYNTAX:
        if any(map(lower.__contains__, cues.split())):
            for match in regex(pattern).finditer(text):
                if values.is_secret((span := Span.of(match, match.lastindex or 0)).secret, kind, "pass password"):
                    yield span
    if "cookie" in lower:
        for header in regex(r"""(?i)cookie["']?[ ]?[:=,]?[ ]?["']?([\w.-]{1,99}=[^\n"'\\]+)""").finditer(text):
            yield from cookies(text, *header.span(1))
    if "private key" in lower:
        yield from _private_keys(text)


def cookies(text: str, start: int, end: int) -> Iterator[Span]:
    """Preferences such as `theme=dark` stay."""
    for cookie in regex(r"""([^\s=;]*+)=?"?([^\s;,"]*)""").finditer(text, start, end):
        if cookie[1].lower() not in ("domain", "path", "expires") and values.is_secret(cookie[2], Kind.TOKEN):
            yield Span.of(cookie, 2)


def _tokens(text: str) -> Iterator[Span]:
    # Few words are long enough, and finding those is much quicker than trying every prefix at every word.
    for run in regex(r"(?a)[\w+/=.:~-]{13,}").finditer(text):
        for token in regex(_TOKEN).finditer(text, *run.span()):
            if not values.is_stand_in(token[0]) and (token[1] or values.is_generated(token[2])):
                yield Span.of(token)


def _private_keys(text: str) -> Iterator[Span]:
    """The runs of base64 after the first line, whatever line numbers, quotes or diff marks stand between them."""
    at = 0
    while begin := regex(r"(\+?)-{4,5} ?BEGIN [A-Z\d ]{0,30}PRIVATE KEY(?: BLOCK)? ?-{4,5}").search(text, at):
        at = begin.end()
        mark = r"(?:(?<=\n)\+)?+" if begin[1] else ""
        run = regex(rf"\\[nrt]|(?P<end>-{{4}} ?(?:END|BEGIN))|{mark}(?P<body>[A-Za-z\d+/]++=*+)")
        short: list[Span] = []
        for match in run.finditer(text, at):
            if match.start() > at + 200:
                break
            if match["end"]:
                yield from short if at > begin.end() else (span for span in short if values.is_cryptic(span.secret))
                break
            if not (body := match["body"]):
                continue
            if len(body) >= 60 or (len(body) >= 16 and (body.startswith("MI") or values.is_generated(body))):
                yield Span.of(match, "body")
                at, short = match.end(), []
            elif body.strip("+0123456789") and regex(r"""[\r\n"'\\]| ?-{4}""").match(text, match.end()):
                short.append(Span.of(match, "body"))
