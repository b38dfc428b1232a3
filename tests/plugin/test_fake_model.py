"""The fake model, through the real SDKs and with no key."""

import re
from pathlib import Path


def test_it_drives_a_long_session_the_same_way_in_every_run(project, monkeypatch):
    project.tests("""
        import datetime, os
        shared = anthropic.Anthropic()

        @pytest.mark.parametrize("fault", ["none", "window", "time"])
        def test(agent_replay, fault):
            agent = Agent(shared)
            agent_replay.fake(tools={"read": {"path": "a.py"}, "grep": None}, tool_turns=12, reply_tokens=500)
            if fault == "window":
                whole = agent.request
                agent.request = lambda: whole(messages=agent.messages[:1] + agent.messages[1:][-12:])
            if fault == "time":
                agent.system = lambda: [text(f"{datetime.datetime.now():%H:%M} {RULES}", True)]
            answer = agent.run()
            calls = [b for m in agent.messages[1::2] for b in m["content"] if b.type == "tool_use"]
            assert [(call.name, call.input) for call in calls] == [("read", {"path": "a.py"}), ("grep", {"path": "fake"})] * 6
            assert 400 < len(answer.split()) < 600
            print("answer", hash(answer.encode()))
    """)
    monkeypatch.setenv("PYTHONHASHSEED", "1")
    first, second = project.replay("-s"), project.replay("-s")
    assert first.errors == {"test[window]": ["history-rewritten"], "test[time]": ["timestamp-leak"]}
    answers = [
        [line.partition("answer")[2] for line in run.outlines if "answer " in line][:3] for run in (first, second)
    ]
    assert (answers[0], len(answers[0])) == (answers[1], 3)
    healthy = first.runs["test[none]"]
    assert (healthy["mode"], [request["faked"] for request in healthy["requests"]]) == ("faked", [True] * 13)
    assert "the fake model answered 39 requests" in first.text
    project.record()
    assert (project.files("*.json"), project.server.seen) == ({}, [])


def test_it_speaks_each_api_streamed_or_not(project):
    project.tests("""
        import inspect, json, openai, pydantic
        both = pytest.mark.parametrize("stream", [False, True])
        HELLO = [{"role": "user", "content": "Hello"}]
        READ = {"name": "read", "parameters": SCHEMA}

        class Part(pydantic.BaseModel):
            size: int = pydantic.Field(gt=2)
            parts: list["Part"]
        class Order(pydantic.BaseModel):
            name: str = pydantic.Field(min_length=6)
            part: Part
            note: str | None

        @both
        def test_messages(agent_replay, stream):
            agent_replay.fake(tools={"read": {"path": "é.py"}})
            agent = Agent()
            def call(request):
                request |= {"thinking": {"type": "adaptive"}}
                if not stream:
                    return agent.client.messages.create(**request)
                with agent.client.messages.stream(**request) as events:
                    return events.get_final_message()
            agent.messages = list(HELLO)
            assert agent.absorb(first := call(agent.request()))
            assert [block.type for block in first.content] == ["thinking", "text", "tool_use"]
            assert (first.content[2].input, bool(first.content[0].signature)) == ({"path": "é.py"}, True)
            second = call(agent.request())
            assert second.stop_reason == "end_turn"
            assert second.usage.cache_read_input_tokens == first.usage.cache_creation_input_tokens > 1024
            counted = agent.client.messages.count_tokens(model=MODEL, system=RULES, messages=HELLO).input_tokens
            assert 1024 < counted < first.usage.cache_creation_input_tokens

        @both
        def test_tool_runner(agent_replay, stream):
            agent_replay.fake(tools={"read": None}, tool_turns=3)
            paths = []
            @anthropic.beta_tool
            def read(path: str) -> str:
                "Read a file."
                paths.append(path)
                return "contents"
            anthropic.Anthropic().beta.messages.tool_runner(model=MODEL, max_tokens=9, tools=[read], messages=HELLO, stream=stream).until_done()
            assert paths == ["fake"] * 3

        @both
        def test_chat(agent_replay, stream):
            agent_replay.fake(script=[[{"tool": "read", "input": {"path": "a"}}, {"tool": "read"}], "Done."])
            chat, messages = openai.OpenAI().chat.completions, list(HELLO)
            def call():
                request = {"model": "gpt-5", "messages": messages, "tools": [{"type": "function", "function": READ}]}
                if not stream:
                    return chat.create(**request).choices[0].message
                with chat.stream(**request) as events:
                    return events.get_final_completion().choices[0].message
            calls = call().tool_calls
            assert [json.loads(each.function.arguments) for each in calls] == [{"path": "a"}, {}]
            messages.append({"role": "assistant", "tool_calls": [each.model_dump() for each in calls]})
            messages += [{"role": "tool", "tool_call_id": each.id, "content": "ok"} for each in calls]
            assert call().content == "Done."

        @both
        def test_responses(agent_replay, stream):
            agent_replay.fake(tools={"read": {"path": "a"}})
            def call(**request):
                request |= {"model": "gpt-5", "tools": [{"type": "function"} | READ], "reasoning": {"effort": "low"}}
                if not stream:
                    return openai.OpenAI().responses.create(**request)
                with openai.OpenAI().responses.stream(**request) as events:
                    return events.get_final_response()
            first = call(input="Hello")
            assert [item.type for item in first.output] == ["reasoning", "message", "function_call"]
            result = {"type": "function_call_output", "call_id": first.output[2].call_id, "output": "ok"}
            assert call(input=[result], previous_response_id=first.id).output_text.startswith("Reply")

        @pytest.mark.parametrize("api", ["messages", "chat", "responses"])
        def test_schema(agent_replay, api):
            agent_replay.fake()
            if api == "messages":
                order = anthropic.Anthropic().messages.parse(model=MODEL, max_tokens=9, messages=HELLO, output_format=Simple).parsed_output
                assert order.done is False
                return
            if api == "chat":
                order = openai.OpenAI().chat.completions.parse(model="gpt-5", messages=HELLO, response_format=Order).choices[0].message.parsed
            else:
                order = openai.OpenAI().responses.parse(model="gpt-5", input="Hello", text_format=Order).output_parsed
            assert order.part.size == 3
        class Simple(pydantic.BaseModel):
            done: bool

        def test_another_process(agent_replay):
            import os, subprocess, sys
            agent_replay.fake(script=["From the script."])
            child = "from agent import *; print(Agent().run())"
            environment = os.environ | {"ANTHROPIC_BASE_URL": agent_replay.base_url}
            assert subprocess.check_output([sys.executable, "-c", child], env=environment, text=True) == "From the script.\\n"
    """)
    result = project.replay()
    result.assert_outcomes(passed=12)
    assert result.ret == 0


def test_it_refuses_what_the_provider_would_and_plays_a_scripted_error(project):
    project.tests("""
        RESULT = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "toolu_gone", "content": "ok"}]}
        CALL = {"role": "assistant", "content": [{"type": "tool_use", "id": "toolu_1", "name": "read", "input": {}}]}
        ASK = {"role": "user", "content": "Hello"}

        @pytest.mark.parametrize(("messages", "words"), [
            ([RESULT], "follows no such call"),
            ([ASK, CALL, ASK], "followed by no result"),
            ([{"role": "user", "content": "word " * 300_000}], "prompt is too long"),
        ], ids=["result", "call", "window"])
        def test_refused(agent_replay, messages, words):
            agent_replay.fake()
            with pytest.raises(anthropic.BadRequestError, match=words):
                Agent().call(Agent().request(messages=messages, model="claude-haiku-4-5"))

        def test_error(agent_replay):
            agent_replay.fake(script=[{"status": 529}, lambda body: f"To {body['model']}."])
            assert Agent().run() == f"To {MODEL}."
    """)
    result = project.replay()
    result.assert_outcomes(passed=4)
    assert [request["role"] for request in result.runs["test_error"]["requests"]] == ["failed", "turn"]


def test_a_wrong_script_fails_with_its_reason(project):
    project.tests("""
        import contextlib
        WRONG = {
            "tool": {"script": [{"tool": "raed"}]},
            "left": {"script": ["One.", "Two."]},
            "named": {"tools": {"raed": {}}},
            "raises": {"script": lambda body: body["nothing"]},
            "shape": {"script": [{"text": "One."}]},
        }
        @pytest.mark.parametrize("wrong", WRONG)
        def test(agent_replay, wrong):
            agent_replay.fake(**WRONG[wrong])
            with contextlib.suppress(BaseException):
                Agent().run()

        def test_forced(agent_replay):
            agent_replay.fake()
            Agent().aside("Hello", tool_choice={"type": "tool", "name": "edit"})
    """)
    result = project.replay()
    result.assert_outcomes(failed=6)
    for words in (
        "`raed`, which the request does not offer; the tools on offer are `edit`, `grep`, `read`",
        "1 item of the script went unused, from 'Two.'",
        "`raed`, which no request offers",
        "the script raised KeyError('nothing')",
        "{'text': 'One.'} is no item of a script",
        "the request forces a call of `edit`",
    ):
        assert words in result.text


def test_the_flag_answers_only_what_no_cassette_does(project, monkeypatch):
    project.tests("def test_recorded(): assert Agent().run().startswith('Stand-in')")
    project.record()
    cassettes = project.files("*.json")
    project.tests("""
        def test_recorded():
            Agent().client.messages.create(model="claude-haiku-4-5", max_tokens=9, messages=[{"role": "user", "content": "Safe?"}])
            assert Agent().run().startswith("Stand-in")
        def test_new(): assert "fake model" in Agent().run()
    """)
    assert "a new call to claude-haiku-4-5" in project.replay().text
    result = project.replay("--agent-replay-fake", "--snapshot-update")
    assert (result.ret, project.files("*.json")) == (0, cassettes)
    assert [request["faked"] for request in result.runs["test_recorded"]["requests"]] == [True, False, False, False]


def test_each_recipe_in_the_manual_passes_a_sound_agent_and_fails_its_fault(project, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/fake.md").read_text(encoding="utf-8")
    project.tests("""
        import json, os
        FAULTY = bool(os.environ.get("FAULTY"))
        class Agent(Agent):
            def __init__(self, user=""):
                super().__init__(anthropic.Anthropic(max_retries=0))
                self.user = user
            def system(self):
                return [text(self.user * FAULTY + RULES) | {"cache_control": self.marker()}, text(f"For {self.user}.")]
            def marker(self):
                return {"type": "ephemeral", "ttl": "5m" if FAULTY else "1h"}
            def request(self):
                return super().request(cache_control=self.marker())
            def call(self, request):
                try:
                    return super().call(request)
                except anthropic.APIStatusError:
                    return super().call(request | {"model": "claude-haiku-4-5" if FAULTY else self.model})
            def run(self, task):
                if FAULTY and self.messages[50:]:
                    del self.messages[:18]
                    self.messages[0] = {"role": "user", "content": "earlier"}
                return super().run(task)
            def dump(self):
                return json.dumps(self.messages, default=lambda block: block.model_dump(exclude_none=True), sort_keys=FAULTY)
            @classmethod
            def load(cls, stored):
                agent = cls()
                agent.messages = json.loads(stored)
                return agent
    """)
    with (project.path / "test_agent.py").open("a") as module:
        module.writelines(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    project.replay().assert_outcomes(passed=5)
    monkeypatch.setenv("FAULTY", "1")
    faulty = project.replay()
    faulty.assert_outcomes(failed=5)
    assert {name: rules[0] for name, rules in faulty.errors.items()} == {
        "test_long_session": "history-rewritten",
        "test_second_user": "unstable-value",
        "test_resume": "unstable-order",
        "test_overload": "model-changed",
    }
