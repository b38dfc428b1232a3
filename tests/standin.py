"""A stand-in for Anthropic's Messages API on the loopback address. Nothing that it says comes from a model.

By default it calls the first tool until the newest question has `tool_turns` results, and then answers in text. It
holds threads, streams, and keeps a simple prompt cache so that its usage figures move like real ones.
"""

import contextlib
import gzip
import hashlib
import json
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ACCOUNT_HEADERS = {
    "anthropic-organization-id": "0rg-5ecret-7731-aa00",
    "set-cookie": "session=c00kie-5ecret-value; Path=/",
    "request-id": "req_standin",
}


def blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def tag(value):
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12]


def unmarked(block):
    return {key: value for key, value in block.items() if key != "cache_control"}


class StandIn(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, script=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = script or self.tool_loop
        """From a whole request body to the content of the reply."""
        self.tool_turns = 2
        self.faults = []
        """For the next requests: a status, "drop" to hang up, "cut" to do so mid-stream, or None."""
        self.delay = 0
        """Seconds before each response, or a function of the body."""
        self.event_delay = 0
        self.gzip = False
        self.seen = []
        self._held = {}
        self._cached = set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):  # clients hang up when they like
            super().handle_error(request, client_address)

    def tool_loop(self, body):
        results = 0
        for message in reversed([message for message in body["messages"] if message["role"] == "user"]):
            if not any(block["type"] == "tool_result" for block in blocks(message["content"])):
                break
            results += 1
        last = [unmarked(block) for block in blocks(body["messages"][-1]["content"])]
        mark = tag([last, len(body["messages"])])
        content = [{"type": "text", "text": f"Stand-in reply {mark} to: {str(last[0].get('text', 'a result'))[:40]}"}]
        if body.get("tools") and results < self.tool_turns and "without tools" not in json.dumps(last):
            tool = body["tools"][0]
            arguments = dict.fromkeys(tool.get("input_schema", {}).get("required", ()), "x")
            content.append({"type": "tool_use", "id": f"toolu_{mark}", "name": tool["name"], "input": arguments})
        return content

    def answer(self, body):
        if (thread := body.get("thread") or {}).get("type") == "continue":
            held = self._held[thread["previous_message_id"]]
            body = held | body | {"messages": held["messages"] + body["messages"]}
        content = self.script(body)
        message_id = f"msg_{tag([content, len(self.seen)])}"
        if thread:
            self._held[message_id] = body | {"messages": [*body["messages"], {"role": "assistant", "content": content}]}
        return {
            "id": message_id,
            "type": "message",
            "role": "assistant",
            "model": body.get("model", "stand-in"),
            "content": content,
            "stop_reason": "tool_use" if any(block["type"] == "tool_use" for block in content) else "end_turn",
            "stop_sequence": None,
            "usage": self._usage(body) | {"output_tokens": len(json.dumps(content)) // 4},
        }

    def _usage(self, body):
        prompt = [tool for tool in body.get("tools", ()) if not tool.get("defer_loading")]
        prompt += blocks(body.get("system", []))
        prompt += [block for message in body["messages"] for block in blocks(message["content"])]
        key, tokens, read, cached = body.get("model"), 0, 0, 0
        for block in prompt:
            key, tokens = tag([key, unmarked(block)]), tokens + len(json.dumps(unmarked(block))) // 4
            read = tokens if key in self._cached else read
            if "cache_control" in block or (block is prompt[-1] and "cache_control" in body):
                self._cached.add(key)
                cached = tokens
        read = min(read, cached)
        return {
            "input_tokens": tokens - cached + 3,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": cached - read,
        }


def events(message):
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        start, kind, field, text = block, None, None, ""
        if block["type"] == "text":
            start, kind, field, text = block | {"text": ""}, "text_delta", "text", block["text"]
        elif block["type"] == "tool_use":
            start, kind, field, text = (
                block | {"input": {}},
                "input_json_delta",
                "partial_json",
                json.dumps(block["input"]),
            )
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for at in range(0, len(text), 7):
            yield {"type": "content_block_delta", "index": index, "delta": {"type": kind, field: text[at : at + 7]}}
        yield {"type": "content_block_stop", "index": index}
    delta = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": message["usage"]["output_tokens"]}}
    yield {"type": "message_stop"}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.seen.append({"path": self.path, "headers": dict(self.headers), "body": None})
        self.send_json(200, {"path": self.path})

    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        server.seen.append({"path": self.path, "headers": dict(self.headers), "body": body})
        fault = server.faults.pop(0) if server.faults else None
        time.sleep(server.delay(body) if callable(server.delay) else server.delay)
        if fault == "drop":
            self.close_connection = True
        elif isinstance(fault, int):
            self.send_json(fault, {"type": "error", "error": {"type": "overloaded_error", "message": "Stand-in fault"}})
        elif "count_tokens" in self.path:
            self.send_json(200, {"input_tokens": len(json.dumps(body)) // 4})
        elif body.get("stream"):
            self.send_events(list(events(server.answer(body))), cut=fault == "cut")
        else:
            self.send_json(200, server.answer(body))

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in (ACCOUNT_HEADERS | headers).items():
            self.send_header(name, value)
        self.end_headers()

    def send_json(self, status, value):
        data, headers = json.dumps(value).encode(), {"content-type": "application/json"}
        if self.server.gzip:
            data, headers["content-encoding"] = gzip.compress(data), "gzip"
        self.begin(status, headers | {"content-length": str(len(data))})
        self.wfile.write(data)

    def send_events(self, stream, cut):
        self.begin(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        self.close_connection = cut
        with contextlib.suppress(ConnectionError):
            for event in stream[: 4 if cut else None]:
                chunk = f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
                time.sleep(self.server.event_delay)
            self.wfile.write(b"" if cut else b"0\r\n\r\n")
