"""Showing prompt text so that nothing in it is hidden and nothing in it acts."""

import re
from collections.abc import Callable

Hide = Callable[[str], str]
"""Replaces the secrets in a text by placeholders."""
PLACEHOLDER = re.compile(r"<secret-\d+>")

_INVISIBLE = re.compile(
    "[\x00-\x09\x0b-\x1f\x7f-\xa0\xad\u061c\u180e\u2000-\u200f\u2028-\u202f\u205f-\u206f\u3000\ud800-\udfff"
    "\ufe00-\ufe0f\ufeff\ufff9-\uffff\U000e0000-\U000e01ef]"
)


def visible(text: str) -> str:
    """Spell out control and zero-width characters and a space that ends a line, as `<U+0020>`. Newlines stay."""
    text = _INVISIBLE.sub(lambda found: f"<U+{ord(found[0]):04X}>", text).replace(" \n", "<U+0020>\n")
    return f"{text[:-1]}<U+0020>" if text.endswith(" ") else text


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"
