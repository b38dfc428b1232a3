"""One model request, with all that is known about how it was sent and answered."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from agentreplay.core.model.prompt import Block, Prompt


class Usage(Struct, frozen=True):
    """Input tokens as the provider reported them. `total` includes the other two."""

    total: int
    read: int = 0
    written: int = 0


class Reply(Struct, frozen=True, kw_only=True):
    id: str = ""
    blocks: tuple[Block, ...] = ()
    usage: Usage | None = None
    single_pass: bool = True
    """False when the server ran tools or compacted: usage then adds up several prompts."""
    server_edit: str = ""
    """What the server says it removed from the prompt."""


class Fork(Struct, frozen=True):
    """A user's declaration that a request branches off its conversation."""

    name: str
    kind: Literal["fork", "compaction"] = "fork"


class Allowance(Struct, frozen=True, omit_defaults=True):
    """A user's permission for a rule to be broken in `times` requests of a run; None for any number."""

    rule: str
    reason: str
    times: int | None = 1
    optional: bool = False
    """It was given to many tests at once, so this one need not use it."""


class Call(Struct, kw_only=True, eq=False):
    """What the analysis is given for each model request."""

    number: int
    prompt: Prompt
    reply: Reply = Reply()
    failed: bool = False
    """The provider refused it or never answered, so it touched no cache."""
    faked: bool = False
    time: float | None = None
    """When it started, in seconds from any origin."""
    latency: float = 0
    """Seconds until its response began, which is when its entries become readable."""
    recorded: Prompt | None = None
    """The prompt that the reply really answered, where today's code sent another."""
    fork: Fork | None = None
    """The declaration that covers it."""
    may_cut: Fork | None = None
    """A compaction that was declared before it, and that has no request of its own."""
    source: str | None = None
    """The user's line that sent it."""
    caller: str | None = None
    """The user's function that sent it, as `module:function`."""
    clock_reads: tuple[str, ...] = ()
    """The user's lines that read the clock since the request before it."""
