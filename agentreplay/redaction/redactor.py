"""The one exit for secrets: the same secret gets the same placeholder, and different secrets different ones."""

from __future__ import annotations

import html
import re
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, lru_cache
from itertools import count, repeat
from typing import Any

from msgspec import structs

from agentreplay.core.text import PLACEHOLDER
from agentreplay.http import jsontext
from agentreplay.http.body import Body
from agentreplay.http.exchange import Exchange, Response
from agentreplay.redaction import decoding, deltas, looks, values
from agentreplay.redaction.known import Known
from agentreplay.redaction.names import Kind, kind_of
from agentreplay.redaction.spans import Span, merged, overlapped, regex, replace

_ACCOUNT_HEADER = r"(?i)organi[sz]ation|workspace|project"


# Both caches are shared between runs, since a suite's tests mostly send the same prompt in the same environment.
_by_look = lru_cache(maxsize=4096)(looks.find)


@lru_cache(maxsize=1024)
def _scan(text: str, name: str, patterns: tuple[re.Pattern[str], ...]) -> tuple[list[Span], str]:
    """The secrets that show by their look, and all that the text decodes to."""
    decoded = []

    def find(part: str, owner: str) -> list[Span]:
        decoded.append(part)
        return _by_look(part, owner, patterns)

    return decoding.search(text, name, find), "\0".join(decoded)


class Redactor:
    """One for each run. Placeholders are numbered in the order that their secrets first appear in its input."""

    def __init__(self, patterns: Iterable[re.Pattern[str]] = ()) -> None:
        self._patterns = tuple(patterns)
        self._learn_piece = cache(self._piece)
        self._known = Known()
        self._placeholders: dict[str, str] = {}
        self._numbered = map("<secret-{}>".format, count(1))
        self._taken: set[str] = set()  # placeholders that came in with the input, as in a replayed response
        self._seen_pairs: set[tuple[str, str]] = set()

    def learn_headers(self, pairs: Iterable[tuple[str, str]]) -> None:
        for name, value in pairs:
            if (kind := _kind_of_header(name)) and (name, value) not in self._seen_pairs:
                self._learn_pair(name, value)
                credential = value.rpartition(" ")[2]  # after a scheme such as `Bearer`
                is_word = credential.isdigit() or (credential.isalpha() and len(credential) < 16)
                if not is_word and "cookie" not in name.lower() and values.is_secret(credential, kind):
                    self._known.add(credential)

    def learn_environment(self, environment: Mapping[str, str]) -> None:
        for name, value in environment.items() - self._seen_pairs:
            self._learn_pair(name, value)

    def learn(self, exchanges: Iterable[Exchange]) -> None:
        """Take in the secrets that show by their look, so that they are also removed where nothing marks them."""
        for exchange in exchanges:
            self._exchange(exchange, self._learn_piece)

    def text(self, text: str) -> str:
        """Any text without its secrets. It keeps its lines, and JSON in it stays valid."""
        return self._text(text)

    def value(self, value: Any) -> Any:
        """A copy of parsed JSON without secrets, in its keys or its values."""
        return jsontext.loads(self._text(jsontext.dumps([value])))[0]  # in a list, even `null` is read as JSON

    def exchanges(self, exchanges: Sequence[Exchange]) -> list[Exchange]:
        """Copies without secrets. All is learnt first, so that a message is cleaned alike in every request."""
        self.learn(exchanges)
        piece = cache(self._piece)
        return [self._exchange(exchange, piece) for exchange in exchanges]

    def checksums(self) -> dict[str, int]:
        """By placeholder. They tell whether two processes met the same secrets, and are never stored."""
        return {mark: zlib.crc32(secret.encode(errors="replace")) for secret, mark in self._placeholders.items()}

    def _learn_pair(self, name: str, value: str) -> None:
        self._seen_pairs.add((name, value))
        self._remember(merged(_scan(value, name, self._patterns)[0]))

    def _remember(self, spans: list[Span]) -> None:
        for span in spans:
            if values.is_distinctive(span.secret) and not PLACEHOLDER.search(span.secret):
                self._known.add(span.secret)

    def _placeholder(self, secret: str) -> str:
        if secret not in self._placeholders:
            self._placeholders[secret] = next(mark for mark in self._numbered if mark not in self._taken)
        return self._placeholders[secret]

    def _spans(self, text: str, name: str = "") -> list[Span]:
        """Searches a second time if the first found new values, which may also stand bare in this text."""
        known = len(self._known)
        self._remember(spans := self._search(text, name))
        return spans if len(self._known) == known else self._search(text, name)

    def _search(self, text: str, name: str) -> list[Span]:
        spans, decoded = _scan(text, name, self._patterns)
        if any(self._known.find(decoded)):
            spans = decoding.search(text, name, self._find)
        if "secret-" not in text:
            return merged(spans)
        marks = merged(decoding.search(text, "", _placeholders))
        self._taken.update(mark.secret for mark in marks)
        return merged(span for span in spans if not overlapped(span, marks))

    def _find(self, text: str, name: str) -> list[Span]:
        return [*self._known.find(text), *_by_look(text, name, self._patterns)]

    def _text(self, text: str, name: str = "") -> str:
        while spans := self._spans(text, name):  # removing a secret can show where its neighbour ends
            [text] = replace([text], spans, self._placeholder)
        return text

    def _piece(self, name: str, piece: bytes) -> bytes:
        cleaned = self._text(piece.decode(errors="surrogateescape"), name).encode(errors="surrogateescape")
        return piece if cleaned == piece else cleaned  # the caches then hold no second copy

    def _data(self, data: bytes) -> bytes:
        """In XML a placeholder's brackets are escaped, so that the document stays well-formed."""
        text = data.decode(errors="surrogateescape")
        escape: Callable[[str], str] = html.escape if text.lstrip().startswith("<") else str
        [cleaned] = replace([text], self._spans(text), lambda secret: escape(self._placeholder(secret)))
        return cleaned.encode(errors="surrogateescape")

    def _body(self, body: Body | bytes, piece: Callable[[str, bytes], bytes]) -> Body | bytes:
        if isinstance(body, bytes):
            return self._data(body)
        return Body(
            {
                self._text(name): piece(name, field)
                if isinstance(field, bytes)
                else list(map(piece, repeat(""), field))
                for name, field in body.fields.items()
            }
        )

    def _stream(self, events: list[Any]) -> list[Any]:
        """The pieces are lifted out while the rest is cleaned, since half of a harmless line can look like a secret."""
        events = jsontext.loads(jsontext.dumps(events))
        texts = []
        for slots in deltas.texts(events):
            pieces = [holder[key] for holder, key in slots]
            texts.append(replace(pieces, self._spans("".join(pieces)), self._placeholder))
            for holder, key in slots:
                holder[key] = ""
        events = list(self.value(events))
        for slots, pieces in zip(deltas.texts(events), texts, strict=True):
            for (holder, key), piece in zip(slots, pieces, strict=True):
                holder[key] = piece
        return events

    def _response(self, response: Response) -> Response:
        is_stream = isinstance(response.json, list) and any(  # Gemini also streams as one JSON array
            isinstance(chunk, dict) and "candidates" in chunk for chunk in response.json
        )
        return structs.replace(
            response,
            headers=self.value(response.headers),
            json=self._stream(response.json) if is_stream else self.value(response.json),
            events=response.events and self._stream(response.events),
            data=self._data(response.data),
        )

    def _exchange(self, exchange: Exchange, piece: Callable[[str, bytes], bytes]) -> Exchange:
        sent, fork = exchange.request, exchange.fork
        return structs.replace(
            exchange,
            request=structs.replace(
                sent, url=self._text(sent.url), headers=self.value(sent.headers), body=self._body(sent.body, piece)
            ),
            response=exchange.response and self._response(exchange.response),
            fork=fork and structs.replace(fork, name=self._text(fork.name)),
            allowances=tuple(structs.replace(each, reason=self._text(each.reason)) for each in exchange.allowances),
        )


@lru_cache(maxsize=1024)
def _kind_of_header(name: str) -> Kind | None:
    return kind_of(name) or (Kind.KEY if regex(_ACCOUNT_HEADER).search(name) else None)


def _placeholders(text: str, name: str) -> list[Span]:
    return list(map(Span.of, PLACEHOLDER.finditer(text)))
