import pytest
from drivers import CLIENTS, BareAgent, with_requests_upload


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("client", [*CLIENTS, with_requests_upload])
def test_agent(client, stream):
    assert BareAgent(client, stream).run().startswith("Stand-in reply")
