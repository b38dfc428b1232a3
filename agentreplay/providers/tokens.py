"""Token counts without a tokenizer, in the units of Claude 4 to 4.6. A model's `density` scales them."""

import base64
import binascii
import math
import re
import string
import struct

WEIGHTS = {"hump": 0.84, "block": 4.51, "word": 1.03, "long word": 0.96, "capital": 0.43, "digit": 1.15, "sign": 0.67}
"""Tokens for each thing that `of_text` counts, as `benchmarks/fit_tokens.py` fits them."""
_OTHER_BYTE = 1 / 3  # outside ASCII. Too rare in the data to fit, so a Chinese character is taken as one token
_RUN_SAVING = 7.4  # of eight signs in a row, since a rule or a progress bar packs into very few tokens
_DRAWING = re.compile("[\u2500-\u259f]{8,}")

_CLASSES = {string.ascii_lowercase: "a", string.ascii_uppercase: "A", string.digits: "0", string.whitespace: " "}
_CLASS_OF_BYTE = bytes(
    ord(next((name for members, name in _CLASSES.items() if chr(byte) in members), ".")) for byte in range(128)
).ljust(256, b"u")

_PATCH = 28  # pixels on a side
_IMAGE_TOKENS = 1568  # the most that the older models spend on one image, and the guess when its size is unknown
_PAGE_TOKENS = 1500 + 750
_PAGE = re.compile(rb"/Type\s*/Page\b")


def of_text(text: str) -> float:
    """One block of text. Its length alone is a poor guide: prose and random characters differ fivefold."""
    count = text.encode(errors="replace").translate(_CLASS_OF_BYTE).count
    return (
        WEIGHTS["block"]
        + WEIGHTS["word"] * (count(b" ") - 2 * count(b"  "))  # indentation costs next to nothing
        + WEIGHTS["long word"] * count(b"aaaaaaaa")
        + WEIGHTS["hump"] * count(b"aA")  # camelCase, ids and base64 break into short tokens
        + WEIGHTS["capital"] * count(b"A")
        + WEIGHTS["digit"] * count(b"0")
        + WEIGHTS["sign"] * (count(b".") - _RUN_SAVING * count(b"." * 8))
        + (0 if text.isascii() else _OTHER_BYTE * (count(b"u") - _drawing_bytes(text)))
    )


def _drawing_bytes(text: str) -> float:
    """What a tokenizer saves on the runs of box and block characters that make up tables and progress bars."""
    return 3 * _RUN_SAVING / 8 * sum(map(len, _DRAWING.findall(text)))


def of_image(data: str) -> int:
    """From base64; empty for an image that is sent by reference."""
    width, height = _image_size(_decoded(data[:87_380])) or (0, 0)
    scale = min(1, 1568 / max(width, height, 1))
    return min(math.ceil(width * scale / _PATCH) * math.ceil(height * scale / _PATCH), _IMAGE_TOKENS) or _IMAGE_TOKENS


def of_pdf(data: str) -> int:
    return _PAGE_TOKENS * max(len(_PAGE.findall(_decoded(data))), 1)


def _decoded(data: str) -> bytes:
    try:
        return base64.b64decode(data)
    except (binascii.Error, ValueError):
        return b""


def _image_size(data: bytes) -> tuple[int, ...] | None:
    if len(data) < 24:
        return None
    if data.startswith(b"\x89PNG"):
        return struct.unpack_from(">II", data, 16)
    if data.startswith(b"GIF8"):
        return struct.unpack_from("<HH", data, 6)
    at = 2
    while data.startswith(b"\xff\xd8") and at + 9 <= len(data):
        if data[at + 1] in (0xC0, 0xC1, 0xC2):  # a JPEG's start of frame
            return struct.unpack_from(">HH", data, at + 5)[::-1]
        at += 2 + int.from_bytes(data[at + 2 : at + 4])
    return None
