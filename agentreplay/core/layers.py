"""The parts of a prompt, each with the scope within which it must be the same."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile
from typing import Literal

from msgspec import Struct

from agentreplay.core.prompt import Kind, Prefix, Prompt, Tier

Scope = Literal["global", "project", "session"]
SCOPES: tuple[Scope, ...] = ("global", "project", "session")  # widest first


class LayerSpec(Struct, frozen=True):
    """A layer as a user names it. With neither `at` nor `starts_with`, it is the next system block."""

    name: str
    scope: Scope
    at: str | None = None
    starts_with: str | None = None

    def claims(self, prefix: Prefix) -> bool:
        placed = self.at is None or f"{prefix.path}.".startswith((f"{self.at}.", f"{self.at}["))
        return placed and prefix.block.content.lstrip().startswith(self.starts_with or "")


class Layer(Struct, frozen=True):
    name: str
    scope: Scope
    blocks: list[Prefix]

    @property
    def shared(self) -> bool:
        return self.scope != "session"


def find_layers(prompt: Prompt, specs: Sequence[LayerSpec]) -> list[Layer]:
    """In prompt order. Blocks of the first message are in a layer only where a spec claims them."""
    head = [prefix for prefix in prompt.head.since() if prefix.block.kind is not Kind.PARAMS]
    opening = takewhile(lambda prefix: not prefix.block.from_model, prompt.history.since()) if specs else ()
    system = [prefix for prefix in head if prefix.block.tier is Tier.SYSTEM]
    marked = {breakpoint.prefix for breakpoint in prompt.breakpoints}
    last_global = next((prefix.depth for prefix in system if prefix in marked), system[0].depth if system else 0)
    placed = [spec for spec in specs if spec.at or spec.starts_with]
    in_order = (spec for spec in specs if spec not in placed)

    layers: list[Layer] = []
    for prefix in [*head, *opening]:
        spec = next((spec for spec in placed if spec.claims(prefix)), None)
        if prefix.block.tier is Tier.TOOLS:
            spec = spec or LayerSpec("tools", "global")
        elif prefix.block.tier is Tier.SYSTEM:
            default = LayerSpec("system", "global") if prefix.depth <= last_global else LayerSpec("session", "session")
            spec = spec or next(in_order, default)
        if spec is None:
            continue
        if not layers or layers[-1].name != spec.name:
            layers.append(Layer(spec.name, spec.scope, []))
        layers[-1].blocks.append(prefix)
    return layers
