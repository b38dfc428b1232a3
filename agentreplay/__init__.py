"""Fail the build when a change breaks an LLM agent's prompt cache."""
