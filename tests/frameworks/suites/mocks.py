import json

import anthropic
import httpx2
import pytest
import responses
import respx
from drivers import CLIENTS, BareAgent, SdkAgent, with_httpx, with_requests
from platforms import Platforms


@pytest.fixture
def fake():
    with Platforms() as server:
        yield server


def test_mock_transport(fake):
    transport = httpx2.MockTransport(lambda sent: httpx2.Response(200, json=fake.answer(json.loads(sent.content))))
    client = anthropic.Anthropic(api_key="dummy", http_client=httpx2.Client(transport=transport))
    assert SdkAgent(client, stream=False).run()


@respx.mock
def test_respx(fake):
    route = respx.post(BareAgent.url)
    route.side_effect = lambda sent: respx.MockResponse(json=fake.answer(json.loads(sent.content)))
    BareAgent(with_httpx, stream=False).run()
    assert route.call_count == 3


@responses.activate
def test_responses(fake):
    responses.add_callback(
        "POST", BareAgent.url, lambda sent: (200, {}, json.dumps(fake.answer(json.loads(sent.body))))
    )
    BareAgent(with_requests, stream=False).run()
    assert len(responses.calls) == 3


@pytest.mark.parametrize("client", CLIENTS)
def test_fake_server(fake, client):
    agent = BareAgent(client, stream=True)
    agent.url = f"{fake.url}/v1/messages"
    agent.run()
    assert len(fake.seen) == 3
