"""No secret is stored or shown, and taking them out neither hides a break nor fails a healthy test."""

import json

KEY = "9f8e7d6c5b4a39281706f5e4d3c2b1a0"
REPORTS = [f"--agent-replay-report={kind}:out/report.{kind}" for kind in ("json", "md", "html")]


def test_no_secret_is_stored_or_reported(project, monkeypatch):
    secrets = {
        "key": "sk-ant-api03-Zx81planted0key",
        "aws": "AKIAIOSFODNN7PLANTED",
        "mcp": "plain-mcp-planted-words",
        "custom": "ACME-123456",
        "signed": "d1e2a3d4b5e6e7f8planted",
        "variable": "env9planted8value7",
    }
    monkeypatch.setenv("DEPLOY_TOKEN", secrets["variable"])
    project.settings(r"redact = ['ACME-\d+']")
    project.tests(f"""
        SECRETS = {secrets!r}
        def test_secrets():
            class Leaky(Agent):
                def system(self):
                    return [text(RULES + f"Use {{SECRETS['key']}} and {{SECRETS['custom']}}, turn {{len(self.messages)}}", True)]
                def result(self, call):
                    return f"{{SECRETS['aws']}} https://files.invalid/a?X-Amz-Signature={{SECRETS['signed']}} {{SECRETS['variable']}}"
                def call(self, request):
                    servers = [{{"type": "url", "url": "https://mcp.invalid", "name": "m", "authorization_token": SECRETS["mcp"]}}]
                    with self.client.messages.stream(**request, extra_body={{"mcp_servers": servers}}) as stream:
                        return stream.get_final_message()
            Leaky().run(SECRETS["key"])

        def test_snapshot():
            class Static(Agent):
                def system(self):
                    return [text(RULES + SECRETS["key"], True)]
            Static().run()
    """)
    reports = ["--agent-replay-report=html:out/report.html", "--agent-replay-report=md:out/report.md"]
    result = project.record(*reports)
    assert result.errors == {"test_secrets": ["system-changed"]}
    stored = project.files("*.json") | project.files("*.prompt") | project.files("out/*")
    assert len(stored) == 9
    text = b"".join(stored.values()).decode() + result.text + json.dumps(result.report)
    text += text.replace('", "', "")  # as a stream's pieces join up
    assert [s for s in (*secrets.values(), "dummy-key-4", "5ecret") if s in text] == []
    assert project.replay().errors == {"test_secrets": ["system-changed"]}


def test_a_secret_known_only_from_the_environment_leaves_by_no_way(project, monkeypatch):
    monkeypatch.setenv("CRM_API_KEY", KEY)
    project.tests("""
        import os
        KEY = os.environ.get("CRM_API_KEY", "unset")

        def run():
            agent = Agent()
            # So long a line is shown in part, which must not leave half of the key.
            agent.system = lambda: [text(f"{RULES}crm {KEY} and then wait for a while {'BREAK' in os.environ and len(agent.messages)}", True)]
            agent.run()

        def test_prompt():
            run()
            print("using", KEY)
            assert "FAIL" not in os.environ, KEY

        @pytest.mark.parametrize("key", [KEY])
        def test_id(key):
            run()
    """)
    assert project.record(probe="auto").ret == project.replay("--junitxml=out/green.xml", probe="auto").ret == 0
    monkeypatch.setenv("BREAK", "1")
    monkeypatch.setenv("FAIL", "1")
    result = project.replay(*REPORTS, "--junitxml=out/junit.xml", "--tb=short")
    assert result.errors == {"test_prompt": ["system-changed"], "test_id[<secret-1>]": ["system-changed"]}
    files = project.stored() | project.files("out/*")
    assert [name for name, data in files.items() if KEY[-8:].encode() in name.encode() + data] == []
    assert [line for line in result.outlines if KEY[-8:] in line and f"test_id[{KEY}]" not in line] == []

    for name in ("BREAK", "FAIL", "CRM_API_KEY"):  # as in CI
        monkeypatch.delenv(name)
    assert project.replay("-k", "prompt").ret == 0


def test_a_placeholder_in_a_shared_layer_hides_no_variation(project):
    project.tests("""
        import uuid
        TOKEN = "a1b2c3d4e5f6a7b8c9d0"
        def test():
            agent = Agent()
            agent.system = lambda: [text(f"{RULES}session_token: {TOKEN}", True)]
            agent.run()
    """)
    assert project.record(probe="auto").ret == 0
    assert b"session_token: <secret-1>" in project.files("system-*.prompt").popitem()[1]
    project.edit("test_agent.py", '"a1b2c3d4e5f6a7b8c9d0"', "uuid.uuid4().hex")
    assert project.replay(probe="auto").errors == {"test": ["unstable-value"]}


def test_a_test_that_needed_a_secret_from_a_response_is_told_so(project):
    project.server.script = lambda _: [{"type": "text", "text": f"Your api_key = {KEY}"}]
    project.tests("def test(): assert '9f8e' in Agent().run()")
    assert project.record().ret == 0
    result = project.replay("--junitxml=junit.xml")
    assert "test_agent.py::test failed, and a replayed response holds a placeholder" in result.text
    assert "a replayed response holds a placeholder" in (project.path / "junit.xml").read_text()


def test_a_key_that_the_first_test_has_replaced_is_still_redacted(project, monkeypatch):
    project.tests("""
        import os
        AT_IMPORT = os.environ["MISTRAL_API_KEY"]

        def test():
            Agent().run()
            print("sent with", AT_IMPORT)
            assert "FAIL" not in os.environ
    """)
    monkeypatch.setenv("MISTRAL_API_KEY", "purple7monkey4dishwasher")
    assert project.record().ret == 0
    monkeypatch.setenv("FAIL", "1")
    result = project.pytest("--agent-replay-probe=never")
    assert "sent with <secret-1>" in result.stdout.str()
    assert "purple7monkey4dishwasher" not in result.stdout.str()


def test_what_a_test_tells_pytest_is_redacted_too(project, monkeypatch):
    monkeypatch.setenv("CRM_API_KEY", KEY)
    project.tests("""
        import os, warnings
        @pytest.mark.parametrize("way", ["skip", "xfail", "warn", "record", "before any call"])
        def test(way, record_property, agent_replay):
            key = os.environ["CRM_API_KEY"]
            agent_replay.fork("title")
            assert way != "before any call", key
            ways = {"skip": pytest.skip, "xfail": pytest.xfail, "warn": warnings.warn}
            ways.get(way, lambda words: record_property("said", words))(f"the key was {key}")
    """)
    result = project.replay("-rA", "--junitxml=junit.xml")
    assert result.text.count("the key was <secret-1>") >= 3
    assert KEY not in result.text + (project.path / "junit.xml").read_text()


def test_a_snapshot_still_holds_when_only_the_redaction_of_its_text_differs(project, monkeypatch):
    monkeypatch.setenv("CRM_API_KEY", KEY)
    project.tests("""
        import os
        def test():
            agent = Agent()
            agent.system = lambda: [text(f"{RULES}crm --auth {os.environ['CRM_API_KEY']}\\nThanks.", True)]
            agent.run()
    """)
    project.record()
    monkeypatch.setenv("CRM_API_KEY", "")
    assert project.replay().ret == 0

    monkeypatch.setenv("CRM_API_KEY", KEY)
    project.edit(*project.files("system-*.prompt"), "<secret-1>", KEY)  # stored before it was known as one
    assert project.replay().ret == 0
    project.replay("--snapshot-update")
    assert KEY.encode() not in b"".join(project.stored().values())
