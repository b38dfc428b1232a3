"""What a model is shown, in the order its cache sees it, whatever the provider.

A prompt is two chains of blocks: the head (model, tools, system and the parameters between them) and the history.
Chains are interned, so equal prefixes are the same object. Comparing two prompts then costs only the blocks in which
they differ, and a head that changes on every turn does not copy the history behind it.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from enum import Enum, IntEnum, auto

from msgspec import Struct

from agentreplay.core.model.policy import CachePolicy


class Tier(IntEnum):
    """The parts of a prompt. A change in one loses it and all later ones."""

    MODEL = 0
    TOOLS = 1
    SYSTEM = 2
    MESSAGES = 3


class Kind(Enum):
    PARAMS = auto()  # request parameters that are part of the cache key from here on
    TOOL = auto()
    TEXT = auto()
    CALL = auto()
    RESULT = auto()
    THINKING = auto()
    MEDIA = auto()
    SUMMARY = auto()  # written by the server in place of the history before it
    OTHER = auto()
    UNKNOWN = auto()  # compared and counted like any other, and reported


class Block(Struct, frozen=True, gc=False):
    """The unit that a cache compares: a tool, a text, a tool call or its result."""

    tier: Tier
    kind: Kind
    content: str
    """Plain text if `field` is set, else canonical JSON. Markers are left out; key order is kept where it matters."""
    field: str = ""
    """Where plain text sits in its block, such as `.text`."""
    role: str = ""
    name: str = ""
    """The tool that is defined or called, or the type of an unknown block."""
    anchor: str = ""
    """What identifies the model's own output when it is sent back: a call's id, or the text."""
    text_tokens: float = 0
    """Estimated, before the model's density is applied."""
    fixed_tokens: float = 0
    """Tokens that no tokenizer changes, such as an image's."""

    @property
    def from_model(self) -> bool:
        return self.role == "assistant"

    def tokens(self, density: float) -> float:
        return self.text_tokens * density + self.fixed_tokens


NOTHING = Block(Tier.MODEL, Kind.PARAMS, "")


class Prefix:
    """A chain of blocks, known by its last one. `Prefix()` is the empty chain."""

    __slots__ = (
        "_longer",
        "_thoughtless",
        "block",
        "depth",
        "fixed_tokens",
        "parent",
        "path",
        "position",
        "text_tokens",
    )

    def __init__(self) -> None:
        self.parent = self
        self.block = NOTHING
        self.path = ""
        self.depth = 0
        self.position = 0  # in the units that the lookback window counts
        self.text_tokens = self.fixed_tokens = 0.0
        self._longer: dict[Block, Prefix] = {}
        self._thoughtless: Prefix | None = self

    def then(self, block: Block, path: str, *, new_position: bool = True) -> Prefix:
        """This chain with one more block. `path` is where the request holds it."""
        longer = self._longer.get(block)
        if longer is None:
            longer = self._longer[block] = Prefix()
            longer.parent, longer.block, longer.path, longer._thoughtless = self, block, path, None
            longer.depth, longer.position = self.depth + 1, self.position + new_position
            longer.text_tokens = self.text_tokens + block.text_tokens
            longer.fixed_tokens = self.fixed_tokens + block.fixed_tokens
        return longer

    def backwards(self) -> Iterator[Prefix]:
        """This chain and each shorter one, but for the empty one."""
        while self.depth:
            yield self
            self = self.parent

    def since(self, depth: int = 0) -> list[Prefix]:
        """The chains along this one that are longer than `depth`, shortest first."""
        found = []
        while self.depth > depth:
            found.append(self)
            self = self.parent
        return found[::-1]

    def shared_with(self, other: Prefix) -> Prefix:
        while self is not other:
            if self.depth > other.depth:
                self = self.parent
            else:
                other = other.parent
        return self

    def tokens(self, density: float) -> float:
        return self.text_tokens * density + self.fixed_tokens

    def without_thinking(self) -> Prefix:
        pending = []
        while (result := self._thoughtless) is None:
            pending.append(self)
            self = self.parent
        for prefix in reversed(pending):
            if prefix.block.kind is not Kind.THINKING:
                result = result.then(prefix.block, prefix.path, new_position=prefix.position > prefix.parent.position)
            prefix._thoughtless = result
        return result


class Model(Struct, frozen=True, kw_only=True):
    name: str
    vendor: str
    """Whose price list has it. The analysis only passes this on."""
    cache: CachePolicy
    known: bool = True
    window: int | None = None
    density: float = 1.0
    """Tokens per estimated token: newer tokenizers cut the same text finer."""
    tool_overhead: int = 0
    """Hidden text that is added when there are tools."""
    keeps_thinking: bool = True


class Marker(Struct, frozen=True):
    """A request's own wish for a cache entry that ends with `prefix`."""

    prefix: Prefix
    ttl: int


class Problem(Struct, frozen=True):
    """Something about a request's markers that the provider would refuse."""

    path: str
    message: str


class Purpose(Enum):
    ANSWER = auto()
    PREWARM = auto()
    COMPACT = auto()  # the server is asked for a summary


class Prompt(Struct, frozen=True, kw_only=True, eq=False):
    """One request as the model sees it, whichever API carried it and whichever cache will serve it."""

    model: Model
    head: Prefix
    history: Prefix
    markers: tuple[Marker, ...] = ()
    """As sent, in prompt order."""
    markers_only: bool = False
    """It declines the entry that a cache would add unasked."""
    lifetime: int | None = None
    """Seconds that it asks for, where that is not done marker by marker."""
    disputed: Mapping[str, str] = {}
    """Settings whose change may lose the cache, by name. The sources disagree or are silent."""
    problems: tuple[Problem, ...] = ()
    tool_names: frozenset[str] = frozenset()
    """Every tool on offer, deferred ones too."""
    purpose: Purpose = Purpose.ANSWER
    max_output: int = 0
    overhead: float = 0
    """Hidden tokens before the first block."""
    trailer: float = 0
    """Tokens after the last block, which no entry holds."""

    @property
    def end(self) -> Prefix:
        return self.history if self.history.depth else self.head

    def backwards(self, start: Prefix) -> Iterator[Prefix]:
        """From a place in this prompt to its first block, crossing from history to head."""
        yield from start.backwards()
        if in_history(start):
            yield from self.head.backwards()

    def key(self, prefix: Prefix) -> Hashable:
        """Equal for two prompts exactly when they are the same up to here."""
        return (self.head, prefix) if in_history(prefix) else prefix

    def index(self, prefix: Prefix) -> int:
        return prefix.depth + (self.head.depth if in_history(prefix) else 0)

    def position(self, prefix: Prefix) -> int:
        return prefix.position + (self.head.position if in_history(prefix) else 0)

    def estimate(self, prefix: Prefix) -> float:
        """Tokens from the start of the prompt up to here."""
        text, fixed = prefix.text_tokens, prefix.fixed_tokens
        if in_history(prefix):
            text, fixed = text + self.head.text_tokens, fixed + self.head.fixed_tokens
        return text * self.model.density + fixed + self.overhead if text or fixed else 0

    @property
    def estimated_total(self) -> float:
        return self.estimate(self.end) + self.trailer

    def shared_with(self, other: Prompt) -> Prefix:
        """The longest prefix that both prompts start with."""
        if self.head is not other.head:
            return self.head.shared_with(other.head)
        shared = self.history.shared_with(other.history)
        return shared if shared.depth else self.head

    def last_block(self, end: Prefix) -> Prefix:
        """The last place up to `end` that could take a marker. Parameters cannot."""
        return next((prefix for prefix in self.backwards(end) if prefix.block.kind is not Kind.PARAMS), end)

    def earlier(self, one: Prefix, other: Prefix) -> Prefix:
        return one if self.index(one) <= self.index(other) else other

    def drops_only_thinking(self, before: Prompt) -> bool:
        """Whether it extends the history of `before` but for the thinking, which this model's server drops."""
        if self.model.keeps_thinking:
            return False
        bare = before.history.without_thinking()
        return self.history.shared_with(bare) is bare

    def newest_message(self) -> list[Block]:
        """What was added after the model last spoke, a prefilled answer aside."""
        found: list[Block] = []
        for prefix in self.history.backwards():
            if not prefix.block.from_model:
                found.append(prefix.block)
            elif found:
                break
        return found[::-1]


def in_history(prefix: Prefix) -> bool:
    return bool(prefix.block.role)
