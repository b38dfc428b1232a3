"""What every API's reader shares: turning pieces of a body into interned chains, each piece once."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

from msgspec import Struct

from agentreplay.core.model.call import Reply, Usage
from agentreplay.core.model.prompt import NOTHING, Block, Kind, Marker, Model, Prefix, Problem, Prompt, Tier
from agentreplay.http import jsontext
from agentreplay.http.body import Body
from agentreplay.http.exchange import Request, Response
from agentreplay.providers import tokens
from agentreplay.providers.models import UNKNOWN_CLAUDE, Overrides, find_model
from agentreplay.providers.replies import Builder

_TRAILER = 3  # tokens that open the answer


class Part(Struct, frozen=True):
    """A block as one message holds it."""

    block: Block
    """`NOTHING` for a marker that stands alone and applies to whatever came before it."""
    path: str
    """From the message, such as `.content[1]`."""
    ttl: int = 0
    """Of its marker; 0 if it has none."""
    traits: frozenset[str] = frozenset()
    """Facts that bear on the whole prompt, such as that it holds an image."""


class Chain:
    """A history after some message. It remembers where each next message leads, so a resent one costs a lookup."""

    __slots__ = ("count", "end", "following", "markers", "traits")

    def __init__(
        self,
        end: Prefix,
        count: int = 0,
        markers: tuple[Marker, ...] = (),
        traits: frozenset[str] = frozenset(),
    ) -> None:
        self.end, self.count, self.markers, self.traits = end, count, markers, traits
        self.following: dict[bytes, Chain] = {}


class Head(Struct, frozen=True, kw_only=True):
    """All that a request says besides its history. It is read once for all the requests that share it."""

    model: Model
    chain: Chain
    tool_names: frozenset[str]
    disputed: dict[str, str]
    deferred: dict[str, str] = {}
    problems: tuple[Problem, ...] = ()
    overhead: float = 0

    def prompt(self, history: Chain, marks: Marks, disputed: dict[str, str], **details: Any) -> Prompt:
        return Prompt(
            model=self.model,
            head=self.chain.end,
            history=history.end,
            markers=marks.markers,
            problems=self.problems + marks.problems,
            disputed=self.disputed | disputed,
            tool_names=self.tool_names,
            overhead=self.overhead,
            trailer=_TRAILER,
            **details,
        )


class Marks(Struct, frozen=True):
    """A request's markers, and the reasons for which the API would refuse them."""

    markers: tuple[Marker, ...]
    problems: tuple[Problem, ...] = ()


class Threads(dict[str, Any]):
    """What the server holds under each response's id, in the form that the API's reader left it."""


class Reader(ABC):
    """Reads one API's requests for one run."""

    name: ClassVar[str]
    builder: ClassVar[Builder]
    history_field: ClassVar[str] = "messages"
    unknown_model: ClassVar[Model] = UNKNOWN_CLAUDE
    """What a name that tells nothing is taken for."""

    def __init__(self, head: Prefix, history: Prefix, overrides: Overrides) -> None:
        self._empty_head, self._empty_history = head, history
        self._overrides = overrides
        self._models: dict[str, Model] = {}
        self._heads: dict[tuple[object, ...], Head] = {}
        self._starts: dict[tuple[bool, int], Chain] = {}
        self._parts: dict[bytes, list[Part]] = {}

    @classmethod
    @abstractmethod
    def recognises(cls, path: str, body: Body) -> bool:
        """A request is known by its path and shape. The path is empty for a bare body."""

    @abstractmethod
    def prompt(self, request: Request, threads: Threads) -> Prompt | None:
        """None if it continues a thread whose start was not seen."""

    @abstractmethod
    def reply(self, request: Request, response: Response, threads: Threads) -> Reply:
        """Also leaves in `threads` whatever the server will hold under the reply's id."""

    @abstractmethod
    def _read_message(self, message: Any) -> Iterable[Part]: ...

    def _model(self, name: str) -> Model:
        if name not in self._models:
            self._models[name] = find_model(name, self._overrides, self.unknown_model)
        return self._models[name]

    def _start(self, model: Model, first: int = 0) -> Chain:
        """The empty history, whose first message has this index in the request."""
        return self._starts.setdefault((model.keeps_thinking, first), Chain(self._empty_history, first))

    def _follow(self, model: Model, messages: Iterable[bytes], start: Chain | None = None) -> Chain:
        chain = start or self._start(model)
        for piece in messages:
            try:
                chain = chain.following[piece]
            except KeyError:
                longer = chain.following[piece] = self._extend(chain, self._message_parts(piece), model)
                chain = longer
        return chain

    def _message_parts(self, piece: bytes) -> list[Part]:
        if piece not in self._parts:
            self._parts[piece] = list(self._read_message(jsontext.loads(piece)))
        return self._parts[piece]

    def _extend(self, chain: Chain, parts: list[Part], model: Model) -> Chain:
        end, markers, traits = chain.end, chain.markers, chain.traits
        if not model.keeps_thinking and any(p.block.role == "user" and p.block.kind is not Kind.RESULT for p in parts):
            end = end.without_thinking()
            markers = tuple(Marker(mark.prefix.without_thinking(), mark.ttl) for mark in markers)
        for part in parts:
            if part.block.kind is Kind.SUMMARY:
                end, markers = self._empty_history, ()
            path = f"{self.history_field}[{chain.count}]{part.path}"
            if part.block is not NOTHING:
                end = end.then(part.block, path, new_position=self._takes_position(end.block, part.block))
            if part.ttl and end.depth:
                markers += (Marker(end, part.ttl),)
            if part.traits:
                traits |= part.traits
        return Chain(end, chain.count + 1, markers, traits)

    def _takes_position(self, previous: Block, block: Block) -> bool:
        """A run of tool calls, or of their results, is one position in the lookback window."""
        return not (block.kind is previous.kind and block.kind in (Kind.CALL, Kind.RESULT))

    def _build_head(self, model: Model, parts: Iterable[Part]) -> Chain:
        """Here a part's path is its whole path."""
        end, markers = self._empty_head, []
        for part in (params(Tier.MODEL, model=model.name), *parts):
            if part.block is not NOTHING:
                end = end.then(part.block, part.path, new_position=part.block.kind is not Kind.PARAMS)
            if part.ttl:
                markers.append(Marker(end, part.ttl))
        return Chain(end, markers=tuple(markers))


def params(tier: Tier, hidden_tokens: int = 0, /, **values: Any) -> Part:
    """Parameters that enter the cache key where `tier` starts."""
    return Part(Block(tier, Kind.PARAMS, jsontext.dumps(values), fixed_tokens=hidden_tokens), "")


def text_block(tier: Tier, text: str, role: str = "", field: str = ".text") -> Block:
    anchor = text.strip() if role == "assistant" else ""
    return Block(tier, Kind.TEXT, text, field, role, anchor=anchor, text_tokens=tokens.of_text(text))


def json_block(tier: Tier, kind: Kind, value: dict[str, Any], **details: Any) -> Block:
    """The model never sees the order of a block's own keys, only that within their values."""
    content = jsontext.dumps(envelope(value))
    details.setdefault("text_tokens", tokens.of_text(content))
    return Block(tier, kind, content, **details)


def envelope(value: dict[str, Any]) -> dict[str, Any]:
    return {key: item for key, item in sorted(value.items(), key=_envelope_order) if item is not None}


def _envelope_order(field: tuple[str, Any]) -> tuple[bool, bool, str]:
    key = field[0]
    return key != "type", key != "name", key


def digest(data: str) -> str:
    """Stands in for base64 data, which is no text and can be megabytes long."""
    return f"(data {int.from_bytes(hashlib.sha256(data.encode(errors='replace')).digest()[:8]):_})"


def token_count(value: Any) -> int:
    """A reported count. Logs spell one as `12.0` or `"12"` too."""
    count = int(value or 0)
    if not 0 <= count < 2**40:
        raise ValueError("not a count of tokens")
    return count


def split_usage(counts: dict[str, Any], plain: str, read: str, written: str) -> Usage | None:
    """From an API that counts plain, read and written tokens apart, under these names."""
    if counts.get(plain) is None:
        return None
    cached = token_count(counts.get(read)), token_count(counts.get(written))
    return Usage(token_count(counts[plain]) + sum(cached), *cached)


def objects(value: Any) -> Iterator[tuple[int, dict[str, Any]]]:
    """The JSON objects of a list, numbered; nothing for any other value."""
    if isinstance(value, list):
        yield from ((at, item) for at, item in enumerate(value) if isinstance(item, dict))
