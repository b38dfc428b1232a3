import asyncio

import strands
from agent import MODEL
from langchain.agents import create_agent
from langchain.agents.middleware import ContextEditingMiddleware
from langchain_anthropic import ChatAnthropic
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from review import INSTRUCTIONS, URL, read
from strands.models import CacheConfig
from strands.models.anthropic import AnthropicModel


def with_langchain(*middleware):
    model = ChatAnthropic(model=MODEL, base_url=URL, api_key="dummy", max_tokens=1024)
    middleware = [*middleware, AnthropicPromptCachingMiddleware()]
    agent = create_agent(model, [read], system_prompt=INSTRUCTIONS, middleware=middleware)
    assert len(agent.invoke({"messages": [("user", "Review the files.")]})["messages"]) == 6


def test_create_agent():
    with_langchain()


def test_context_editing():
    with_langchain(ContextEditingMiddleware())


def test_strands():
    client = {"base_url": URL, "api_key": "dummy"}
    model = AnthropicModel(client_args=client, model_id=MODEL, max_tokens=1024, cache_config=CacheConfig())
    agent = strands.Agent(model, system_prompt=INSTRUCTIONS, tools=[strands.tool(read)], callback_handler=None)

    async def converse():
        """Its window slides between questions, so it takes two."""
        for question in ("Review the files.", "Review them again."):
            assert "Stand-in" in str(await agent.invoke_async(question))

    asyncio.run(converse())
