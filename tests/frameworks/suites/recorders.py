import os

import pytest
from drivers import CLIENTS, BareAgent, with_http_client, with_sdk_on_aiohttp, with_urllib

if os.environ["RECORDER"] == "cassetter":  # which cannot record these
    CLIENTS = [client for client in CLIENTS if client not in (with_urllib, with_http_client, with_sdk_on_aiohttp)]


@pytest.mark.vcr
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("client", CLIENTS)
def test_agent(client, stream):
    assert BareAgent(client, stream).run().startswith("Stand-in reply")
