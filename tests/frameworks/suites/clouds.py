"""Every client takes its address, region and credentials from the machine, as production code does."""

import os

import anthropic
import boto3
import pytest
from azure.identity import ManagedIdentityCredential, get_bearer_token_provider
from drivers import BEDROCK_MODEL, QUESTIONS, BareAgent, SdkAgent, instructions, invoke
from google.oauth2.credentials import Credentials

pytestmark = pytest.mark.parametrize("stream", [False, True])
CACHE_POINT = {"cachePoint": {"type": "default"}}
bedrock = boto3.client("bedrock-runtime")  # which looks for credentials as the module is imported


def vertex_as_user():
    user = {"refresh_token": "refresh-5ecret", "client_id": "me", "client_secret": "client-5ecret"}
    return anthropic.AnthropicVertex(credentials=Credentials(None, token_uri="http://accounts.test/token", **user))


def foundry():
    provider = get_bearer_token_provider(ManagedIdentityCredential(), "models/.default")
    return anthropic.AnthropicFoundry(azure_ad_token_provider=provider)


def bedrock_in_another_account():
    sts = boto3.client("sts", endpoint_url="http://sts.test")
    role = sts.assume_role(RoleArn="arn:aws:iam::123456789012:role/agent", RoleSessionName="agent")["Credentials"]
    keys = {"aws_access_key": role["AccessKeyId"], "aws_secret_key": role["SecretAccessKey"]}
    return anthropic.AnthropicBedrock(aws_session_token=role["SessionToken"], **keys)


def gateway():
    identity = anthropic.WorkloadIdentityCredentials(
        identity_token_provider=lambda: "identity-5ecret", federation_rule_id="rule", organization_id="ours"
    )
    return anthropic.Anthropic(
        base_url=f"{os.environ.get('GATEWAY', 'https://gateway.test')}/team/claude", credentials=identity
    )


@pytest.mark.parametrize(
    "client",
    [
        anthropic.AnthropicBedrock,
        bedrock_in_another_account,
        anthropic.AnthropicVertex,
        vertex_as_user,
        foundry,
        gateway,
    ],
)
def test_sdk(client, stream):
    assert SdkAgent(client(), stream).run().startswith("Stand-in reply")


def test_invoke_model(stream):
    assert BareAgent(lambda _, body: invoke(bedrock, body), stream).run().startswith("Stand-in reply")


def test_converse(stream):
    history = []
    for question in QUESTIONS:
        request = {
            "modelId": BEDROCK_MODEL,
            "system": [{"text": instructions()}, CACHE_POINT],
            "messages": [*history, {"role": "user", "content": [{"text": question}, CACHE_POINT]}],
        }
        if stream:
            events = list(bedrock.converse_stream(**request)["stream"])
            content = [event["contentBlockDelta"]["delta"] for event in events if "contentBlockDelta" in event]
        else:
            content = bedrock.converse(**request)["output"]["message"]["content"]
        history += [{"role": "user", "content": [{"text": question}]}, {"role": "assistant", "content": content}]
    assert content[0]["text"].startswith("Reply")
