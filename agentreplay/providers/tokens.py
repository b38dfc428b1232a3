"""Token counts without a tokenizer, in the units of Claude 4 to 4.6. A model's `density` scales them."""

import base64
import binascii
import math
import re
import struct

_BYTES_PER_TOKEN = 3.7
_PATCH = 28  # pixels on a side
_IMAGE_TOKENS = 1568  # the most that the older models spend on one image, and the guess when its size is unknown
_PAGE_TOKENS = 1500 + 750
_PAGE = re.compile(rb"/Type\s*/Page\b")


def of_text(text: str) -> float:
    return len(text.encode(errors="replace")) / _BYTES_PER_TOKEN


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
