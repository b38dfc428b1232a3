import asyncio

import pytest
from agent import MODEL
from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient
from review import QUESTIONS, read


@pytest.fixture
def review(agent_replay, tmp_path):
    """Two users, each with a folder of their own and three questions."""

    async def converse(folder, questions, system_prompt):
        env = {
            "ANTHROPIC_BASE_URL": agent_replay.base_url,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CONFIG_DIR": str(tmp_path / "config"),
            "HOME": str(tmp_path),
        }
        options = ClaudeAgentOptions(
            model=MODEL, system_prompt=system_prompt, tools=["Read"], cwd=folder, env=env, setting_sources=[]
        )
        async with ClaudeSDKClient(options) as client:
            for question in questions:
                await client.query(question)
                messages = [message async for message in client.receive_response()]
                assert messages[-1].result.startswith("Reviewed")

    def run(system_prompt):
        for user, numbers in {"ada": (1, 2, 3), "ben": (4, 5, 6)}.items():
            (folder := tmp_path / user).mkdir()
            for number in numbers:
                (folder / str(number)).write_text(read(number))
            asyncio.run(converse(folder, [QUESTIONS[number - 1] for number in numbers], system_prompt))

    return run


def test_default(review):
    review(system_prompt=None)


def test_preset(review):
    review(system_prompt={"type": "preset", "preset": "claude_code"})


def test_static_preset(review):
    system_prompt = {"type": "preset", "preset": "claude_code", "exclude_dynamic_sections": True}
    review(system_prompt)
