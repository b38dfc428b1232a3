"""Frameworks and other providers' SDKs, streamed and not."""


def test_each_framework_records_and_replays(suite, prove, monkeypatch):
    project = suite("frameworks")
    with monkeypatch.context() as patch:
        patch.setenv("OPENAI_API_KEY", "dummy-key-4-recording")
        project.record().assert_outcomes(passed=12)
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    assert "upper bound" in prove(10, "-k", "not thread").text

    # A thread keeps its first system prompt, so a time in it shows only from one run to the next.
    project.replay("-k", "thread").assert_outcomes(passed=2)
    monkeypatch.setenv("LEAK", "time")
    errors = project.replay("-k", "thread", probe="auto").errors
    assert ["timestamp-leak" in rules for rules in errors.values()] == [True] * 2


def test_an_api_that_is_not_modelled_is_replayed_and_reported_as_not_checked(suite):
    project = suite("clients")
    project.write(
        "test_suite.py",
        """
        import requests
        from drivers import URL, CLIENTS, BareAgent

        def test_gemini():
            body = {"contents": [{"role": "user", "parts": [{"text": "Hello"}]}]}
            reply = requests.post(f"{URL}/v1beta/models/gemini-3-pro:generateContent?key=g00gle-5ecret", json=body)
            assert reply.json()["candidates"]

        def test_claude():
            BareAgent(CLIENTS[0], stream=False).run()
        """,
    )
    project.record()
    result = project.replay()
    result.assert_outcomes(passed=2)
    assert "not checked: Gemini is not modelled" in result.runs["test_gemini"]["findings"][0]["message"]
    assert b"g00gle-5ecret" not in b"".join(project.files("test_*.json").values())
