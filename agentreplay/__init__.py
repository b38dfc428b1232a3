"""Fail the build when a change breaks an LLM agent's prompt cache."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["AgentReplay", "Finding", "Verdict", "check"]

# pytest imports this package in every run, so each name is loaded only when it is first used.
_MODULES = {
    "AgentReplay": "agentreplay.plugin.fixture",
    "Finding": "agentreplay.core.model.finding",
    "Verdict": "agentreplay.core.model.verdict",
    "check": "agentreplay.app.check",
}

if TYPE_CHECKING:
    from agentreplay.app.check import check
    from agentreplay.core.model.finding import Finding
    from agentreplay.core.model.verdict import Verdict
    from agentreplay.plugin.fixture import AgentReplay
else:  # hidden from type checkers, which would otherwise accept any name

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_MODULES[name]), name)
