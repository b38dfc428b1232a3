"""A small coding agent that keeps its prompt cache warm. It never imports agentreplay."""

from coding_agent.agent import Agent

__all__ = ["Agent"]
