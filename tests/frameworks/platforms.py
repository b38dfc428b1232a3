"""The stand-in, also speaking the other model APIs and handing out credentials as the clouds' services do."""

import json
from urllib.parse import urlsplit

from agentreplay.http import streams
from tests.standin import Handler, StandIn, events, tag

SECRETS = {"key": "ASIAFETCHEDKEY123456", "secret": "fetched/5ecret+key", "token": "fetched-t0ken-value"}
AWS_STREAM = "application/vnd.amazon.eventstream"
EXPIRY = "2999-01-01T00:00:00Z"
ASSUMED_ROLE = """<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>{key}</AccessKeyId>
<SecretAccessKey>{secret}</SecretAccessKey><SessionToken>{token}</SessionToken><Expiration>{expiry}</Expiration>
</Credentials></AssumeRoleResult></AssumeRoleResponse>""".format(**SECRETS, expiry=EXPIRY)
TOKEN = {"access_token": SECRETS["token"], "token_type": "Bearer", "expires_in": 3600, "expires_on": 32472144000}
ROLE = {"AccessKeyId": SECRETS["key"], "SecretAccessKey": SECRETS["secret"], "Token": SECRETS["token"]}


class Platforms(StandIn):
    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = PlatformHandler


class PlatformHandler(Handler):
    """It takes requests as a proxy too, so that a call for a host that is not loopback also ends here."""

    def do_CONNECT(self):
        self.note(None)
        self.send_error(403)

    def do_GET(self):
        path = urlsplit(self.path).path
        if path.endswith("/security-credentials/role"):
            self.send_document(ROLE | {"Expiration": EXPIRY})
        elif path.endswith("/service-accounts/default/"):
            self.send_document({"email": "default", "scopes": []})
        elif path.endswith("/token"):
            self.send_document(TOKEN | {"resource": "models"})
        elif path.endswith(("/security-credentials/", "/project-id")) or path == "/":
            self.send_document("role", "text/plain")
        else:
            super().do_GET()

    def do_PUT(self):
        self.send_document(SECRETS["token"], "text/plain")

    def do_POST(self):
        action = urlsplit(self.path).path.rpartition("/")[2].rpartition(":")[2]
        if action in ("messages", "rawPredict", "streamRawPredict", "invoke"):
            return super().do_POST()
        data = self.rfile.read(int(self.headers["content-length"]))
        if action in ("", "token"):
            return self.send_document(TOKEN) if action else self.send_document(ASSUMED_ROLE, "text/xml")
        self.note(body := json.loads(data))
        answer = ANSWERS[action](self.server, body, f"Reply {tag(body)}")
        if isinstance(answer, dict):
            return self.send_json(200, answer)
        content_type = AWS_STREAM if action.endswith("-stream") else "text/event-stream"
        return self.send_data(b"".join(streams.encode(content_type, answer)), content_type)

    def note(self, body):
        self.server.seen.append({"path": self.path, "headers": dict(self.headers), "body": body})

    def send_document(self, value, content_type="application/json"):
        self.note(None)
        self.send_data((value if isinstance(value, str) else json.dumps(value)).encode(), content_type)

    def send_data(self, data, content_type):
        self.begin(200, {"content-type": content_type, "content-length": len(data), "metadata-flavor": "Google"})
        self.wfile.write(data)


def invoke_stream(server, body, _):
    return [{"event": "chunk", "data": event} for event in events(server.answer(body))]


def converse(server, body, text):
    return {"output": {"message": {"role": "assistant", "content": [{"text": text}]}}, "stopReason": "end_turn"}


def converse_stream(server, body, text):
    return [
        {"event": "messageStart", "data": {"role": "assistant"}},
        {"event": "contentBlockDelta", "data": {"contentBlockIndex": 0, "delta": {"text": text}}},
        {"event": "messageStop", "data": {"stopReason": "end_turn"}},
    ]


def chat(server, body, text):
    choice = {"index": 0, "finish_reason": "stop"}
    message = {"role": "assistant", "content": text}
    if body.get("stream"):
        return [{"data": {"id": "chat", "choices": [choice | {"delta": message}]}}, {"data": "[DONE]"}]
    return {"id": "chat", "choices": [choice | {"message": message}]}


def responses(server, body, text):
    message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    response = {"id": f"resp_{tag(text)}", "object": "response", "status": "completed", "output": [message]}
    completed = {"event": "response.completed", "data": {"type": "response.completed", "response": response}}
    return [completed] if body.get("stream") else response


def gemini(server, body, text):
    return {"candidates": [{"content": {"role": "model", "parts": [{"text": text}]}}]}


ANSWERS = {
    "invoke-with-response-stream": invoke_stream,
    "converse": converse,
    "converse-stream": converse_stream,
    "completions": chat,
    "responses": responses,
    "generateContent": gemini,
}
