"""Building HTML so that a string is escaped unless it was built here."""

from collections.abc import Iterable
from html import escape

from agentreplay.core.text import visible


class Html(str):
    __slots__ = ()


def tag(selector: str, *children: str | Iterable[str], **attributes: object) -> Html:
    """`tag("p.lead", text, id=…)`. An attribute that is None or False is left out."""
    name, *classes = selector.split(".")
    attributes["class"] = " ".join(filter(None, classes)) or None
    listed = "".join(
        f' {key.replace("_", "-")}="{_text(str(value))}"'
        for key, value in attributes.items()
        if value is not None and value is not False
    )
    parts = (part for child in children for part in ([child] if isinstance(child, str) else child))
    return Html(
        f"<{name}{listed}>{''.join(part if isinstance(part, Html) else _text(part) for part in parts)}</{name}>"
    )


def _text(text: str) -> str:
    # A piece of text seldom ends a line, so the full stop keeps its last space from being spelled out.
    return escape(visible(f"{text}.")[:-1])
