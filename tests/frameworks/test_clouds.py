"""Claude on Bedrock, Vertex, Foundry and a gateway. Every metadata service and token endpoint is the stand-in."""

import pytest

from tests.frameworks.platforms import SECRETS

TESTS = 16
BASE_URLS = ("BEDROCK", "VERTEX", "FOUNDRY")


@pytest.fixture
def clouds(suite, server, monkeypatch):
    host = server.url.removeprefix("http://")
    services = {
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": server.url,
        "GCE_METADATA_HOST": host,
        "GCE_METADATA_IP": host,
        "IDENTITY_ENDPOINT": f"{server.url}/token",
        "IDENTITY_HEADER": "dummy",
    }
    for name, value in services.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    return suite("clouds")


def record(project, *arguments, **options):
    url = project.server.url
    account = {f"ANTHROPIC_{cloud}_BASE_URL": url for cloud in BASE_URLS} | {
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": url,
        "AWS_DEFAULT_REGION": "eu-west-1",
        "CLOUD_ML_REGION": "europe-west1",
        "ANTHROPIC_VERTEX_PROJECT_ID": "our-project",
        "GATEWAY": url,
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in account.items():
            patch.setenv(name, value)
        return project.record(*arguments, **options)


def signatures(server):
    calls = [{name.lower(): value for name, value in call["headers"].items()} for call in server.seen if call["body"]]
    return [headers["authorization"] for headers in calls]


def is_real(signature):
    return signature == f"Bearer {SECRETS['token']}" or f"Credential={SECRETS['key']}/" in signature


def test_recording_signs_in_and_replay_needs_no_account(clouds, prove, monkeypatch):
    record(clouds).assert_outcomes(passed=TESTS)
    assert [is_real(signature) for signature in signatures(clouds.server)] == [True] * TESTS * 3
    stored = b"".join(clouds.files("test_*.json").values()).decode()
    assert [secret for secret in (*SECRETS.values(), "5ecret", "Signature=", "/token") if secret in stored] == []

    prove(TESTS)  # with no base URL, region or project; and the stand-in, metadata and all, hears nothing

    monkeypatch.setenv("AWS_PROFILE", "not-on-this-machine")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "ap-south-1")
    monkeypatch.setenv("ANTHROPIC_VERTEX_PROJECT_ID", "another-project")
    monkeypatch.setenv("ANTHROPIC_FOUNDRY_BASE_URL", "https://elsewhere.test")
    clouds.server.seen.clear()
    clouds.pytest().assert_outcomes(passed=TESTS)
    assert clouds.server.seen == []


def test_a_client_made_in_replay_signs_in_for_the_next_recording(clouds):
    clouds.write(
        "test_suite.py",
        """
        import functools, anthropic, boto3, pytest
        from drivers import BareAgent, SdkAgent, invoke

        vertex, bedrock = functools.cache(anthropic.AnthropicVertex), functools.cache(boto3.client)

        @pytest.mark.parametrize("age", ["old", "new"])
        def test_shared(age):
            SdkAgent(vertex(), stream=False).run("one")
            SdkAgent(anthropic.AnthropicBedrock(), stream=False).run("two")
            BareAgent(lambda _, body: invoke(bedrock("bedrock-runtime"), body), stream=False).run("three")
        """,
    )
    record(clouds, "-k", "old").assert_outcomes(passed=1)
    clouds.server.seen.clear()
    record(clouds, mode="missing").assert_outcomes(passed=2)
    assert [is_real(signature) for signature in signatures(clouds.server)] == [True] * 9


def test_a_request_for_credentials_that_has_no_stand_in_is_blocked(clouds):
    clouds.write(
        "test_suite.py",
        """
        from botocore.utils import InstanceMetadataFetcher
        from drivers import CLIENTS, URL, BareAgent

        def test_asks_for_itself():
            BareAgent(CLIENTS[0], stream=False).run()
            InstanceMetadataFetcher(base_url=URL, env={}).retrieve_iam_role_credentials()
        """,
    )
    record(clouds).assert_outcomes(passed=1)
    assert "a request for credentials to 127.0.0.1" in clouds.replay().text
