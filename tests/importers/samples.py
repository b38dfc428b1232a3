"""One exchange, written as each recorder writes it."""

import base64
import gzip
import io
import json

import yaml

from agentreplay import importers
from agentreplay.http.body import Pieces

URL = "https://api.anthropic.com/v1/messages"
BODY = {"model": "claude-sonnet-4-6", "messages": [{"role": "user", "content": "Grüße"}], "max_tokens": 9}
REPLY = {"id": "msg_1", "usage": {"input_tokens": 12}}
ISO, HTTP_DATE, EPOCH = "2027-01-02T10:00:00Z", "Sat, 02 Jan 2027 10:00:00 GMT", 1798884000


def read(data):
    stream = io.BufferedReader(io.BytesIO(data.encode() if isinstance(data, str) else data))
    return list(importers.read(stream, "sample", Pieces()))


def log(**changes):
    record = {"time": ISO, "url": URL, "request": BODY, "status": 200, "response": REPLY} | changes
    return json.dumps(record, ensure_ascii=False) + "\n"


def interaction(request=None, response=None):
    headers = {"Anthropic-Beta": ["one", "two"], "X-Api-Key": ["secret"]}
    answer = response or {"status": {"code": 200, "message": "OK"}, "body": {"string": json.dumps(REPLY)}}
    return {
        "request": {"method": "POST", "uri": URL, "headers": headers} | (request or {"body": json.dumps(BODY)}),
        "response": {"headers": {"Content-Type": ["application/json"], "Date": [HTTP_DATE]}} | answer,
    }


def vcrpy(request=None, response=None):
    return yaml.dump({"interactions": [interaction(request, response)], "version": 1}, sort_keys=False)


def vcrpy_answering(data, **headers):
    return vcrpy(
        response={"status": {"code": 200}, "body": {"string": data}} | ({"headers": headers} if headers else {})
    )


def entry(content=None, **changes):
    return {
        "startedDateTime": ISO,
        "request": {"method": "POST", "url": URL, "postData": {"text": json.dumps(BODY)}},
        "response": {"status": 200, "content": content or {"text": json.dumps(REPLY), "mimeType": "application/json"}},
    } | changes


def har(*entries):
    return json.dumps({"log": {"entries": entries}}, indent=2)


_ZIPPED = gzip.compress(json.dumps(REPLY).encode())
_CHUNKS = [base64.b64encode(chunk).decode() for chunk in (_ZIPPED[:10], _ZIPPED[10:])]
_BINARY = interaction({"body": json.dumps(BODY).encode()})

FORMATS = {
    "log": log(),
    "log-of-strings": log(request=json.dumps(BODY), response=json.dumps(REPLY), status="200"),
    "log-as-array": json.dumps([json.loads(log())], indent=2),
    "log-record-indented": json.dumps(json.loads(log()), indent=2),
    "vcrpy": vcrpy(),
    "vcrpy-json": json.dumps({"version": 1, "interactions": [interaction()]}, indent=4),
    "vcrpy-json-minified": json.dumps({"version": 1, "interactions": [interaction()]}),
    "vcrpy-zipped-body": vcrpy_answering(_ZIPPED),
    "vcrpy-file-body": vcrpy({"body": io.BytesIO(json.dumps(BODY).encode())}),
    "vcrpy-old-httpx": vcrpy(response={"status_code": 200, "content": json.dumps(REPLY)}),
    "pydantic-ai": vcrpy({"parsed_body": BODY}, {"status": {"code": 200}, "parsed_body": REPLY}),
    "langchain": yaml.dump({"requests": [_BINARY["request"]], "responses": [_BINARY["response"]]}),
    "cassetter": vcrpy(
        {"body": {"type": "json", "content": BODY}},
        {"status": 200, "body": {"type": "binary", "content": _ZIPPED.hex()}},
    ),
    "cassetter-toml": f"""version = 1

[[interactions]]
recorded_at = "{ISO}"

[interactions.request]
method = "POST"
uri = "{URL}"
body_type = "json"
body_content = '{json.dumps(BODY)}'

[interactions.response]
status = 200
body_type = "json"
body_content = '{json.dumps(REPLY)}'
""",
    "har": har(entry()),
    "har-base64": har(entry({"text": base64.b64encode(_ZIPPED).decode(), "encoding": "base64"})),
    "har-polly": har(entry({"text": json.dumps(_CHUNKS), "encoding": "base64"})),
}
