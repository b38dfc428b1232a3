"""Messages API requests as plain values, and the verdict on a list of them."""

import copy

from agentreplay.app.analysis import Analysis
from agentreplay.app.settings import Settings
from agentreplay.core.model.call import Fork
from agentreplay.http.body import Pieces
from agentreplay.http.exchange import Exchange, Request, Response
from agentreplay.providers.tokens import of_text

MARK = {"cache_control": {"type": "ephemeral"}}
HOUR = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
RULES = "Read the file before you edit it and keep each change small.\n" * 120
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}, "limit": {"type": "integer"}}}
TOOLS = [{"name": name, "description": f"The {name} tool.", "input_schema": SCHEMA} for name in ("read", "edit")]


def text(words):
    return {"type": "text", "text": words}


def user(*content):
    return {"role": "user", "content": [text(part) if isinstance(part, str) else part for part in content]}


def assistant(*content):
    return user(*content) | {"role": "assistant"}


def tool_round(n, lines=100):
    call = {"type": "tool_use", "id": f"toolu_{n}", "name": "read", "input": {"path": f"{n}.py", "limit": 5}}
    output = "".join(f"line {at} of file {n} holds some code\n" for at in range(lines))
    return [
        assistant(f"Reading file {n} now.", call),
        user({"type": "tool_result", "tool_use_id": call["id"], "content": output}),
    ]


def history(rounds, task="Fix the billing test.", first=0):
    return [user(task), *(message for n in range(rounds) for message in tool_round(first + n))]


def body(messages, **changes):
    """Well marked unless `changes` say otherwise. A change to None drops the field."""
    fields = {"model": "claude-sonnet-4-6", "max_tokens": 100, "tools": TOOLS, "system": [text(RULES) | MARK]}
    fields |= MARK | {"messages": messages} | changes
    return copy.deepcopy({name: value for name, value in fields.items() if value is not None})


def turns(count, **changes):
    return [body(history(n), **changes) for n in range(count)]


def sent(request, reply=None, *, status=200, usage=None, fork=None, headers=None, extra=None, **details):
    answer = {"id": "msg", "content": reply["content"] if reply else [], "usage": usage} | (extra or {})
    return Exchange(
        request=Request("POST", "https://api.anthropic.com/v1/messages", headers or {}, Pieces().of(request)),
        response=Response(status, json=answer),
        fork=Fork("side", fork) if fork else None,
        **details,
    )


def prose(tokens, topic="note"):
    """Lines that add up to about so many tokens, and that have nothing in common with those of another topic."""
    lines, size = [], 0
    while size < tokens:
        words = (f"{topic}{chr(97 + len(lines) // 26**digit % 26)}" for digit in range(3))
        lines.append(f"{' '.join(words)} is what this line is all about\n")
        size += of_text(lines[-1]) - of_text("")
    return "".join(lines)


def judge(requests, *, mode="replayed", allow=(), may_cut=False, **settings):
    settings = Settings.parse(settings, "settings")
    analysis = Analysis(settings)
    for request in requests:
        call = analysis.add(request if isinstance(request, Exchange) else sent(request))
        call.may_cut = Fork("trim", "compaction") if may_cut else None
    return analysis.conclude("run", mode, [layer.spec() for layer in settings.layers], allow)[0]


def rules(run, *severities):
    return [finding.rule for finding in run.findings if finding.severity in (severities or ("error", "warning"))]
