"""Secrets that show by their own form or by the syntax around them, with no name to go by."""

from collections.abc import Iterator

from agentreplay.redaction import values
from agentreplay.redaction.names import Kind
from agentreplay.redaction.spans import Span, regex

# Forms that no word or identifier has.
_VENDORS = r"""
    sk-(?:ant|proj|or|svcacct|admin)-[\w-]{6,}                                      # Anthropic, OpenAI, OpenRouter
  | A[KS]IA[A-Z\d]{12,20}\b | (?:ABSK|bedrock-api-key-)[\w+/]{50,}=*                # AWS
  | AIza[\w-]{35}(?![\w-]) | ya29\.[\w.-]{19,}[\w-] | 1//0[\w-]{30,}                # Google
  | [\w~.]{3}\dQ~[\w~.-]{31,34} | LTAI[A-Za-z\d]{12,20}\b                           # Azure, Alibaba
  | (?:gh[pousr]_|github_pat_|gl(?:pat|dt|rt|ptt|cbt|oas)-)[\w-]{10,}               # GitHub, GitLab
  | (?:xox[a-z]-|xapp-\d-|[sr]k_(?:live|test)_)[\w-]{10,}                           # Slack, Stripe
  | eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*(?:\.[\w-]{16,})*                              # JSON Web Tokens
  | (?:bot)?+\d{8,10}:AA[\w-]{32,} | [MNO][\w-]{23,25}\.[\w-]{6}\.[\w-]{27,38}\b    # Telegram, Discord
  | SG\.[\w-]{16,}+\.[\w-]{16,} | [\da-f]{32}-us\d{1,2}\b                           # SendGrid, Mailchimp
  | (?:SK|key-|dapi)[\da-f]{32}\b                                                   # Twilio, Mailgun, Databricks
  | AGE-SECRET-KEY-1\w{50,} | (?:ops_eyJ|sntrys_)[\w+/]{50,}=*                      # age, 1Password, Sentry
  | ATATT3[\w=-]{50,} | pat[A-Za-z\d]{14}\.[\da-f]{64}                              # Atlassian, Airtable
  | pypi-AgE[\w-]{40,} | AKCp[A-Za-z\d]{60,} | \w{14}\.atlasv1\.[\w=-]{50,}         # PyPI, Artifactory, Terraform
"""
# Prefixes that an identifier could have too, so what follows must look generated.
_PREFIXES = r"""
    sk[_-] | hf_ | gsk_ | xai- | pplx- | r8_ | nvapi- | csk- | fw_ | tvly- | pcsk_ | lsv2_ | GOCSPX- | npm_
  | dckr_pat_ | whsec_ | shp(?:at|ca|pa|ss)_ | sq0(?:atp|csp)- | do[opr]_v1_ | hv[sbr]\. | dp\.(?:pt|st|sa)\.
  | lin_api_ | ntn_ | secret_ | PMAK- | NRAK- | glsa_ | glc_ | sntryu_ | sbp_ | sb_secret_ | pscale_(?:tkn|pw)_
  | pul- | rubygems_ | xkeysib- | figd_ | tskey- | nfp_ | fo1_ | HRKU- | sq[uap]_ | CLOJARS_ | p8e-
"""
# A token starts a word or follows a colour code. The last branch skips a failed JWT, which is thus read only once.
_TOKEN = rf"""(?x) (?: (?<![A-Za-z\d]) | (?<=[\[;\d]\dm) )
    (?: (?P<sure>{_VENDORS}) | (?:{_PREFIXES}) (?P<tail>[\w-]{{20,}}) | eyJ[\w-]*+ )
"""

_WORD = r"""(?:"([^"\n]+)"|'([^'\n]+)'|([^\s"'`\\;|-][^\s"'`\\]*))"""  # as a shell reads it
_OPTIONS = r"\b(?:[^\n|;]|(?<=\\)\n){0,200}?[ ]"  # up to a later word of the same command
_LITERAL = r"""["']([^"'\s]+)["']"""
_CREDENTIAL = r"[\w+/.~-]*[\w+/~-]=*"

# By the cues without which a pattern is skipped. The last group to match is the value.
_SYNTAX: dict[tuple[str, ...], dict[str, Kind]] = {
    ("://",): {
        r"""://[^\s/:"'?]{0,200}:(?!\d+[/?])([^\s/"'`\\]{1,500})@[\w\[${]""": Kind.PASSWORD,
        r"://([\w-]{20,500})(?::[\w-]{0,20})?@": Kind.KEY,
    },
    ("@tcp(",): {r"""\w:([^\s:"'`]{1,200})@tcp\(""": Kind.PASSWORD},
    ("jdbc:oracle",): {r"jdbc:oracle:\w+:\w+/([^\s@]{1,200})@": Kind.PASSWORD},
    (":5432:",): {r":5432:[\w*-]+:[\w*-]+:([^\s\"'\\]+)": Kind.PASSWORD},
    ("hooks.slack", "/webhooks/"): {r"(?:hooks\.slack\.com/\w+/\w+/\w+|/api/webhooks/\d+)/([\w-]+)": Kind.KEY},
    ("code=", "appid="): {r"[?&](?:code|appid)=([\w+/%.~-]+=*)": Kind.KEY},
    ("bearer ",): {rf"(?i)\bbearer +((?=[\w+/.~-]{{0,20}}\d|[\w+/~-]{{20}}){_CREDENTIAL})": Kind.SECRET},
    ("basic ",): {
        rf"\bBasic +({_CREDENTIAL})": Kind.KEY,
        r"(?i)authorization\W{1,6}basic +([\w+/]{8,}=*)": Kind.SECRET,
    },
    ("curl",): {
        rf"""curl{_OPTIONS}(?:-[uU] ?|--(?:proxy-)?user[ =])["']?[^\s:]{{0,99}}:([^\s"'`\\]+)""": Kind.PASSWORD,
        rf"""curl{_OPTIONS}(?:-u|--user) ["']?([\w-]+):(?!\w)""": Kind.KEY,
    },
    ("mysql", "mariadb"): {rf"(?:mysql[a-z]{{0,9}}|mariadb){_OPTIONS}-p{_WORD}": Kind.PASSWORD},
    (" login ", "mongo", "sqlcmd", "sshpass"): {
        rf"(?: login|\bmongo[a-z]*|sqlcmd){_OPTIONS}-[pP] (?![\d:]+\s){_WORD}": Kind.PASSWORD,
        rf"sshpass +-p ?{_WORD}": Kind.PASSWORD,
    },
    (" -p ",): {rf" (?:-[uU]|--user(?:name)?)[ =]\S{{1,99}}+ -[pP] {_WORD}": Kind.PASS},
    ("ldap",): {rf"ldap[a-z]{{3,9}}{_OPTIONS}-w {_WORD}": Kind.PASSWORD},
    ("redis-cli",): {rf"redis-cli{_OPTIONS}-a {_WORD}": Kind.PASSWORD},
    ("secret set",): {rf"secret set{_OPTIONS}(?:-b|--body|--value) {_WORD}": Kind.PASS},
    ("chpasswd",): {r"""echo ["']?\w+:([^\s"']{1,200})["']? ?\| ?(?:sudo )?chpasswd""": Kind.PASSWORD},
    ("-stdin", "sudo -s"): {
        rf"echo (?:-n )?(?=.{{1,200}}?\|.{{0,99}}(?:--password-stdin|sudo -S)){_WORD} ?\|": Kind.PASSWORD
    },
    ("securestring",): {rf"ConvertTo-SecureString (?:-String )?{_LITERAL}": Kind.PASSWORD},
    ("identified ", "password '"): {
        r"(?:(?i:(?:user|grant) .{0,200}?(?:identified (?:with \w+ )?by|password))|\bPASSWORD)"
        r" '([^'\s]+)'": Kind.PASSWORD
    },
    ("login ",): {r"(?:machine \S+|default)[\s\d→|+-]+login \S+[\s\d→|+-]+password ([^\s\"\\]+)": Kind.PASSWORD},
    ("auth(", "auth=(", "auth = (", "login(", "credential(", "credentials(", "getconnection("): {
        r"(?:(?:[aA]uth(?: ?= ?)?|\.login|(?:Network|Password)Credentials?)\(|getConnection\([^,\n]{1,200}, ?)"
        rf"""["'][^"'\s]+["'], ?{_LITERAL}\)""": Kind.PASSWORD
    },
    # A call that signs in or signs data takes its secret after another string, such as a user or an algorithm.
    ("auth", "login(", "credential", "connect", "user(", "mysqli(", "pdo(", "hmac("): {
        r"(?:[aA]uth(?:enticate)?|[lL]ogin|Credentials?|[cC]onnect(?:ion)?|[uU]ser(?=\([^@\n]{1,99}@)|mysqli|PDO|Hmac)"
        rf"""\((?:[^(),\n]{{1,200}}+, ?){{0,2}}["'][^"'\s]++["'], ?(?=["'][^"']{{8}}){_LITERAL}""": Kind.PASS
    },
    (" / ",): {r"(?i)\b(?:log ?in|sign in|credentials|creds)\b.{1,60}?\w`? / `?([^\s`]*[^\s`.,)])": Kind.PASS},
    ("bearer", "credential", "fernet("): {
        rf"""(?:Bearer ?["'] ?[+,.] ?|(?:Credentials?|Fernet)\((?:["'][^"'\s]*["'], ?)?b?){_LITERAL}""": Kind.KEY
    },
    ("jwt.",): {rf"jwt\.(?:sign|verify|encode|decode)\((?:\{{[^{{}}]{{0,200}}\}}|\w+), ?{_LITERAL}": Kind.SECRET},
    ("kind: secret",): {r"\w: +((?=[a-z\d+/]*[A-Z])(?:[A-Za-z\d+/=]{4}){2,})(?![^\r\n])": Kind.PASS},
}


def find(text: str, lower: str) -> Iterator[Span]:
    yield from _tokens(text)
    for cues, patterns in _SYNTAX.items():
        if any(map(lower.__contains__, cues)):
            yield from _in_syntax(text, patterns)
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


def _in_syntax(text: str, patterns: dict[str, Kind]) -> Iterator[Span]:
    for pattern, kind in patterns.items():
        for match in regex(pattern).finditer(text):
            span = Span.of(match, match.lastindex or 0)
            if span.secret != "pass" and values.is_secret(span.secret, kind, "password"):  # examples say `user:pass`
                yield span


def _tokens(text: str) -> Iterator[Span]:
    # Few words are long enough, and finding those is much quicker than trying every prefix at every word.
    for run in regex(r"(?a)[\w+/=.:~-]{13,}").finditer(text):
        for token in regex(_TOKEN).finditer(text, *run.span()):
            if not values.is_stand_in(token[0]) and (token["sure"] or values.is_generated(token["tail"] or "")):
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
