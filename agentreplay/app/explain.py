"""The rules' explanations, for the terminal and for the docs."""

from textwrap import fill, indent

from agentreplay.core.rules import RULES


def index() -> str:
    width = max(map(len, RULES))
    return "\n".join(f"{rule.id:{width}}  {rule.level:7}  {rule.summary}" for rule in RULES.values())


def explain(rule_id: str) -> str:
    rule = RULES[rule_id]
    return "\n\n".join(
        (
            fill(f"{rule.id} ({rule.level}): {rule.summary}", 100),
            fill(f"Why: {rule.why}", 100),
            f"Bad:\n{indent(rule.bad, '    ')}",
            f"Good:\n{indent(rule.good, '    ')}",
            fill(f"Fix: {rule.fix}.", 100),
        )
    )


def page() -> str:
    """docs/rules.md"""
    rows = (f"| [`{rule.id}`](#{rule.id}) | {rule.level} | {rule.summary} |" for rule in RULES.values())
    sections = (
        f"## {rule.id}\n\n{fill(rule.why, 120)}\n\n```\n# bad\n{rule.bad}\n# good\n{rule.good}\n```\n\n"
        f"Fix: {rule.fix.replace('<system-reminder>', '`<system-reminder>`')}."
        for rule in RULES.values()
    )
    head = (
        "# Rules\n\n<!-- Made from the rules' own text by `nox -s docs`. -->\n\n"
        "An error fails the run. The most specific cause wins, and each is reported once, with the requests it hit.\n"
        "`agentreplay explain RULE` prints the same text, and the [`rules` setting](settings.md) changes a level.\n\n"
        "| Rule | Level | Meaning |\n|---|---|---|\n"
    )
    return head + "\n".join(rows) + "\n\n" + "\n\n".join(sections) + "\n"
