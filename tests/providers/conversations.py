"""Requests in each API's own shape, and the verdict on them."""

import json

from agentreplay.app.analysis import check_exchanges
from agentreplay.app.settings import Settings
from agentreplay.http.body import Pieces
from agentreplay.http.exchange import Exchange, Request, Response

RULES = "Read the file before you edit it and keep each change small. " * 250
CLAUDE = "claude-sonnet-4-6"


def exchange(url, body, answer=None, time=None):
    """A list is the data of a stream's events."""
    if isinstance(answer, list):
        response = Response(200, events=[{"data": data} for data in answer])
    else:
        response = answer and Response(200, json=answer)
    return Exchange(
        request=Request("POST", url, {}, Pieces().cut(json.dumps(body).encode())), response=response, time=time
    )


def check(*exchanges, **settings):
    return check_exchanges("run", exchanges, Settings.parse(settings, "settings"), str)


def found(run):
    return [(finding.rule, finding.path) for finding in run.findings]


def reads(run):
    return [request.read_tokens for request in run.requests]


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


FIRST = [user("Fix the billing test.")]
SECOND = [*FIRST, assistant("The rounding is wrong in two places."), user("Go on.")]
