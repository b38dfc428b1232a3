"""Replacing secrets with placeholders: the same secret by the same one, and different secrets by different ones."""

from __future__ import annotations

import re
import zlib
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import Any

from msgspec import structs

from agentreplay.wire import jsontext
from agentreplay.wire.exchange import Response

_START = r"(?<![A-Za-z0-9])"
_NAME = r"api[_-]?key|secret(?:[_-]?access)?(?:[_-]?key)?|passw(?:or)?d|private[_-]?key|credentials?|token"
_HAS_DIGIT = r"(?=[\w+/.~-]{0,200}\d)"

# The words let text skip the patterns that cannot match it. A pattern's group, if it has one, is the secret.
_PATTERNS = [
    (words.split(), re.compile(pattern))
    for words, pattern in {
        "sk-": rf"{_START}sk-(?:(?:ant|proj|or|svcacct)-[\w-]{{6,}}|{_HAS_DIGIT}[\w-]{{20,}})",
        "akia asia": rf"{_START}A[KS]IA[A-Z0-9]{{12,20}}\b",
        "ghp_ gho_ ghs_ ghu_ github_pat_ glpat- xox k_live_": rf"{_START}"
        r"(?:gh[posu]_|github_pat_|glpat-|xox[abps]-|[sr]k_live_)[\w-]{10,}",
        "aiza ya29.": rf"{_START}(?:AIza[\w-]{{35}}(?![\w+/-])|ya29\.[\w.-]{{20,}})",
        "eyj": r"(?<![\w-])eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*",
        "bearer": rf"(?i)\bbearer +((?:{_HAS_DIGIT}[\w+/.~-]{{8,}}|[\w+/.~-]{{20,}})=*)",
        "basic": r"(?i)authorization\W{1,6}basic +([\w+/]{8,}=*)",
        "private key-": r"-----BEGIN [A-Z ]*PRIVATE KEY-----\s*([\w+/=\s\\:,]+)",
        "://": r"://[^/\s:@]{0,200}:([^/\s@]{1,500})@|://([\w-]{20,500})@",
        "key= token= secret= password= sig= signature= credential= auth= assertion=": rf"(?i)(?:[?&]|^)[\w-]{{0,40}}?"
        rf"(?:(?<![a-z])(?:key|sig|auth|assertion)|signature|{_NAME})=([^&\s\"'<>#]+)",
        "key secret passw credential token": rf"(?i)(?:{_NAME})\\?[\"']? ?[:=] ?\\?[\"']?"
        rf"({_HAS_DIGIT}(?![\w.]{{1,200}}[(\[])[\w+/.~-]{{12,}}=*)",
        "key secret passw token": rf"\b[A-Z_]{{0,40}}(?:{_NAME.upper()}) ?[:=] ?[\"']?"
        rf"(?![\w.]{{1,200}}[(\[])([^\s\"'$<{{]{{8,}})",
    }.items()
]
_JSON_FIELD = re.compile(r'"([\w-]{1,60})" ?: ?"((?:[^"\\]|\\.){1,10000})"')
_SECRET_FIELD = re.compile(
    rf"(?i)(?:^|[_-]|(?<=[a-z]))(?:{_NAME}|authorization|cookie|organi[sz]ation[_-]?(?:id|uuid))$(?<!page_token)(?<!pagetoken)"
)
_WORDS = [word.encode() for word in ("authorization", "cookie", "organi", *(w for ws, _ in _PATTERNS for w in ws))]
_SECRET_HEADER = re.compile(r"(?i)key|token|secret|auth|cookie|organi[sz]ation|workspace|project")
_SECRET_VARIABLE = re.compile(r"(?i)key|token|secret|passw|credential")
_STS_FIELD = re.compile(rb"(<(?:AccessKeyId|SecretAccessKey|SessionToken)>)[^<]+")
_PLACEHOLDER = re.compile(r"<secret-\d+>")

Span = tuple[int, int]


class Redactor:
    """One for each run, so that placeholders are numbered alike wherever it runs.

    Finding a secret by its look gives the same result every time, so prompts are compared after that. Secrets that are
    known only by their value, such as a header's, are met at different moments. They are removed on the way out.
    """

    def __init__(self, patterns: Iterable[re.Pattern[str]] = ()) -> None:
        self._patterns = list(patterns)
        self._placeholders: dict[str, str] = {}
        self._known: set[str] = set()

    def learn_headers(self, headers: Iterable[tuple[str, str]]) -> None:
        for name, value in headers:
            if _SECRET_HEADER.search(name):
                pairs = value.split(";")[: 1 if name.lower() == "set-cookie" else None]
                for pair in pairs:
                    self._learn(pair.partition("=")[2] if "cookie" in name.lower() else pair.rpartition(" ")[2])

    def learn_environment(self, environment: Mapping[str, str]) -> None:
        for name, value in environment.items():
            if _SECRET_VARIABLE.search(name) and re.fullmatch(rf"{_HAS_DIGIT}[^\s/.~]\S{{11,}}", value):
                self._learn(value)

    def piece(self, data: bytes) -> bytes:
        """A piece of a JSON body without the secrets that show by their look."""
        lower = data.lower()
        if not self._patterns and not any(word in lower for word in _WORDS):
            return data
        value = jsontext.loads(data)
        cleaned = self._value(value, by_value=False)
        return data if cleaned == value else jsontext.encode(cleaned)

    def outgoing(self, value: Any) -> Any:
        """Text or parsed JSON that is about to be stored or shown, without any secret."""
        return self._value(value, by_value=True)

    def without_known(self, text: str) -> str:
        """For prompt text, whose other secrets were replaced when it came in."""
        for secret in sorted((known for known in self._known if known in text), key=len, reverse=True):
            text = text.replace(secret, self._placeholder(secret))
        return text

    def checksums(self) -> dict[str, int]:
        """By placeholder. They tell whether two processes met the same secrets, and are never stored."""
        return {mark: zlib.crc32(secret.encode(errors="replace")) for secret, mark in self._placeholders.items()}

    def data(self, data: bytes) -> bytes:
        data = _STS_FIELD.sub(rb"\1redacted", data)  # a placeholder's brackets would break the XML
        return str(self.outgoing(data.decode("latin-1"))).encode("latin-1")

    def response(self, response: Response) -> Response:
        return structs.replace(
            response,
            headers=self.outgoing(response.headers),
            json=self.outgoing(response.json),
            events=response.events and self._events(response.events),
            data=self.data(response.data),
        )

    def _learn(self, secret: str) -> None:
        """A short or plain value would also match ordinary prose."""
        if len(secret) >= (16 if secret.isalpha() else 8) and not secret.isdigit():
            self._known.add(secret)

    def _placeholder(self, secret: str) -> str:
        if _PLACEHOLDER.fullmatch(secret):
            return secret
        self._learn(secret)
        return self._placeholders.setdefault(secret, f"<secret-{len(self._placeholders) + 1}>")

    def _value(self, value: Any, *, by_value: bool, name: str = "") -> Any:
        if isinstance(value, dict):
            return {key: self._value(item, by_value=by_value, name=key) for key, item in value.items()}
        if isinstance(value, list):
            return [self._value(item, by_value=by_value) for item in value]
        if not isinstance(value, str) or not value:
            return value
        if _named_secret(name, value):
            return self._placeholder(value)
        return self._replace([value], self._spans(value, by_value=by_value))[0]

    def _spans(self, text: str, *, by_value: bool) -> list[Span]:
        lower = text.lower()
        patterns = [pattern for words, pattern in _PATTERNS if any(word in lower for word in words)]
        spans = [found.span(found.lastindex or 0) for pattern in patterns for found in pattern.finditer(text)]
        if '":' in text:
            spans += [found.span(2) for found in _JSON_FIELD.finditer(text) if _named_secret(*found.groups())]
        spans += [found.span() for pattern in self._patterns for found in pattern.finditer(text) if found[0]]
        for secret in self._known if by_value else ():
            if secret in text:
                spans += [found.span() for found in re.finditer(re.escape(secret), text)]
        merged: list[Span] = []
        for start, end in sorted(spans):
            if merged and start < merged[-1][1]:
                merged[-1] = merged[-1][0], max(end, merged[-1][1])
            else:
                merged.append((start, end))
        return merged

    def _replace(self, pieces: list[str], spans: list[Span]) -> list[str]:
        """Spans count through the joined pieces. A placeholder goes in the piece where its secret starts."""
        if not spans:
            return pieces
        text, ends = "".join(pieces), list(accumulate(map(len, pieces)))
        parts: list[list[str]] = [[] for _ in pieces]
        at = 0
        for start, end in [*spans, (len(text), len(text))]:
            while at < start:
                index = bisect_right(ends, at)
                parts[index].append(text[at : (at := min(start, ends[index]))])
            if end > start:
                parts[bisect_right(ends, start)].append(self._placeholder(text[start:end]))
            at = end
        return ["".join(part) for part in parts]

    def _events(self, events: list[Any]) -> list[Any]:
        """A stream cuts text anywhere, so each field is read joined up across the events."""
        events = jsontext.loads(jsontext.encode(events))
        fields: defaultdict[tuple[Any, ...], list[tuple[Any, Any]]] = defaultdict(list)
        for event in events:
            index = event["data"].get("index") if isinstance(event["data"], dict) else None
            for path, holder, key in _strings(event, (str(index),)):
                if "delta" in path:
                    fields[path].append((holder, key))
        for places in fields.values():
            pieces = [holder[key] for holder, key in places]
            cleaned = self._replace(pieces, self._spans("".join(pieces), by_value=True))
            for (holder, key), piece in zip(places, cleaned, strict=True):
                holder[key] = piece
        return list(self.outgoing(events))


def _named_secret(name: str, value: str) -> bool:
    """A bare `token` is also what models and blockchains call other things."""
    if name.lower() == "token" and len(value) < 16 and not any(map(str.isdigit, value)):
        return False
    return bool(_SECRET_FIELD.search(name)) and (len(value) >= 8 or "pass" in name.lower())


def _strings(value: Any, path: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], Any, Any]]:
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(item, str):
            yield (*path, key), value, key
        elif isinstance(item, dict | list):
            yield from _strings(item, (*path, key))
