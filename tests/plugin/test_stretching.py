"""A recording of three requests, run again as a long session."""

AGENTS = """
    import itertools

    class Window(Agent):
        def request(self, *extra, **changes):
            return super().request(messages=self.messages[:1] + self.messages[1:][-20:])

    class Clearing(Agent):
        def absorb(self, reply):
            for message in self.messages[2:-10:2]:
                message["content"][0]["content"] = "[cleared]"
            return super().absorb(reply)

    class Compacting(Agent):
        changes = {}
        def call(self, request):
            reply = super().call(request)
            if reply.usage.cache_read_input_tokens > 60_000 and "Summarise" not in str(request["messages"][-1]):
                self.full = True
            return reply
        def request(self, *extra, **changes):
            if vars(self).pop("full", False):
                self.compact(**self.changes)
            return super().request(*extra, **changes)

    class ColdSummary(Compacting):
        changes = {"system": "You summarise.", "tools": []}

    class Limited(Agent):
        def absorb(self, reply):
            return super().absorb(reply) and len(self.messages) < 20

    class Endless(Agent):
        def run(self):
            super().run()
            while len(self.messages) > 20:
                self.client.messages.create(model=MODEL, max_tokens=9, messages=[{"role": "user", "content": "Done?"}])

    def named(kind):
        agent = kind()
        agent.model, agent.system = "claude-haiku-4-5", lambda: [text(f"{kind.__name__}\\n{RULES}", True)]
        return agent
"""


def test_it_finds_what_only_a_long_session_shows_and_says_how_far_each_got(project):
    project.tests(
        AGENTS
        + """
    @pytest.mark.parametrize("kind", [Agent, Window, Clearing, Compacting, ColdSummary, Limited, Endless])
    def test(kind):
        agent = named(kind)
        agent.run()
        assert len(agent.messages) == 6

    def test_same_agent():
        named(Agent).run("another task")

    @pytest.mark.agent_replay(probe=False)
    def test_kept_out():
        Window().run()
    """
    )
    assert project.record().ret == 0
    stored = project.stored()
    result = project.replay("--agent-replay-stretch=40")
    assert result.errors == {
        "test[Window]": ["history-rewritten"],
        "test[Clearing]": ["history-rewritten"],
        "test[ColdSummary]": ["cold-fork"],
    }
    result.stdout.fnmatch_lines(
        [
            "stretched 7 tests, one for each agent of 8:",
            "*test[[]Agent[]]: 40 of 40 more turns, up to 1[78]?,??? tokens",
            "*test[[]Compacting[]]: 40 of 40 more turns, up to ??,??? tokens",
            "*test[[]Endless[]]: * the agent never ends",
            "*test[[]Limited[]]: 8 of 40 more turns, * the agent stopped early",
        ]
    )
    assert project.stored() == stored


def test_a_faked_test_is_stretched_over_its_loops_and_the_finding_can_be_accepted(project):
    project.tests(
        AGENTS
        + """
    def test(agent_replay):
        agent_replay.fake(tools={"read": {"path": "a.py"}})
        agent = named(Window)
        assert agent.run()
        assert len(agent.messages) == 4
        agent.run("and another")
    """
    )
    stretch = "--agent-replay-stretch=15"
    result = project.replay(stretch)
    assert (result.errors, "15 of 15 more turns" in result.text) == ({"test": ["history-rewritten"]}, True)
    assert project.replay(stretch, "--agent-replay-accept=known").ret == 0
    assert "no longer" not in project.replay("--agent-replay-prune").text
    assert project.replay(stretch).ret == 0
