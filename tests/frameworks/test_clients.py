"""Each HTTP client library records, replays and is blocked."""

import ssl

import trustme

from tests.frameworks.platforms import Platforms

RECORDED = 18


def test_each_client_records_over_tls_and_replays(suite, prove, monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "AWS_CA_BUNDLE"):
        monkeypatch.setenv(name, str(tmp_path / "authority.pem"))
    secure = Platforms()
    secure.socket = context.wrap_socket(secure.socket, server_side=True)
    with secure, monkeypatch.context() as patch:
        patch.setenv("STANDIN_URL", secure.url.replace("http", "https"))
        suite("clients").record().assert_outcomes(passed=RECORDED)
    prove(RECORDED)


def test_compressed_responses_are_stored_as_text(suite):
    project = suite("clients")
    project.server.gzip = True
    decompressing = ("-k", "False and (requests or urllib3 or aiohttp)")
    project.record(*decompressing).assert_outcomes(passed=5)
    assert [b'"base64"' in cassette for cassette in project.files("test_*.json").values()] == [False] * 5
    project.replay(*decompressing).assert_outcomes(passed=5)


def test_each_client_is_blocked_without_a_cassette(suite):
    result = suite("clients").replay()
    assert list(result.errors.values()) == [["cassette-missing"]] * RECORDED
    assert result.text.count("the test has no cassette") >= RECORDED


def test_each_client_is_watched_on_a_listed_host(suite):
    project = suite("clients")
    project.settings(f"watch_hosts = ['127.0.0.1:{project.server.server_port}']")
    result = project.pytest("--agent-replay", "--agent-replay-probe=never", "-k", "True")
    assert "agentreplay passed: 9 tests checked" in result.stdout.str()
    assert len(project.server.seen) == 27


def test_a_stream_arrives_event_by_event_while_recording_and_may_be_given_up(suite):
    project = suite("transport")
    project.server.event_delay = 0.1
    project.record("-k", "slow_stream or giving_up").assert_outcomes(passed=6)
    project.replay("-k", "giving_up").assert_outcomes(passed=2)


def test_faults_early_closing_and_other_services_replay_as_they_happened(suite):
    project = suite("transport")
    project.server.faults = ["drop", "cut", 529, None] * 4
    project.server.event_delay = 0.01
    recorded, replayed = (run("-s", "-k", "not (slow_stream or giving_up)") for run in (project.record, project.replay))
    replayed.assert_outcomes(passed=9)
    seen = [[line for line in result.outlines if line.startswith("saw")] for result in (recorded, replayed)]
    assert len(seen[0]) == 16
    assert seen[0] == seen[1]
