"""Every secret that shows in plain text by its look."""

import re
from collections.abc import Iterable

from agentreplay.redaction import assignments, shapes
from agentreplay.redaction.spans import Span, by_line, overlapped, regex

# A provider checks these byte for byte.
_SEALED = frozenset({"signature", "thoughtSignature", "thought_signature", "encrypted_content", "redactedContent"})
_BLOB = 128  # characters of base64 around a match that make it a coincidence


def find(text: str, name: str, patterns: Iterable[re.Pattern[str]] = ()) -> list[Span]:
    """`name` is that of the field, header or variable that holds the text."""
    if name in _SEALED and regex(r"[\w+/=-]*").fullmatch(text):
        return []
    spans = [line for pattern in patterns for match in pattern.finditer(text) for line in by_line(Span.of(match))]
    spans += assignments.in_field(text, name)
    if name.lower().endswith("cookie"):
        spans += shapes.cookies(text, 0, len(text))
    if len(text) >= 7 and not regex(r"[A-Za-z_]{0,12}").fullmatch(text):
        lower = text.encode("ascii", "replace").lower().decode()  # `str.lower` can change the length
        spans += [*shapes.find(text, lower), *assignments.find(text, lower)]
    return spans and _outside_blobs(spans, text)


def _outside_blobs(spans: list[Span], text: str) -> list[Span]:
    """Enough base64 holds any short pattern by chance, and an image with a placeholder in it is broken."""
    runs = regex(rf"(?a)(?<![\w+/-])[\w+/-]{{{_BLOB},}}").finditer(text)
    blobs = [Span.of(run) for run in runs if run[0].lower() != run[0]]

    def is_coincidence(span: Span) -> bool:
        blob = overlapped(span, blobs)
        return blob is not None and span.start > blob.start + 1 and len(blob.secret) - len(span.secret) >= _BLOB

    return [span for span in spans if not is_coincidence(span)]
