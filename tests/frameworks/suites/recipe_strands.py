import asyncio

from agent import MODEL
from review import INSTRUCTIONS, QUESTIONS, URL, read
from strands import Agent, tool
from strands.context_manager import Offload
from strands.models import CacheConfig
from strands.models.anthropic import AnthropicModel


def review(cache_config, **options):
    client = {"base_url": URL, "api_key": "dummy"}
    model = AnthropicModel(client_args=client, model_id=MODEL, max_tokens=1024, cache_config=cache_config)
    agent = Agent(model, system_prompt=INSTRUCTIONS, tools=[tool(read)], callback_handler=None, **options)

    async def converse():
        for question in QUESTIONS:
            assert str(await agent.invoke_async(question)).startswith("Reviewed")

    asyncio.run(converse())


def test_stock():
    review(cache_config=None)


def test_window():
    review(cache_config=CacheConfig())


def test_cuts(agent_replay):
    agent_replay.compaction("drop")
    drop = Offload.drop("*").when(context_utilization=15_000, preserve_recent=12)
    context_manager = {"strategies": [drop]}
    review(cache_config=CacheConfig(), context_manager=context_manager)
