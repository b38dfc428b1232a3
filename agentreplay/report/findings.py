"""Findings as plain text, in the manner of a compiler's diagnostics.

Nothing is wrapped, so that a command or a line of code in a finding can be pasted as it stands.
"""

from agentreplay.core.model.finding import Finding
from agentreplay.core.model.verdict import Run
from agentreplay.report import escaping, picture, wording


def title(finding: Finding) -> str:
    return escaping.line(f"{wording.label(finding)}[{finding.rule}]: {wording.headline(finding)}")


def describe(finding: Finding, *, gutter: str = "   |  ") -> str:
    """`gutter` leads each line of the excerpt."""
    lines = [title(finding)]
    if place := wording.position(finding):
        lines.append(f"  --> {place}")
    lines += [gutter + text if text else gutter.rstrip() for text in wording.excerpt(finding)]
    for label, text in wording.remarks(finding):
        first, *rest = text.split("\n")
        lead = f"   = {label}: " if label else "   = "
        lines += [lead + first, *(part and " " * len(lead) + part for part in rest)]
    return "\n".join(map(escaping.line, lines))


def failure(run: Run) -> str:
    """The text of a failing test."""
    parts = [describe(finding) for finding in run.errors]
    if bars := picture.draw(run):
        parts.append("\n".join([wording.rates(run.tokens), *bars]))
    return "\n\n".join(parts)
