import asyncio

import anthropic
import openai
import pydantic_ai
import pytest
from drivers import MODEL, QUESTIONS, URL, instructions, text
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.tools import tool
from pydantic_ai.models.anthropic import AnthropicModelSettings

pytestmark = pytest.mark.parametrize("stream", [False, True])
CACHED = {"cache_control": {"type": "ephemeral"}}


def read(path: str) -> str:
    """Read a file."""
    return "A line of the file.\n" * 40


def test_pydantic_ai(stream):
    settings = AnthropicModelSettings(anthropic_cache=True, anthropic_cache_instructions=True)
    agent = pydantic_ai.Agent(f"anthropic:{MODEL}", instructions=instructions, tools=[read], model_settings=settings)

    async def drain(context, events):
        async for _ in events:
            pass

    result = asyncio.run(agent.run("fix the bug", event_stream_handler=drain if stream else None))
    assert result.output.startswith("Stand-in reply")


def test_langchain(stream):
    reader = tool(read)
    model = ChatAnthropic(model=MODEL, max_tokens=100, streaming=stream).bind_tools([reader])
    history = [HumanMessage("fix the bug")]
    while (reply := model.invoke([SystemMessage([text(instructions(), cached=True)]), *history], **CACHED)).tool_calls:
        history += [reply, *map(reader.invoke, reply.tool_calls)]
    assert reply.text.startswith("Stand-in reply")


def tool_runner(stream, **options):
    return anthropic.Anthropic().beta.messages.tool_runner(
        model=MODEL,
        max_tokens=100,
        system=[text(instructions(), cached=True)],
        tools=[anthropic.beta_tool(read)],
        messages=[{"role": "user", "content": "fix the bug"}],
        stream=stream,
        **CACHED | options,
    )


def test_tool_runner_on_a_thread(stream):
    assert tool_runner(stream).until_done().content[0].text.startswith("Stand-in reply")


def test_tool_runner(stream):
    runner = tool_runner(stream, thread=False)
    for _ in runner:
        runner.set_messages_params(lambda params: params | {"system": [text(instructions(), cached=True)]})
    assert runner.until_done().content[0].text.startswith("Stand-in reply")


def test_openai_chat(stream):
    client, history = openai.OpenAI(base_url=f"{URL}/v1"), []
    for question in QUESTIONS:
        history.append({"role": "user", "content": question})
        messages = [{"role": "system", "content": instructions()}, *history]
        reply = client.chat.completions.create(model="gpt-5", messages=messages, stream=stream)
        words = (
            "".join(part.choices[0].delta.content or "" for part in reply)
            if stream
            else reply.choices[0].message.content
        )
        history.append({"role": "assistant", "content": words})
    assert words.startswith("Reply")


def test_openai_responses(stream):
    client, previous = openai.OpenAI(base_url=f"{URL}/v1"), openai.omit
    for question in QUESTIONS:
        reply = client.responses.create(
            model="gpt-5", instructions=instructions(), input=question, previous_response_id=previous, stream=stream
        )
        response = list(reply)[-1].response if stream else reply
        previous = response.id
    assert response.output_text.startswith("Reply")
