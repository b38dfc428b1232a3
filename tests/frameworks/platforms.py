"""The stand-in, also speaking the other model APIs and handing out credentials as the clouds' services do."""

import json
from urllib.parse import urlsplit

from agentreplay.http import streams
from agentreplay.http.body import Pieces
from agentreplay.http.exchange import Request
from agentreplay.providers.converse_replies import ConverseBuilder
from agentreplay.providers.openai_replies import ChatBuilder, ResponsesBuilder
from agentreplay.providers.replies import Turn
from tests.standin import Handler, StandIn, events, tag

SECRETS = {"key": "ASIAFETCHEDKEY123456", "secret": "fetched/5ecret+key", "token": "fetched-t0ken-value"}
BUILDERS = {
    "converse": ConverseBuilder(),
    "converse-stream": ConverseBuilder(),
    "completions": ChatBuilder(),
    "responses": ResponsesBuilder(),
}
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
        self.responses_script = None
        """From a request's body to the whole of the Responses API's answer."""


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
        if action == "invoke-with-response-stream":
            return self.send_data(
                b"".join(streams.encode(streams.AWS, events(self.server.answer(body), action))), streams.AWS
            )
        words = f"Reply {tag(body)}"
        if action == "generateContent":
            return self.send_json(200, {"candidates": [{"content": {"role": "model", "parts": [{"text": words}]}}]})
        builder, request = BUILDERS[action], Request("POST", self.path, {}, Pieces().of(body))
        script = self.server.responses_script if action == "responses" else None
        whole = script(body) if script else builder.whole(request, Turn(id=tag(words), parts=[words]))
        response = builder.response(request, whole)
        return self.send_data(b"".join(response.chunks()), response.headers["content-type"])

    def note(self, body):
        self.server.seen.append({"path": self.path, "headers": dict(self.headers), "body": body})

    def send_document(self, value, content_type="application/json"):
        self.note(None)
        self.send_data((value if isinstance(value, str) else json.dumps(value)).encode(), content_type)

    def send_data(self, data, content_type):
        self.begin(200, {"content-type": content_type, "content-length": len(data), "metadata-flavor": "Google"})
        self.wfile.write(data)
