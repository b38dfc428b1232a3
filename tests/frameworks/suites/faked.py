"""Each test makes two tool turns and gets an answer, with no key and no server."""

import asyncio

import agents
import anthropic
import litellm
import pydantic
import pydantic_ai
import pytest
import strands
from agent import MODEL, Agent
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from review import URL, read
from strands.models import BedrockModel

streamed_or_not = pytest.mark.parametrize("stream", [False, True])
pytestmark = pytest.mark.agent_replay(allow={"no-breakpoint": "these are about the replies"})


@pytest.fixture(autouse=True)
def _fake(agent_replay):
    agent_replay.fake(tools={"read": {"path": "a.py"}}, tool_turns=2)


@streamed_or_not
def test_langchain(stream):
    agent = create_agent(ChatAnthropic(model=MODEL, base_url=URL, streaming=stream), [read])
    assert "fake model" in agent.invoke({"messages": [("user", "Go.")]})["messages"][-1].text


def test_pydantic_ai(agent_replay):
    class Review(pydantic.BaseModel):
        approved: bool

    agent_replay.fake(tools={"read": {"path": "a.py"}, "final_result": None}, tool_turns=2)
    agent = pydantic_ai.Agent(f"anthropic:{MODEL}", tools=[read], output_type=pydantic_ai.ToolOutput(Review))
    assert asyncio.run(agent.run("Go.")).output == Review(approved=False)


@streamed_or_not
def test_openai_agents(stream):
    agent = agents.Agent(name="reviewer", model="gpt-5", tools=[agents.function_tool(read)])

    async def run():
        if not stream:
            return await agents.Runner.run(agent, "Go.")
        result = agents.Runner.run_streamed(agent, "Go.")
        async for _ in result.stream_events():
            pass
        return result

    assert "fake model" in asyncio.run(run()).final_output


@streamed_or_not
def test_strands_on_converse(stream):
    model = BedrockModel(model_id=f"us.anthropic.{MODEL}", endpoint_url=URL, region_name="us-east-1", streaming=stream)
    agent = strands.Agent(model, tools=[strands.tool(read)], callback_handler=None)
    assert "fake model" in str(agent("Go."))


@streamed_or_not
@pytest.mark.parametrize("model", [f"anthropic/{MODEL}", "openai/gpt-4o"])
def test_litellm(model, stream):
    messages, tools = [{"role": "user", "content": "Go."}], [{"type": "function", "function": {"name": "read"}}]
    while True:
        reply = litellm.completion(model=model, messages=messages, tools=tools, stream=stream, api_base=URL)
        message = (litellm.stream_chunk_builder(list(reply)) if stream else reply).choices[0].message
        if not message.tool_calls:
            break
        messages += [message, {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "ok"}]
    assert "fake model" in message.content


@streamed_or_not
@pytest.mark.parametrize("cloud", ["bedrock", "vertex"])
def test_clouds(cloud, stream):
    if cloud == "bedrock":
        agent = Agent(anthropic.AnthropicBedrock(aws_region="us-east-1", base_url=URL))
    else:
        agent = Agent(anthropic.AnthropicVertex(region="global", project_id="project", base_url=URL))

    def streamed(request):
        with agent.client.messages.stream(**request) as events:
            return events.get_final_message()

    agent.call = streamed if stream else agent.call
    assert "fake model" in agent.run()
