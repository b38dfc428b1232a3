"""Text that neither a terminal nor a CI runner takes for a command."""

import re

from agentreplay.core.text import visible

# GitHub obeys `::` at the start of a line, indented or not, and `##[` anywhere. Azure Pipelines obeys `##vso[`.
_COMMAND = re.compile(r"^\s*:(?=:)|##(?:vso)?\[", re.IGNORECASE)


def line(text: str) -> str:
    """One line, with whatever could act spelled out as `<U+001B>`. Apply it last: joined parts can form a command."""
    shown = visible(text).replace("\n", "<U+000A>")
    return _COMMAND.sub(lambda found: f"{found[0][:-1]}<U+{ord(found[0][-1]):04X}>", shown)


def lines(text: str) -> list[str]:
    return [line(part) for part in text.split("\n")]
