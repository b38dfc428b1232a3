import asyncio

import pytest
from agents import Agent, OpenAIProvider, RunConfig, Runner, function_tool
from openai import AsyncOpenAI
from review import INSTRUCTIONS, QUESTIONS, URL, read

SECURITY = "You are the security reviewer.\n" + "".join(f"Check {n}: trace each input.\n" for n in range(60))
ESCALATED = [*QUESTIONS[:12], "Transfer this to security.", *QUESTIONS[12:]]
TOOLS = [function_tool(read)]


@pytest.fixture(autouse=True)
def _as_on_openai(monkeypatch):
    """The SDK makes up a `prompt_cache_key` only for OpenAI's own host."""
    monkeypatch.setattr("agents.models.openai_responses.is_official_openai_client", lambda client: True)


def review(agent, questions, **options):
    provider = OpenAIProvider(openai_client=AsyncOpenAI(base_url=f"{URL}/v1", api_key="dummy"))
    config = RunConfig(model="gpt-5.6-sol", model_provider=provider, tracing_disabled=True, **options)

    async def converse(agent):
        history = []
        for question in questions:
            result = await Runner.run(agent, [*history, {"role": "user", "content": question}], run_config=config)
            agent, history = result.last_agent, result.to_input_list()
            assert result.final_output.startswith("Reviewed")
        return agent.name

    return asyncio.run(converse(agent))


def with_hand_off():
    security = Agent("security", instructions=INSTRUCTIONS + SECURITY, tools=TOOLS)
    return Agent("reviewer", instructions=INSTRUCTIONS, tools=TOOLS, handoffs=[security])


def test_stock():
    assert review(with_hand_off(), ESCALATED) == "security"


def test_hand_off():
    assert review(with_hand_off(), ESCALATED, group_id="review-1") == "security"


def test_hand_off_allowed(agent_replay):
    agent_replay.allow("tools-changed", reason="the hand-off to security")
    assert review(with_hand_off(), ESCALATED, group_id="review-1") == "security"


def test_role_as_a_tool():
    @function_tool
    def transfer_to_security() -> str:
        """Take on the security reviewer's role."""
        return SECURITY

    agent = Agent("reviewer", instructions=INSTRUCTIONS, tools=[*TOOLS, transfer_to_security])
    review(agent, ESCALATED, group_id="review-1")
