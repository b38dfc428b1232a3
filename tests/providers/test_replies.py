"""Each builder writes what its reader reads, and a stream spells out its whole."""

import random

import pytest

from agentreplay import providers
from agentreplay.core.model.call import Usage
from agentreplay.core.model.prompt import Kind
from agentreplay.http.body import Pieces
from agentreplay.http.exchange import Request, Response
from agentreplay.providers.reader import Threads
from agentreplay.providers.replies import ToolCall, Turn

ASK = [{"role": "user", "content": [{"type": "text", "text": "Hello"}]}]
STREAM = {"stream": True, "stream_options": {"include_usage": True}}
REQUESTS = {
    "/v1/messages": {"model": "claude-sonnet-4-6", "messages": ASK} | STREAM,
    "/model/claude-sonnet-4-6/invoke-with-response-stream": {"anthropic_version": "bedrock", "messages": ASK},
    "/model/claude-sonnet-4-6/converse-stream": {"messages": [{"role": "user", "content": [{"text": "Hello"}]}]},
    "/v1/chat/completions": {"model": "gpt-5", "messages": ASK} | STREAM,
    "/v1/responses": {"model": "gpt-5", "input": "Hello"} | STREAM,
}


@pytest.mark.parametrize("path", REQUESTS)
@pytest.mark.parametrize("seed", range(8))
def test_any_turn_comes_back_from_the_wire(path, seed):
    chance = random.Random(seed)
    words = "".join(chance.choices('ab "\\\né{', k=chance.choice((1, 400, 1000))))
    calls = [ToolCall("read", {"path": words, "n": [n]}, f"id{n}") for n in range(chance.randint(0, 3))]
    turn = Turn(id="one", parts=[words, *calls], thinking=words * chance.randint(0, 1), usage=Usage(90, 50, 30))
    request = Request("POST", f"https://api.test{path}", {}, Pieces().of(REQUESTS[path]))
    reader = providers.Readers({}).find(request)

    whole = reader.builder.whole(request, turn)
    streamed = reader.builder.response(request, whole)
    received = Response.decode(200, streamed.headers.items(), b"".join(streamed.chunks()))
    assert reader.builder.assemble(received.events) == whole

    reply = reader.reply(request, received, Threads())
    assert reply.usage == turn.usage
    assert [block.content for block in reply.blocks if block.kind is Kind.TEXT] == [words]
    assert [block.anchor[-3:] for block in reply.blocks if block.kind is Kind.CALL] == [call.id for call in calls]
