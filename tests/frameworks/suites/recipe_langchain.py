import dataclasses

from agent import MODEL
from langchain.agents import create_agent
from langchain.agents.middleware import ClearToolUsesEdit, ContextEditingMiddleware, SummarizationMiddleware
from langchain_anthropic import ChatAnthropic
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from review import INSTRUCTIONS, QUESTIONS, URL, read

model = ChatAnthropic(model=MODEL, base_url=URL, api_key="dummy", max_tokens=1024)


def review(*middleware):
    middleware = [*middleware, AnthropicPromptCachingMiddleware()]
    agent, messages = create_agent(model, [read], system_prompt=INSTRUCTIONS, middleware=middleware), []
    for question in QUESTIONS:
        messages = agent.invoke({"messages": [*messages, ("user", question)]})["messages"]
        assert messages[-1].text.startswith("Reviewed")


def test_append_only():
    review()


def test_summary_stock():
    review(SummarizationMiddleware(model, trigger=("tokens", 16_000)))


def test_summary_declared(agent_replay):
    agent_replay.compaction("summary", prompt="Context Extraction Assistant")
    agent_replay.allow("cold-fork", reason="LangChain pastes at most 4,000 tokens into its own prompt", times=None)
    review(SummarizationMiddleware(model, trigger=("tokens", 16_000)))


def test_summary_untrimmed():
    review(SummarizationMiddleware(model, trigger=("tokens", 16_000), trim_tokens_to_summarize=None))


def summarise(messages):
    request = [("system", INSTRUCTIONS), *messages, ("user", "Summarise the session, without tools.")]
    return model.bind_tools([read]).invoke(request, cache_control={"type": "ephemeral"}).text


def test_summary_as_a_fork(agent_replay):
    agent_replay.compaction("summary", prompt="Summarise the session")
    summary = SummarizationMiddleware(
        model, trigger=("tokens", 16_000), trim_tokens_to_summarize=None, summarizer=summarise
    )
    review(summary)


def test_editing_stock():
    review(ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=8_000)]))


def test_editing_at_least(agent_replay):
    agent_replay.compaction("clear")
    review(ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=8_000, clear_at_least=4_000)]))


class ClearInBatches(ClearToolUsesEdit):
    def apply(self, messages, *, count_tokens):
        results = sum(message.type == "tool" for message in messages)
        keep = self.keep + (results - self.keep) % 5
        ClearToolUsesEdit.apply(dataclasses.replace(self, keep=keep), messages, count_tokens=count_tokens)


def test_editing_in_batches(agent_replay):
    agent_replay.compaction("clear")
    editing = ContextEditingMiddleware(edits=[ClearInBatches(trigger=8_000)])
    review(editing)
