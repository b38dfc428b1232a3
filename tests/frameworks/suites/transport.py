"""What a client sees of the network. Each test prints it, so that recording and replay can be compared."""

import asyncio
import json
import time
import urllib.request

import aiohttp
import pytest
import requests
from drivers import JSON, MODEL, URL, with_httpx, with_requests, with_urllib

MESSAGES = f"{URL}/v1/messages"
REQUEST = {"model": MODEL, "max_tokens": 9, "messages": [{"role": "user", "content": "Hello"}], "stream": True}
BODY = json.dumps(REQUEST).encode()


def with_aiohttp(url, body):
    async def lines():
        async with aiohttp.ClientSession() as session, session.post(url, data=body, headers=JSON) as response:
            async for line in response.content:
                yield line

    with asyncio.Runner() as runner:
        stream = lines()

        async def step():
            return await anext(stream, None)

        while (line := runner.run(step())) is not None:
            yield line


each_client = pytest.mark.parametrize("client", [with_requests, with_urllib, with_httpx, with_aiohttp])


@each_client
def test_slow_stream(client):
    arrivals = [time.monotonic() for _ in client(MESSAGES, BODY)]
    assert arrivals[-1] - arrivals[0] > 0.2


@each_client
def test_faults(client):
    for fault in ("drop", "cut", 529, None):
        lines = []
        try:
            lines.extend(client(MESSAGES, BODY))
        except Exception as error:
            lines.append(type(error).__name__.replace("RemoteProtocol", "Read").encode())
        print("\nsaw", client.__name__, fault, len(lines), lines[-1].replace(b" ", b""))
    assert b"message_stop" in b"".join(lines)


@each_client
def test_closed_early(client):
    stream = client(MESSAGES, BODY)
    assert any(line.startswith(b"data:") for line in stream)
    stream.close()


@pytest.mark.parametrize("limit", ["cancelled", "timeout"])
def test_giving_up(limit):
    async def read(session):
        timeout = aiohttp.ClientTimeout(total=0.3 if limit == "timeout" else None)
        async with session.post(MESSAGES, data=BODY, headers=JSON, timeout=timeout) as response:
            async for line in response.content:
                lines.append(line)

    async def main():
        async with aiohttp.ClientSession() as session, asyncio.timeout(0.3 if limit == "cancelled" else None):
            await read(session)

    lines = []
    with pytest.raises(TimeoutError):
        asyncio.run(main())
    assert b"message_start" in b"".join(lines)


def test_other_services():
    async def fetch():
        async with aiohttp.ClientSession(trust_env=True) as session, session.get("http://docs.test/c") as response:
            return await response.json()

    assert list(with_requests(MESSAGES, BODY))
    assert requests.get("http://docs.test/a").json() == {"path": "http://docs.test/a"}
    assert json.load(urllib.request.urlopen("http://docs.test/b")) == {"path": "http://docs.test/b"}
    assert asyncio.run(fetch()) == {"path": "http://docs.test/c"}
