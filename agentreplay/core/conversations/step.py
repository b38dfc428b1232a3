"""A request in its place among the others."""

from __future__ import annotations

from enum import Enum, auto
from typing import Literal

from msgspec import Struct

from agentreplay.core.model.call import Call
from agentreplay.core.model.prompt import Kind, Prompt, Purpose, Tier
from agentreplay.core.model.verdict import Role
from agentreplay.core.volatile import common_ends, resemblance

_DISTINCT = 16  # characters; a shorter answer, such as a label, can turn up in unrelated requests by chance
_OTHER_PROMPT = 0.3  # two system prompts that have less of their words in common are not versions of one


class Evidence(Enum):
    """What shows that a request follows its parent."""

    HISTORY = auto()  # it sends back the parent's answer or messages
    PASTE = auto()  # it holds the parent's conversation as text
    RESTART = auto()  # it begins afresh where the parent's conversation was summarised or ended
    DECLARATION = auto()  # only the test's word


class Cut(Struct, frozen=True):
    """A turn replaces the history once, and the conversation grows again from there."""

    declared: bool
    """By the test, or by the server, which did the compacting."""


class Step:
    """A request with its place. `arrange` settles it, and nothing changes it afterwards."""

    def __init__(self, call: Call) -> None:
        self.call, self.number, self.prompt = call, call.number, call.prompt
        self.role: Role = "turn"
        self.parent: Step | None = None
        self.evidence = Evidence.HISTORY
        self.children: list[Step] = []
        self.root = self
        """The first request of its conversation."""
        self.conversation = ""
        self.cut: Cut | None = None
        self.summarises = False
        """A later turn holds its answer in place of the history."""

    @property
    def declared(self) -> Literal["fork", "compaction"] | None:
        if self.prompt.purpose is Purpose.COMPACT:
            return "compaction"
        return self.call.fork.kind if self.call.fork else None

    @property
    def opens(self) -> bool:
        return self.role == "turn" and self.parent is None

    def follow(self, parent: Step | None, evidence: Evidence = Evidence.HISTORY) -> None:
        if self.parent:
            self.parent.children.remove(self)
        self.parent, self.evidence = parent, evidence
        if parent:
            parent.children.append(self)

    def answer_line(self) -> str:
        """What to know its answer by when that is quoted. Empty if the answer is too short, or not on record."""
        lines = (line for block in self.call.reply.blocks for line in block.anchor.splitlines())
        return longest[:200] if is_distinct(longest := max(lines, key=len, default="")) else ""

    def quotes(self, line: str) -> bool:
        return bool(line) and any(line in prefix.block.content for prefix in self.prompt.backwards(self.prompt.end))


def is_distinct(answer: str) -> bool:
    return len(answer) >= _DISTINCT


def replaces_system(before: Prompt, after: Prompt) -> bool:
    """Whether `after` has instructions of its own, and not an edit of those of `before`."""
    if before.head is after.head:
        return False
    old, new = system_text(before), system_text(after)
    edited = old == new or (old and old in new) or 2 * sum(common_ends(old, new)) > max(len(old), len(new))
    return not edited and resemblance(old, new) < _OTHER_PROMPT


def system_text(prompt: Prompt) -> str:
    blocks = (prefix.block for prefix in prompt.head.since())
    return "\n".join(block.content for block in blocks if block.tier is Tier.SYSTEM and block.kind is Kind.TEXT)
