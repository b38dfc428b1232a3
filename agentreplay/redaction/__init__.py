"""Replacing secrets with placeholders in whatever is stored or shown."""

from agentreplay.redaction.redactor import Redactor

__all__ = ["Redactor"]
