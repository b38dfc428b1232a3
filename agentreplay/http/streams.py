"""Streamed responses as lists of events: server-sent events, and AWS's binary framing."""

import base64
import re
import struct
import zlib
from collections.abc import Iterator
from typing import Any

from agentreplay.http import jsontext

Event = dict[str, Any]
"""`data`, parsed if it is a JSON object, and the event's other fields by name, such as `event`."""

SSE = "text/event-stream"
AWS = "application/vnd.amazon.eventstream"
_AWS_USUAL = {":content-type": "application/json", ":message-type": "event"}
_NEWLINE = re.compile(r"\r\n?")


def decode(content_type: str, data: bytes) -> list[Event] | None:
    """None if the body is no stream. An event that was cut off is dropped, as a client would drop it."""
    if content_type.startswith(AWS):
        try:
            return list(_read_frames(data))
        except (ValueError, struct.error, IndexError):
            return None
    if content_type.startswith(SSE) or (not content_type and data.startswith((b"event:", b"data:"))):
        return list(_read_sse(data.decode("utf-8-sig", "replace")))
    return None


def encode(content_type: str, events: list[Event]) -> list[bytes]:
    return list(map(_write_frame if content_type.startswith(AWS) else _write_sse, events))


def _parse(text: str) -> Any:
    try:
        return jsontext.loads(text) if text.startswith("{") else text
    except ValueError:
        return text


def _serialise(data: Any) -> bytes:
    return data.encode(errors="replace") if isinstance(data, str) else jsontext.encode(data)


def _read_sse(text: str) -> Iterator[Event]:
    *whole, rest = _NEWLINE.sub("\n", text).split("\n\n")
    for chunk in [*whole, rest]:
        event: Event = {}
        lines = []
        for line in chunk.split("\n"):
            name, _, value = line.partition(":")
            if name == "data":
                lines.append(value.removeprefix(" "))
            elif name in ("event", "id", "retry"):
                event[name] = value.removeprefix(" ")
        event["data"] = _parse("\n".join(lines))
        if lines and (chunk is not rest or isinstance(event["data"], dict)):
            yield event


def _write_sse(event: Event) -> bytes:
    fields = "".join(f"{name}: {value}\n" for name, value in event.items() if name != "data")
    return b"%sdata: %s\n\n" % (_serialise(fields), _serialise(event["data"]).replace(b"\n", b"\ndata: "))


def _read_frames(data: bytes) -> Iterator[Event]:
    start = 0
    while start + 12 <= len(data):
        length, header_length = struct.unpack_from(">II", data, start)
        if length < 16 + header_length:
            raise ValueError("not an event stream")
        if start + length > len(data):
            return
        payload_at = start + 12 + header_length
        headers = dict(_read_headers(data[start + 12 : payload_at]))
        event: Event = {"event": headers.pop(":event-type")} if ":event-type" in headers else {}
        event |= {name: value for name, value in headers.items() if _AWS_USUAL.get(name) != value}
        payload = _parse(data[payload_at : start + length - 4].decode())
        if event.get("event") == "chunk" and isinstance(payload, dict):  # the model's own event, in base64
            payload = _parse(base64.b64decode(payload.get("bytes", "")).decode())
        yield event | {"data": payload}
        start += length


def _read_headers(data: bytes) -> Iterator[tuple[str, str]]:
    while data:
        name, rest = data[1 : 1 + data[0]], data[1 + data[0] :]
        kind, size = struct.unpack_from(">BH", rest)
        if kind != 7:
            raise ValueError("only string headers are understood")
        yield name.decode(), rest[3 : 3 + size].decode()
        data = rest[3 + size :]


def _write_frame(event: Event) -> bytes:
    named = {":event-type" if name == "event" else name: value for name, value in event.items() if name != "data"}
    headers = b"".join(
        struct.pack(">B", len(name)) + name.encode() + struct.pack(">BH", 7, len(value.encode())) + value.encode()
        for name, value in (_AWS_USUAL | named).items()
    )
    payload = _serialise(event["data"])
    if event.get("event") == "chunk":
        payload = b'{"bytes":"%s"}' % base64.b64encode(payload)
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))
