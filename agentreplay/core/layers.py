"""The parts of a prompt, each with the scope within which it must be the same."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile
from typing import Literal

from msgspec import Struct

from agentreplay.core.model.policy import SIGNIFICANT
from agentreplay.core.model.prompt import Kind, Prefix, Prompt, Tier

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


_DEFAULT_TOOLS, _DEFAULT_SYSTEM = LayerSpec("tools", "global"), LayerSpec("system", "global")
DEFAULT_SESSION = LayerSpec("session", "session")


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
    watched = _watched_by_default(prompt, system)
    placed = [spec for spec in specs if spec.at or spec.starts_with]
    in_order = (spec for spec in specs if spec not in placed)

    layers: list[Layer] = []
    for prefix in [*head, *opening]:
        spec = next((spec for spec in placed if spec.claims(prefix)), None)
        if prefix.block.tier is Tier.TOOLS:
            spec = spec or _DEFAULT_TOOLS
        elif prefix.block.tier is Tier.SYSTEM:
            spec = spec or next(in_order, _DEFAULT_SYSTEM if prefix in watched else DEFAULT_SESSION)
        if spec is None:
            continue
        if not layers or layers[-1].name != spec.name:
            layers.append(Layer(spec.name, spec.scope, []))
        layers[-1].blocks.append(prefix)
    return layers


def _watched_by_default(prompt: Prompt, system: list[Prefix]) -> set[Prefix]:
    """The system blocks up to the first marker, and then as many more as leave no large part unwatched."""
    marked, density = {marker.prefix for marker in prompt.markers}, prompt.model.density
    for at in range(next((at for at, prefix in enumerate(system) if prefix in marked), 0), len(system)):
        watched = system[at].tokens(density) - system[0].parent.tokens(density)
        rest = system[-1].tokens(density) - system[at].tokens(density)
        if rest < SIGNIFICANT / 2 or rest < min(watched, SIGNIFICANT):
            return set(system[: at + 1])
    return set()
