"""The same agent on each HTTP client. `LEAK` puts the time or the date in its system prompt."""

import asyncio
import http.client
import io
import json
import os
import urllib.request
from datetime import date, datetime
from urllib.parse import urlsplit

import aiohttp
import anthropic
import boto3
import httpx
import requests
import urllib3
from agent import MODEL, RULES, Agent, text

URL = os.environ["STANDIN_URL"]
JSON = {"content-type": "application/json"}
BEDROCK_MODEL = f"us.anthropic.{MODEL}"
QUESTIONS = ("Fix the bug.", "Add a test.", "Write it up.")


def instructions():
    leaks = {"time": datetime.now().isoformat(), "date": date.today().isoformat()}
    return f"{RULES * 2}Today: {leaks.get(os.environ.get('LEAK'), 'unknown')}"


def assemble(events):
    message, arguments = None, ""
    for event in events:
        delta = event.get("delta", {})
        if event["type"] == "message_start":
            message = event["message"]
        elif event["type"] == "content_block_start":
            message["content"].append(event["content_block"])
        elif "text" in delta:
            message["content"][-1]["text"] += delta["text"]
        arguments += delta.get("partial_json", "")
    if arguments:
        message["content"][-1]["input"] = json.loads(arguments)
    return message


class SdkAgent(Agent):
    def __init__(self, client, stream):
        super().__init__(client)
        self.stream = stream

    def system(self):
        return [text(instructions(), cached=True)]

    def call(self, request):
        if not self.stream:
            return self.client.messages.create(**request)
        with self.client.messages.stream(**request) as stream:
            return stream.get_final_message()


class BareAgent(SdkAgent):
    """Its client is a function from a URL and a body to the response's lines."""

    url = f"{URL}/v1/messages"

    def call(self, request):
        body = json.dumps(request | {"stream": self.stream}, default=lambda block: block.to_dict())
        lines = list(self.client(self.url, body.encode()))
        events = (json.loads(line[5:]) for line in lines if line.startswith(b"data:"))
        return anthropic.types.Message.construct(**assemble(events) if self.stream else json.loads(b"".join(lines)))


def with_requests(url, body):
    with requests.post(url, data=body, headers=JSON, stream=True) as response:
        yield from response.iter_lines()


def with_requests_upload(url, body):
    return requests.post(url, data=io.BytesIO(body), headers=JSON).content.splitlines()


def with_urllib3(url, body):
    return urllib3.PoolManager().request("POST", url, body=body, headers=JSON).data.splitlines()


def with_urllib(url, body):
    with urllib.request.urlopen(urllib.request.Request(url, body, JSON)) as response:
        yield from response


def with_http_client(url, body):
    kind = http.client.HTTPSConnection if url.startswith("https") else http.client.HTTPConnection
    connection = kind(urlsplit(url).netloc)
    connection.request("POST", urlsplit(url).path, body, JSON)
    return connection.getresponse().read().splitlines()


def with_httpx(url, body):
    with httpx.stream("POST", url, content=body, headers=JSON) as response:
        yield from map(str.encode, response.iter_lines())


def with_aiohttp(url, body):
    async def post():
        async with aiohttp.ClientSession() as session, session.post(url, json=json.loads(body)) as response:
            return (await response.read()).splitlines()

    return asyncio.run(post())


def with_sdk_on_aiohttp(url, body):
    async def post():
        options = {"base_url": url.removesuffix("/v1/messages"), "api_key": "dummy", "max_retries": 0}
        async with (
            anthropic.AsyncAnthropic(http_client=anthropic.DefaultAioHttpClient(), **options) as client,
            client.messages.with_streaming_response.create(**json.loads(body)) as response,
        ):
            return [line.encode() async for line in response.iter_lines()]

    return asyncio.run(post())


def invoke(client, body):
    request = json.loads(body) | {"anthropic_version": "bedrock-2023-05-31"}
    del request["model"]
    stream = request.pop("stream")
    arguments = {"modelId": BEDROCK_MODEL, "body": json.dumps(request)}
    if not stream:
        return [client.invoke_model(**arguments)["body"].read()]
    events = client.invoke_model_with_response_stream(**arguments)["body"]
    return [b"data:" + event["chunk"]["bytes"] for event in events]


def with_botocore(url, body):
    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy", "region_name": "eu-west-1"}
    return invoke(boto3.client("bedrock-runtime", endpoint_url=url.removesuffix("/v1/messages"), **keys), body)


CLIENTS = [
    with_requests,
    with_urllib3,
    with_urllib,
    with_http_client,
    with_httpx,
    with_aiohttp,
    with_sdk_on_aiohttp,
    with_botocore,
]
