"""A rule, and what it hands to the decision."""

from __future__ import annotations

from enum import Enum, auto
from typing import Any

from msgspec import Struct

from agentreplay.core.change import Change
from agentreplay.core.conversations.step import Step
from agentreplay.core.model.finding import Finding, Severity
from agentreplay.core.places import place_of


class Case(Enum):
    """What kind of thing a rule has found. `decide` turns that into a severity, which no rule does for itself."""

    PLAIN = auto()  # it has the rule's own level
    BREAK = auto()  # a request does not extend its parent
    RELEASE_BREAK = auto()  # such a break, in a conversation that was open when a release came
    HARMLESS = auto()  # it would have cost the same without the change, or it was declared
    UNDECLARED = auto()  # a cut or a cache-safe fork, which only a test with a cassette can be asked to declare
    LOSS = auto()  # between conversations, from markers, or unexplained
    RELEASE = auto()  # such a loss, from a prompt that changes once and stays
    UNRELATED = auto()  # such a loss, between requests that were never meant to share the text


class Claim(Struct, frozen=True):
    """A rule's account of one request. Its `lost_tokens` are the most that the rule can explain."""

    finding: Finding
    case: Case = Case.PLAIN
    change: Change | None = None
    payer: int | None = None
    """The request that loses the tokens, if that is not the one to blame."""


class Rule(Struct, frozen=True):
    """A cause that agentreplay can name, with its default level and its explanation."""

    id: str
    level: Severity
    summary: str
    why: str
    bad: str
    good: str
    fix: str

    def finding(self, message: str, **details: Any) -> Finding:
        details = {"severity": self.level, "help": self.fix, "place": place_of(details.get("path"))} | details
        return Finding(rule=self.id, message=message, **details)

    def claim(
        self, message: str, step: Step, case: Case = Case.PLAIN, change: Change | None = None, **details: Any
    ) -> Claim:
        place = position(change) if change else {}
        about = {"request": step.number, "requests": [step.number], "sent_from": step.call.source}
        return Claim(self.finding(message, **about | place | details), case, change)


def position(change: Change) -> dict[str, Any]:
    """The fields of a finding that say where."""
    return {"path": change.path, "line": change.line, "place": place_of(change.path, change.tool)}
